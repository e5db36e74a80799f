"""Views agree with the aggregates, can be rebuilt at will, and page and filter rightly."""

import asyncio
from dataclasses import replace

import pytest

from tests.behaviour.steps import (
    SMOKE,
    act,
    advance_to,
    fired,
    jump,
    once,
    outcomes,
    publish,
    results,
    run_of,
    save_policy,
    send_job_event,
    start_now,
    t,
    with_every_role,
)
from tests.support.fake_agent import captured_reply
from tests.support.virtual_time import at
from tests.support.world import HOURLY, every
from timekept.adapters.store import opening
from timekept.projections import due_times, runs


@pytest.fixture
def lived(world):
    """A team whose history has schedules and runs in every state."""
    team = world.team(metered=True, schedule_limit=10)
    team.admin.post("grants", {"runs": 100, "source": "plan"})
    publish(team)
    save_policy(team)
    stubborn = team.add_agent("stubborn")
    stubborn.obeys_stop = False
    team.add_agent("mute", actions=["job.start"])
    team.schedule(HOURLY, name="overdue", agent="stubborn", timeout_seconds=60)
    team.schedule(HOURLY, name="unconfirmed", agent="mute")
    team.schedule(HOURLY, name="failing", on_failure="pause", timeout_seconds=60)
    team.schedule(once(t("01:00")), name="completed")
    team.schedule(HOURLY, name="excluded", exclude={"dates": ["2027-03-01"]}, spread_seconds=1)
    replaced = team.schedule(HOURLY, name="replaced", starts_at=t("00:00", 2))
    act(team, act(team, replaced, "replace", {"max_runs": 3})["id"], "pause")
    for verdict in ("pass", "fail"):
        run = start_now(team, suite=SMOKE)
        team.agent_key.post(f"runs/{run}/results", results("completed", greet=verdict))
    team.agent.scripted["job.start"].extend(map(captured_reply, ["error.http-404", "job.start.ok"]))
    start_now(team)
    start_now(team)
    send_job_event(team, "job-1", "failed")
    team.manager.post(f"runs/{start_now(team)}/cancel")
    advance_to(team, "01:00", "01:02", "02:00")
    jump(team, "05:10")
    team.agent.online = False
    team.key("manager", person="p-17").post("runs", {"agent": "reporter"})
    return team


def tables(world):
    world.wait(1.5)
    found = {}
    for each in (world.service.app.storage.views, world.service.app.storage.due_times):
        with each.database.reading() as sql:
            found |= {name: view.table.select(sql, "ORDER BY 1") for name, view in each.views.items()}
    return found


def rebuilding(world):
    return [
        each["name"] for each in world.admin.get("/v1/status")["readers"] if each["rebuilt_to"] is not None
    ]


def all_pages(client, path, **params):
    page = client.get(path, **params)
    return page["items"] + (
        all_pages(client, path, **params | {"cursor": page["next"]}) if page["next"] else []
    )


def test_listed_schedules_and_runs_agree_with_their_aggregates(lived):
    schedules, listed = lived.manager.items("schedules"), lived.runs()
    assert (len({each["status"] for each in schedules}), len({run["status"] for run in listed})) == (4, 8)
    assert schedules == [lived.show(each["id"]) for each in schedules]
    for run in listed:
        shown = run_of(lived, run["id"])
        if run["status"] == "declared":  # Retries are not history, so only the run itself tells of them.
            shown |= {"problem": None, "message": None}
        assert run == {name: shown[name] for name in run}


def test_a_rebuild_restores_views_that_were_spoilt(lived):
    world = lived.world
    before = tables(world)
    with world.service.app.storage.views.database.writing() as sql:
        sql.execute("DELETE FROM runs")
        sql.execute("UPDATE schedules SET status = 'active'")
    world.sql("DELETE FROM due_times RETURNING 1")
    assert tables(world) != before
    world.admin.post("/v1/projections/rebuild")
    assert tables(world) == before
    assert rebuilding(world) == []


def test_a_view_rebuilt_while_firing_goes_on_equals_one_that_was_not(quick, monkeypatch):
    world = quick.world
    schedules = [quick.schedule(every(1)) for _ in range(3)]
    world.wait(10.5)
    for name in ("rebuilds", "due-times"):  # A batch is now small, and takes a while.
        loop = world.service.node.loops[name]
        monkeypatch.setattr(loop._step.__self__, "batch_size", 10)
        monkeypatch.setattr(loop, "_step", slowly(loop._step))
    world.admin.post("/v1/projections/rebuild")
    world.wait(1)
    assert {"runs", "due_times"} < set(rebuilding(world))
    assert len(quick.runs()) == 33
    world.wait(10)
    assert rebuilding(world) == []
    quick.manager.post("schedules/pause")
    assert [outcomes(quick, each) for each in schedules] == [["fired"] * 21] * 3
    monkeypatch.undo()
    during = tables(world)
    world.admin.post("/v1/projections/rebuild")
    assert tables(world) == during


def slowly(step):
    async def slow_step():
        await asyncio.sleep(0.2)
        return await step()

    return slow_step


def test_a_view_whose_table_changed_rebuilds_itself_at_start(lived, monkeypatch):
    before = tables(lived.world)["runs"]
    table = replace(runs.VIEW.table, columns={**runs.VIEW.table.columns, "added": "text"})
    change_view(monkeypatch, replace(runs.VIEW, table=table))
    with_every_role(lived)
    assert tables(lived.world)["runs"] == [{**row, "added": None} for row in before]


def test_a_view_whose_folds_changed_rebuilds_itself_at_start(lived, monkeypatch):
    def finished(rows, event, position):
        rows.update(event.originator_id, status="over")

    change_view(
        monkeypatch, replace(runs.VIEW, revision=99, folds={**runs.VIEW.folds, "run.finished": finished})
    )
    with_every_role(lived)
    assert {row["status"] for row in tables(lived.world)["runs"]} == {"declared", "running", "over"}


def change_view(monkeypatch, changed):
    views = [changed if view.name == changed.name else view for view in opening.VIEWS]
    monkeypatch.setattr(opening, "VIEWS", views)


def test_changed_due_times_are_rebuilt_before_the_clock_starts(quick, monkeypatch):
    schedule = quick.schedule(HOURLY)
    quick.world.sql("DELETE FROM due_times RETURNING 1")
    monkeypatch.setattr(due_times, "VIEW", replace(due_times.VIEW, revision=99))
    with_every_role(quick)
    advance_to(quick, "01:00")
    assert fired(quick, schedule) == [t("01:00")]


def test_a_wrong_due_time_fires_nothing_early_because_the_aggregate_decides(quick):
    schedule = quick.schedule(HOURLY)
    quick.world.sql("UPDATE due_times SET wakes_at = 1 RETURNING 1")
    quick.world.wait(2)
    assert quick.runs() == []
    advance_to(quick, "01:00")
    assert fired(quick, schedule) == [t("01:00")]


def test_pages_hold_every_item_once_and_newest_first(lived):
    for path, time in (("runs", "declared_at"), ("schedules", "created_at"), ("occurrences", "due_at")):
        whole = lived.viewer.items(path, limit=1000)
        times = [at(item[time]) for item in whole]
        assert len(whole) > 6
        assert times == sorted(times, reverse=True)
        assert all_pages(lived.viewer, path, limit=2) == whole
        assert lived.viewer.get(path, limit=len(whole))["next"] is None


def test_new_items_do_not_shift_the_pages_behind_a_cursor(quick):
    ids = [start_now(quick) for _ in range(4)]
    cursor = quick.viewer.get("runs", limit=2)["next"]
    start_now(quick)
    assert [run["id"] for run in quick.viewer.items("runs", cursor=cursor)] == [ids[1], ids[0]]


def test_each_filter_keeps_just_the_items_that_match(lived):
    fields = {
        "runs": {"agent": "agent", "schedule": "schedule_id", "status": "status", "started_by": "started_by"},
        "schedules": {"agent": "agent", "status": "status"},
        "occurrences": {"outcome": "outcome", "reason": "reason"},
    }
    for path, filters in fields.items():
        whole = lived.viewer.items(path, limit=1000)
        for name, field in filters.items():
            for value in {item[field] for item in whole} - {None}:
                matching = [item for item in whole if item[field] == value]
                assert all_pages(lived.viewer, path, limit=3, **{name: value}) == matching


def test_a_time_filter_is_inclusive_and_finds_a_missed_span_by_any_time_inside_it(lived):
    whole = lived.viewer.items("occurrences", limit=1000)
    for since, until in (("02:00", "02:00"), ("03:30", "03:45"), ("04:00", "05:00"), ("04:01", "04:59")):
        inside = [
            each
            for each in whole
            if each["due_at"] <= t(until) and (each["until"] or each["due_at"]) >= t(since)
        ]
        assert bool(inside) == (since != "04:01")
        assert all_pages(lived.viewer, "occurrences", limit=2, **{"from": t(since), "to": t(until)}) == inside


def test_lists_show_nothing_of_another_workspace(lived):
    other, theirs = lived.world.team("globex"), lived.manager.items("schedules")[-1]["id"]
    for path in ("runs", "schedules", "occurrences", f"runs?schedule={theirs}"):
        assert other.viewer.ok("GET", path)["items"] == []


def test_a_view_that_is_ahead_of_the_log_is_made_again_though_it_was_being_rebuilt(quick):
    schedule, world = quick.schedule(HOURLY), quick.world
    tables = world.service.app.storage.views
    tables.begin_rebuild(["schedules"])
    with tables.database.writing() as sql:
        sql.execute("UPDATE views SET position = 1000000 WHERE name = 'schedules'")
    world.crash()
    world.start()
    assert [each["id"] for each in quick.manager.items("schedules")] == [schedule]
