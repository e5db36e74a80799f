"""Exports of the real service, and what they show of a database that was tampered with."""

import json

import pytest

from tests.audit import story
from tests.audit.auditor import events_in, export, first_problem, keys, untagged, verified
from tests.support.world import HOURLY
from timekept.adapters.store import chains
from timekept.application.audit.verify import verify_export, verify_report
from timekept.application.workers.follower import Batch
from timekept.domain.catalog import EVENTS


@pytest.fixture
def schedule(world, team):
    """The stream of a schedule that has fired three times, all sealed."""
    team.agent.starts_as = "completed"
    id = team.schedule(HOURLY)
    for hour in (1, 2, 3):
        world.go_to(f"2027-03-01T0{hour}:00Z")
    assert verified(team).tally.fired == 3
    return f"acme/schedule/{id}"


@pytest.fixture
def position(world):
    with world.service.app.database.reading() as sql:
        return sql.position


def sequence_of(team, event_id):
    return next(
        sequence for sequence, event in events_in(export(team)).items() if untagged(event["id"]) == event_id
    )


def edit(world, stream, version, old, new):
    where = "WHERE originator_id = ? AND originator_version = ?"
    [(state,)] = world.sql(f"SELECT state FROM stored_events {where}", stream, version)
    assert old in state
    world.sql(f"UPDATE stored_events SET state = ? {where}", state.replace(old, new), stream, version)


def test_a_history_with_every_type_of_event_verifies(world):
    team = story.tell(world)
    lines = export(team)
    result = verify_export(lines, keys(team))
    assert (result.problems, result.warnings) == ([], [])
    assert {event["type"].removeprefix("timekept.") for event in events_in(lines).values()} == set(EVENTS)
    assert list(events_in(lines).values()) == team.events()
    assert (result.tally.runs, result.tally.corrections) == (len(team.runs()), 1)
    assert story.INPUT["topic"].encode() not in b"".join(lines)


def test_an_export_holds_its_own_workspace_and_the_last_command(world, team):
    world.team("acme-2").schedule()
    id = team.schedule()
    lines = export(team)
    assert {event["workspace"] for event in events_in(lines).values()} == {"acme"}
    assert id in {event["subject"] for event in events_in(lines).values()}
    assert "checkpoint" in json.loads(lines[-1])


def test_an_agent_key_and_another_workspace_get_no_export(world, team):
    team.agent_key.refused("audit/export", method="GET", status=403)
    world.team("other").manager.refused("/v1/workspaces/acme/audit/export", method="GET", status=404)


def test_an_export_is_the_same_whatever_the_size_of_its_pages(team, schedule, monkeypatch):
    whole = export(team)
    for name, size in (("_PAGE", 4), ("_SCAN", 3)):
        monkeypatch.setattr(chains, name, size)
        assert export(team) == whole
    monkeypatch.setattr("timekept.application.use_cases.schemas._MAX_PAGE_BYTES", 1)
    assert export(team) == whole


def test_an_event_edited_in_the_database_is_named(world, team, schedule):
    edit(world, schedule, 3, b'"clock"', b'"clerk"')
    assert untagged(first_problem(verified(team)).event_id) == f"{schedule}/3"


def test_an_event_damaged_in_the_database_is_named(world, team, schedule):
    edit(world, schedule, 3, b"{", b"")
    assert untagged(first_problem(verified(team)).event_id) == f"{schedule}/3"


@pytest.mark.parametrize("with_its_link", [False, True])
def test_an_event_dropped_from_the_database_is_named(world, team, schedule, with_its_link):
    sequence = sequence_of(team, f"{schedule}/3")
    world.sql("DELETE FROM stored_events WHERE originator_id = ? AND originator_version = 3", schedule)
    if with_its_link:
        world.sql("DELETE FROM links WHERE workspace = 'acme' AND sequence = ?", sequence)
    assert first_problem(verified(team)).sequence == sequence


def test_events_reordered_in_the_database_are_named(world, team, schedule, position):
    sequence = sequence_of(team, f"{schedule}/2")
    query = f"SELECT {position} FROM stored_events WHERE originator_id = ? ORDER BY originator_version"
    _, (second,), (third,), _ = world.sql(query, schedule)
    for old, new in ((second, -1), (third, second), (-1, third)):
        world.sql(f"UPDATE stored_events SET {position} = ? WHERE {position} = ?", new, old)
    assert first_problem(verified(team)).sequence == sequence


@pytest.mark.parametrize("scan", [2, 1000])
def test_an_event_slipped_into_the_database_is_named(world, team, schedule, position, scan, monkeypatch):
    monkeypatch.setattr(chains, "_SCAN", scan)
    world.sql(
        f"INSERT INTO stored_events ({position}, originator_id, originator_version, topic, state) "
        "SELECT 0, originator_id, 5, topic, state FROM stored_events "
        "WHERE originator_id = ? AND originator_version = 4",
        schedule,
    )
    problem = first_problem(verified(team))
    assert (untagged(problem.event_id), "it was added" in problem.message) == (f"{schedule}/5", True)


def test_an_event_added_at_the_end_of_the_database_is_named(world, team, schedule, position):
    world.crash()
    world.start()
    world.sql(
        f"INSERT INTO stored_events ({position}, originator_id, originator_version, topic, state) "
        f"SELECT (SELECT max({position}) + 1 FROM stored_events), originator_id, 5, topic, state "
        "FROM stored_events WHERE originator_id = ? AND originator_version = 4",
        schedule,
    )
    assert untagged(first_problem(verified(team)).event_id) == f"{schedule}/5"


@pytest.mark.parametrize("with_their_links", [False, True])
def test_events_cut_off_in_the_database_are_named(world, team, schedule, position, with_their_links):
    sequence = sequence_of(team, f"{schedule}/4")
    [(cut,)] = world.sql("SELECT position FROM links WHERE workspace = 'acme' AND sequence = ?", sequence)
    world.sql(f"DELETE FROM stored_events WHERE {position} >= ?", cut)
    if with_their_links:
        world.sql("DELETE FROM links WHERE position >= ?", cut)
    assert first_problem(verified(team)).sequence == sequence


def test_of_many_unsealed_events_the_earliest_are_named_first(world, team, schedule, monkeypatch):
    monkeypatch.setattr(chains, "_SCAN", 2)
    ids = [event["id"] for event in events_in(export(team)).values()]
    world.sql("DELETE FROM checkpoints WHERE workspace = 'acme'")
    problem = first_problem(verified(team))
    assert problem.event_id == ids[0]
    assert ", ".join(ids[1:10]) in problem.message


def test_a_report_appended_before_the_sealer_came_is_not_the_one_signed(world, team, position, monkeypatch):
    suite = {"name": "smoke", "version": "1"}
    team.manager.post("suites", {**suite, "scenarios": ["a"]})
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "1"})
    run = team.manager.post("runs", {"agent": "reporter", "suite": suite})["id"]
    with monkeypatch.context() as held:
        held.setattr(world.service.sealer, "next_batch", lambda: Batch(0, 0, 0, []))
        results = {"verdicts": [{"scenario": "a", "verdict": "fail"}], "status": "completed"}
        team.manager.post(f"runs/{run}/results", results)
        world.wait(3)
        [(state,)] = world.sql("SELECT state FROM stored_events WHERE topic = 'run.reported'")
        world.sql(
            f"INSERT INTO stored_events ({position}, originator_id, originator_version, topic, state) "
            f"SELECT (SELECT max({position}) + 1 FROM stored_events), originator_id, originator_version + 1, "
            "topic, ? FROM stored_events WHERE topic = 'run.reported'",
            state.replace(b'"fail"', b'"pass"'),
        )
    report = team.viewer.get(f"runs/{run}/report")
    assert verify_report(json.dumps(report).encode(), keys(team)).ok
    assert report["verdicts"][0]["verdict"] == "fail"


def test_events_whose_checkpoints_were_deleted_do_not_verify(world, team, schedule):
    world.sql("DELETE FROM checkpoints WHERE workspace = 'acme' AND sequence > 5")
    assert "not in the sealed chain" in first_problem(verified(team)).message


def test_a_cut_at_an_older_checkpoint_shows_only_against_an_earlier_export(world, team, schedule, position):
    earlier = export(team)
    [(kept,)] = world.sql("SELECT max(sequence) FROM checkpoints WHERE workspace = 'acme' AND sequence < 12")
    [(cut,)] = world.sql("SELECT position FROM links WHERE workspace = 'acme' AND sequence = ?", kept)
    world.sql(f"DELETE FROM stored_events WHERE {position} > ?", cut)
    world.sql("DELETE FROM links WHERE position > ?", cut)
    world.sql("DELETE FROM checkpoints WHERE workspace = 'acme' AND sequence > ?", kept)
    assert verified(team).ok
    assert first_problem(verify_export(export(team), keys(team), earlier)).sequence == kept + 1


def test_a_link_turned_to_another_workspace_reveals_nothing(world, team, schedule):
    world.sql("DELETE FROM links WHERE position = 1")
    world.sql("UPDATE links SET position = 1 WHERE workspace = 'acme' AND sequence = 2")
    assert b"default" not in b"".join(export(team))
    assert first_problem(verified(team)).sequence == 2


def test_a_rebuild_and_a_restart_never_sign_altered_history(world, team, schedule):
    edit(world, schedule, 3, b'"clock"', b'"clerk"')
    world.admin.post("/v1/projections/rebuild")
    world.wait(5)
    world.admin.post("/v1/audit-keys")
    world.crash()
    world.start()
    world.go_to("2027-03-01T04:00Z")
    assert len(team.runs()) == 4
    assert untagged(first_problem(verified(team)).event_id) == f"{schedule}/3"


def test_history_verifies_across_a_key_rotation_and_only_with_both_keys(world, team, schedule):
    earlier, old_keys = export(team), keys(team)
    new = world.admin.post("/v1/audit-keys")["kid"]
    world.go_to("2027-03-01T04:00Z")
    result = verify_export(export(team), keys(team), earlier)
    assert result.ok
    assert result.fingerprints == [old_keys["keys"][0]["kid"], new]
    assert result.earlier_events == len(events_in(earlier)) < result.events
    assert f"key {new}, which is not among" in first_problem(verify_export(export(team), old_keys)).message


def test_token_keys_do_not_verify_seals(team):
    assert not verify_export(export(team), team.viewer.get("/.well-known/jwks.json")).ok
