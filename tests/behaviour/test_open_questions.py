"""The calls that ask one agent about its jobs are limited, the questions before a skip included."""

from collections import Counter

import pytest

from tests.behaviour.steps import advance_to, fired, t
from tests.support.virtual_time import at
from tests.support.world import HOURLY

SCHEDULES = 300


@pytest.fixture
def crowd(sqlite_world):
    """A team whose schedules all have an open run. Its agent notes the most calls that were open at once."""
    team = sqlite_world.team(schedule_limit=SCHEDULES)
    listed = [
        {"agent": "reporter", "calendar": HOURLY, "name": str(number), "timeout_seconds": 5400}
        for number in range(SCHEDULES)
    ]
    team.manager.post("schedules/apply", {"schedules": listed})
    advance_to(team, "01:00")
    agent, handle = team.agent, team.agent.handle
    agent.open = agent.most_open = 0

    async def counted(headers, body):
        if b'"idempotency_key"' in body:  # Starts have a limit of their own.
            return await handle(headers, body)
        agent.open += 1
        agent.most_open = max(agent.most_open, agent.open)
        try:
            return await handle(headers, body)
        finally:
            agent.open -= 1

    agent.handle = counted
    return team


def outcomes_at(team, time):
    found = team.manager.items("occurrences", limit=1000, **{"from": t(time)})
    return Counter(each["outcome"] for each in found)


@pytest.mark.parametrize(("time", "outcome"), [("02:00", "skipped"), ("03:00", "fired")])
def test_an_agent_that_hangs_gets_fifty_calls_at_once_and_each_timeout_is_settled_first(crowd, time, outcome):
    crowd.agent.delays.update({"job.sync": 3000, "job.stop": 3000})
    other = crowd.world.team("globex")
    other.agent.starts_as = "completed"
    schedule = other.schedule(HOURLY)
    crowd.world.clock.set(at(t(time)))
    crowd.world.wait(1.5)
    assert t(time) in fired(other, schedule)
    crowd.world.wait(11)
    assert (crowd.agent.most_open, outcomes_at(crowd, time)) == (50, {outcome: SCHEDULES})
    crowd.world.wait(120)
    stopped = {call["job_id"] for call in crowd.agent.calls("job.stop")}
    assert len(stopped) == (SCHEDULES if outcome == "fired" else 0)


def test_questions_that_wait_their_turn_are_not_sent_once_the_key_is_revoked(crowd):
    crowd.agent.delays["job.sync"] = 4
    advance_to(crowd, "02:00")
    crowd.admin.ok("DELETE", f"keys/{crowd.agent_key.id}")
    calls = len(crowd.agent.requests)
    crowd.world.wait(30)
    assert len(crowd.agent.requests) == calls


def test_a_slow_agent_is_asked_about_every_run_so_that_no_ended_one_causes_a_skip(crowd):
    crowd.agent.delays["job.sync"] = 2
    for job in crowd.agent.jobs:
        crowd.agent.finish(job)
    crowd.agent.starts_as = "completed"
    advance_to(crowd, "02:00")
    crowd.world.wait(30)
    assert outcomes_at(crowd, "02:00") == {"fired": SCHEDULES}
    assert len(crowd.agent.calls("job.sync")) >= SCHEDULES
