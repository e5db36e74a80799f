"""What each format once wrote, every later version must open, replay and verify."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from tests.audit.auditor import events_in
from tests.audit.write_fixture import DATA
from tests.cli.terminal import Terminal
from tests.support import dumps
from tests.support import world as worlds
from tests.support.virtual_time import at
from timekept.adapters.store.schema import FORMAT
from timekept.application.audit.verify import verify_export, verify_report
from timekept.application.errors import CannotStart

LAST_DAY = "2027-03-02"


@pytest.fixture(params=range(1, FORMAT + 1))
def saved(request):
    return DATA / f"format-{request.param}"


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "data")


@pytest.fixture(params=["sqlite", "postgres"])
def admin(request, folder, make_world, monkeypatch):
    """Of a service that runs on the saved store."""
    assert (folder / "secret.key").read_text().strip() == worlds.SECRET_KEY
    monkeypatch.setattr(worlds, "START", at(f"{LAST_DAY}T08:00Z"))
    store = {"data": folder}
    if request.param == "postgres":
        store = {"database": request.getfixturevalue("postgres_url")}
        dump = gzip.decompress((folder / "postgres.sql.gz").read_bytes())
        dumps.restore(request.getfixturevalue("postgres"), store["database"], dump)
    return worlds.Client(make_world(**store), worlds.ADMIN_KEY, "acme")


def read(path):
    return json.loads(path.read_bytes())


def test_the_saved_export_and_report_verify(saved, lines, jwks):
    result = verify_export(lines, jwks)
    assert (result.problems, result.events) == ([], len(events_in(lines)))
    assert verify_report((saved / "report.json").read_bytes(), jwks).ok


def test_the_saved_store_exports_the_same_events(admin, lines, jwks):
    again = admin.request("GET", "audit/export").content.splitlines()
    assert verify_export(again, jwks, since=lines).ok
    assert events_in(again) == events_in(lines)


def test_the_saved_store_shows_the_same_schedules_runs_and_reports(admin, saved, jwks):
    for kind, before in read(saved / "state.json").items():
        for then, now in zip(before, admin.items(kind), strict=True):
            assert {name: now[name] for name in then} == then
    report = read(saved / "report.json")
    assert admin.get(f"runs/{report['run_id']}/report") == report


def test_the_saved_store_goes_on_firing_and_sealing(admin, lines, jwks):
    before = verify_export(lines, jwks).tally.fired
    admin.world.go_to(f"{LAST_DAY}T09:00Z")
    result = verify_export(admin.request("GET", "audit/export").content.splitlines(), jwks, since=lines)
    assert (result.problems, result.tally.fired) == ([], before + 1)


def test_a_cursor_from_before_the_upgrade_goes_on_with_what_came_after_it(admin, lines):
    last = [*events_in(lines).values()][-1]["id"]
    [nightly] = admin.items("schedules", status="active")
    admin.post(f"schedules/{nightly['id']}/pause")
    assert [event["type"] for event in admin.items("events", after=last)] == ["timekept.schedule.paused"]


@pytest.mark.parametrize(
    "needed", ["position FROM marks", "digest FROM vouchers", "errors FROM tickets", "wake_at FROM due_times"]
)
def test_a_node_of_format_1_that_is_left_running_finds_nothing_to_work_on(
    postgres, postgres_url, make_world, needed
):
    dumps.restore(postgres, postgres_url, gzip.decompress((DATA / "format-1/postgres.sql.gz").read_bytes()))
    with psycopg.connect(postgres_url, autocommit=True) as old_node:
        old_node.execute(f"SELECT {needed}")
        make_world(database=postgres_url, roles="api")
        with pytest.raises(psycopg.ProgrammingError, match="does not exist"):
            old_node.execute(f"SELECT {needed}")


def test_a_row_that_an_earlier_release_left_out_of_the_views_is_back_after_the_upgrade(
    postgres, postgres_url, make_world
):
    saved = DATA / "format-1"
    dump = gzip.decompress((saved / "postgres.sql.gz").read_bytes())
    dumps.restore(postgres, postgres_url, dump + b"DELETE FROM public.runs; DELETE FROM public.directory;")
    admin = worlds.Client(make_world(database=postgres_url, roles="api"), worlds.ADMIN_KEY, "acme")
    assert len(admin.items("runs")) == len(read(saved / "state.json")["runs"])
    assert [each["slug"] for each in admin.items("agents")] == ["reporter"]


def test_the_saved_store_and_export_replay_to_the_saved_state(folder):
    command = f"audit replay --as-of '{LAST_DAY} 08:00' --workspace acme"
    replayed = Terminal().json(command, "--data", str(folder))
    assert Terminal().json(command, str(folder / "export.jsonl")) == replayed
    for kind, before in read(folder / "state.json").items():
        assert [(each["id"], each["status"]) for each in replayed[kind]] == [
            (each["id"], each["status"]) for each in before
        ]


def test_a_store_from_a_newer_version_is_refused_and_left_alone(folder, make_world):
    def dump():
        with closing(sqlite3.connect(folder / "timekept.db")) as store:
            return list(store.iterdump())

    with closing(sqlite3.connect(folder / "timekept.db")) as store, store:
        store.execute("UPDATE meta SET value = ? WHERE name = 'format'", (FORMAT + 1,))
    before = dump()
    with pytest.raises(CannotStart, match="newer Timekept"):
        make_world(data=folder)
    assert "newer Timekept" in Terminal().error("audit replay --as-of now --data", str(folder))
    assert dump() == before
