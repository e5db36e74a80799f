"""What each format once wrote, every later version must open, replay and verify."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.audit.auditor import events_in
from tests.audit.write_fixture import DATA
from tests.cli.terminal import Terminal
from tests.support import world as worlds
from tests.support.virtual_time import at
from timekept.adapters.audit.verify import verify_export, verify_report
from timekept.adapters.store.database import CannotStart
from timekept.adapters.store.schema import FORMAT

LAST_DAY = "2027-03-02"


@pytest.fixture(params=range(1, FORMAT + 1))
def saved(request):
    return DATA / f"format-{request.param}"


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "data")


@pytest.fixture
def admin(folder, make_world, monkeypatch):
    """Of a service that runs on the saved store."""
    assert (folder / "secret.key").read_text().strip() == worlds.SECRET_KEY
    monkeypatch.setattr(worlds, "START", at(f"{LAST_DAY}T08:00Z"))
    return worlds.Client(make_world(data=folder), worlds.ADMIN_KEY, "acme")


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
