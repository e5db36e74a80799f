"""Agents that never answer, and large inputs, must not use up what the others need."""

import pytest

from tests.support.world import every
from timekept.adapters.store import recorders
from timekept.application.workers import dispatcher
from timekept.application.workers.projector import Rebuilder

INPUT = {"text": "x" * 10_000}


@pytest.mark.parametrize(("limit", "value"), [("MAX_HELD", 80), ("_MAX_HELD_BYTES", 800_000)])
def test_agents_that_hang_leave_room_for_one_that_answers(make_world, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(dispatcher, limit, value)
    world = make_world(data=tmp_path, starts_per_agent=20)
    team = world.team()
    hung = {f"hung-{number}": team.add_agent(f"hung-{number}") for number in range(5)}
    for name, agent in hung.items():
        agent.delays["job.start"] = 100
        for _ in range(20):
            team.manager.post("runs", {"agent": name, "input": INPUT})
            world.wait(0.01)

    team.schedule(every(60))
    world.wait(61)

    assert len(team.agent.calls()) == 1
    assert world.admin.get("/readyz") == {"status": "ready"}
    assert sum(len(agent.calls()) for agent in hung.values()) < 80

    for agent in hung.values():
        agent.delays["job.start"] = 0
    world.wait(45)
    assert [(len(agent.calls()), len(agent.jobs)) for agent in hung.values()] == [(20, 20)] * 5


def test_a_rebuild_reads_large_events_a_few_at_a_time(world, team, monkeypatch):
    schedules = {team.schedule(input=INPUT) for _ in range(5)}
    sizes, fold = [], Rebuilder.fold

    def measured(self, batch):
        sizes.append(sum(len(each.state) for each in batch.notifications))
        return fold(self, batch)

    world.wait(2)
    monkeypatch.setattr(recorders, "_MAX_BATCH_BYTES", 30_000)
    monkeypatch.setattr(Rebuilder, "fold", measured)
    world.admin.post("/v1/projections/rebuild", {"views": ["schedules"]})
    world.wait(2)

    assert max(sizes) <= 30_000 < sum(sizes)
    assert {each["id"] for each in team.manager.items("schedules")} == schedules
