"""What the sealer does with rows that were changed before it reached them."""

import pytest

from tests.audit.auditor import first_problem, untagged, verified
from timekept.application.errors import NodeUnfit
from timekept.application.workers.sealer import Sealer
from timekept.domain.values import SETUP
from timekept.domain.workspace.workspace import Workspace

STREAM = "acme/workspace/acme"


def grant(uow):
    workspace = Workspace.get(uow, "acme")
    workspace.grant(uow, 7, "grant")
    return workspace


@pytest.fixture
def unsealed(world, team):
    """The id of a grant that the service stored just before it died."""
    assert verified(team).ok
    store = world.service.app
    workspace = world.run(store.run(lambda tx: tx.execute(SETUP, grant)))
    assert world.sql("SELECT count(*) FROM commit_macs") == [(1,)]
    return workspace.version


def copy_of_the_grant(world, version, state):
    with world.service.app.database.reading() as sql:
        position = sql.position
    world.sql(
        f"INSERT INTO stored_events ({position}, originator_id, originator_version, topic, state) "
        f"SELECT (SELECT max({position}) + 1 FROM stored_events), ?, ?, 'workspace.runs_granted', ?",
        STREAM,
        version,
        state,
    )


def state_of(world, version):
    query = "SELECT state FROM stored_events WHERE originator_id = ? AND originator_version = ?"
    return world.sql(query, STREAM, version)[0][0]


def test_rows_that_wait_for_the_sealer_are_sealed_after_a_restart(world, team, unsealed):
    world.crash()
    world.start()
    assert verified(team).ok
    assert world.sql("SELECT count(*) FROM commit_macs") == [(0,)]


def test_a_row_edited_before_it_was_sealed_is_never_signed(world, team, unsealed):
    forged = state_of(world, unsealed).replace(b'"runs":7', b'"runs":9')
    where = "WHERE originator_id = ? AND originator_version = ?"
    world.sql(f"UPDATE stored_events SET state = ? {where}", forged, STREAM, unsealed)
    assert untagged(first_problem(verified(team)).event_id) == f"{STREAM}/{unsealed}"


@pytest.mark.parametrize("goes_on", [False, True])
def test_an_appended_row_that_breaks_no_rule_is_never_signed(world, team, unsealed, goes_on):
    copy_of_the_grant(world, unsealed + 1, state_of(world, unsealed))
    if goes_on:
        team.schedule()
    assert untagged(first_problem(verified(team)).event_id) == f"{STREAM}/{unsealed + 1}"
    assert verified(world.team("other")).ok


def test_a_row_of_the_wrong_type_does_not_stop_the_sealer(sqlite_world):
    team = sqlite_world.team()
    store = sqlite_world.service.app
    sqlite_world.run(store.run(lambda tx: tx.execute(SETUP, grant)))
    sqlite_world.sql("UPDATE stored_events SET state = 5 WHERE topic = 'workspace.runs_granted'")
    assert not verified(team).ok
    assert verified(sqlite_world.team("other")).ok


def test_commits_larger_than_a_batch_are_sealed_whole(world, team, monkeypatch):
    monkeypatch.setattr(Sealer, "batch_size", 1)
    team.schedule()
    world.go_to("2027-03-01T06:00Z")
    assert verified(team).tally.fired == 1


def test_a_row_of_invalid_text_stops_neither_the_sealer_nor_the_views(sqlite_world):
    team = sqlite_world.team()
    sqlite_world.run(sqlite_world.service.app.run(lambda tx: tx.execute(SETUP, grant)))
    sqlite_world.sql(
        "UPDATE stored_events SET state = CAST(x'ff' AS TEXT) WHERE topic = 'workspace.runs_granted'"
    )
    other = sqlite_world.team("other")
    assert (other.runs(), verified(other).ok, verified(team).ok) == ([], True, False)


def test_an_unfit_node_signs_nothing_and_says_so(world, team, unsealed, monkeypatch):
    def unfit():
        raise NodeUnfit("Its clock is wrong.")

    with monkeypatch.context() as patch:
        patch.setattr(world.service.app, "check_node", unfit)
        assert (
            team.manager.refused("audit/export", method="GET", status=503)["detail"] == "Its clock is wrong."
        )
    assert verified(team).ok
