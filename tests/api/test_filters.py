"""Every mix of a list's filters, against a plain reading of the rows, and at a cost that history does not raise."""

import random
from itertools import product

import pytest

from timekept.adapters.store.sqlite import SQLite
from timekept.domain.reasons import OCCURRENCES
from timekept.projections import occurrences, runs

RUN_FILTERS = {
    "agent": (None, "a", "b"),
    "schedule": (None, "of-a", "elsewhere"),
    "status": (None, "completed", "failed"),
    "started_by": (None, "schedule", "person"),
}
OCCURRENCE_FILTERS = {
    "schedule": (None, "of-a", "elsewhere"),
    "outcome": (None, "fired", "skipped", "paused"),
    "reason": (None, "due", "previous_run_unconfirmed", "previous_run_active", "public_holiday", "no_policy"),
}
RUNS = [
    {"workspace": workspace, "agent": agent, "schedule_id": schedule, "started_by": starter, "status": status}
    for workspace, agent, schedule, starter in [
        ("acme", "a", "of-a", "schedule"),
        ("acme", "a", None, "person"),
        ("acme", "b", "of-b", "schedule"),
        ("acme", "b", None, "api_key"),
        ("other", "a", "elsewhere", "schedule"),
    ]
    for status in ("completed", "failed", "running")
]
DECISIONS = [
    {"workspace": workspace, "schedule_id": schedule, "outcome": outcome, "reason": reason}
    for workspace, schedule in [("acme", "of-a"), ("acme", "of-b"), ("other", "elsewhere")]
    for outcome, reason in [
        ("fired", "due"),
        ("fired", "previous_run_unconfirmed"),
        ("skipped", "previous_run_active"),
        ("skipped", "public_holiday"),
        ("paused", "no_policy"),
    ]
]
LISTS = pytest.mark.parametrize(
    ("view", "kinds", "filters"),
    [(runs, RUNS, RUN_FILTERS), (occurrences, DECISIONS, OCCURRENCE_FILTERS)],
    ids=["runs", "occurrences"],
)


def mixes(filters):
    return [dict(zip(filters, values, strict=True)) for values in product(*filters.values())]


def fill(sql, view, rows):
    """Returns the rows as stored, newest first."""
    table = view.VIEW.table
    rows = [{**row, "stream": str(n), "position": n, "due_at": float(n)} for n, row in enumerate(rows, 1)]
    names = [name for name in table.columns if name in rows[0]]
    table.insert(sql, [tuple(row[name] for name in names) for row in rows], names=names)
    return rows[::-1]


def fits(row, mix):
    row = {**row, "schedule": row["schedule_id"]}
    return row["workspace"] == "acme" and all(value in (None, row[name]) for name, value in mix.items())


@LISTS
def test_each_mix_of_filters_pages_through_just_the_rows_that_match(world, view, kinds, filters):
    with world.service.app.storage.views.database.writing() as sql:
        rows = fill(sql, view, random.Random(1).sample(kinds * 2, len(kinds) * 2))
        for mix in mixes(filters):
            page = view.page(sql, "acme", limit=5, **mix)
            found = list(page.rows)
            while page.next:
                page = view.page(sql, "acme", limit=5, cursor=page.next, **mix)
                found += page.rows
            assert [row["position"] for row in found] == [
                row["position"] for row in rows if fits(row, mix)
            ], mix


@LISTS
@pytest.mark.parametrize("usual", [0, 1, 2])
def test_no_mix_of_filters_reads_through_a_long_history(tmp_path, view, kinds, filters, usual):
    database, history = SQLite(tmp_path / "views.db", durable=False), 10_000
    with database.writing() as sql:
        view.VIEW.table.create(sql)
        # Plain firings have no index of their own, so these are taken to be common in any history.
        fill(sql, view, kinds + [kinds[usual]] * history + (kinds * 6 if view is occurrences else [])[::5])
        for mix in mixes(filters):
            assert steps_of(sql, lambda mix=mix: view.page(sql, "acme", limit=2, **mix)) < history, mix
    database.close()


def steps_of(sql, query):
    """Instructions of SQLite's virtual machine, of which a scan takes several for each row."""
    hundreds = []
    sql._cursor.connection.set_progress_handler(lambda: hundreds.append(1), 100)
    query()
    return 100 * len(hundreds)


def test_every_reason_can_be_looked_for():
    assert set(occurrences._OUTCOME_OF_REASON) == set(OCCURRENCES)
