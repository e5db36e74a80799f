"""Loading an aggregate costs the same however long its history is."""

import pytest

from tests.behaviour.steps import act, fired, runs_left, with_every_role
from tests.support.world import every
from timekept.application.store import mapper


@pytest.fixture
def busy(metered):
    """A team, and its schedule that has fired sixty times."""
    metered.admin.post("grants", {"runs": 997, "source": "plan"})
    metered.agent.starts_as = "completed"
    schedule = metered.schedule(every(1), spread_seconds=0, exclude={"dates": ["2030-01-01"]}, max_runs=62)
    metered.world.wait(60.5)
    act(metered, schedule, "pause")
    return metered, schedule


def load(team, *streams):
    with team.world.service.app.database.reading():
        repository = team.world.service.app.repository
        loaded = repository.get_many(streams)
        assert loaded == {stream: repository.get(stream) for stream in streams}
        return loaded


def test_the_events_read_to_load_a_schedule_or_a_workspace_stay_few(busy, monkeypatch):
    team, schedule = busy
    read, decode = [], mapper.decode
    monkeypatch.setattr(mapper, "decode", lambda *row: read.append(row) or decode(*row))
    for stream in (f"acme/schedule/{schedule}", "acme/workspace/acme"):
        read.clear()
        assert load(team, stream)[stream].version > 60
        assert 0 < len(read) < 40  # Both ways of loading have read them.


def test_a_snapshot_gives_the_same_state_as_the_events_alone(busy):
    team, schedule = busy
    streams = f"acme/schedule/{schedule}", "acme/workspace/acme"
    from_snapshots = load(team, *streams)
    assert len(team.world.sql("DELETE FROM snapshots RETURNING stream")) == 2
    assert load(team, *streams) == from_snapshots


def test_a_damaged_snapshot_is_ignored_and_firing_goes_on(busy):
    team, schedule = busy
    team.world.sql("UPDATE snapshots SET state = ? RETURNING stream", b"{broken")
    with_every_role(team)
    act(team, schedule, "resume")
    team.world.wait(5)
    assert (len(fired(team, schedule)), runs_left(team)) == (62, 1000 - 62)


def test_snapshots_of_another_shape_are_made_again_after_a_start(busy):
    team, _ = busy
    query = "SELECT stream, shape FROM snapshots ORDER BY stream"
    before = team.world.sql(query)
    team.world.sql("UPDATE snapshots SET shape = 'earlier'")
    with_every_role(team)
    team.world.wait(1)
    assert team.world.sql(query) == before
