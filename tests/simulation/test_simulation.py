"""The short form: the rules hold, a seed replays, and a crash at any one point does no harm."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.simulation.plan import Plan
from tests.simulation.run import simulate
from timekept.domain.catalog import EVENTS

_LEAST_SEEDS, _MAX_SEEDS = 10, 60
_POINTS = [f"{when} {what}" for when in ("before", "after") for what in ("a commit", "a call")]
_FAULTS = {
    *(f"crash {point}" for point in _POINTS),
    *("failure before a commit", "failure after a commit", "database away", "bus back empty"),
    *("message lost", "message late", "message repeated", "request lost", "reply lost"),
    *("one clock wrong", "all clocks back", "all clocks forward"),
    *("all clocks ahead and back", "all clocks behind and back", "replaced behind a firing", "restore"),
}
# Keys and webhooks take no part.
_LEFT_OUT = ("workspace.key", "workspace.webhook")


def test_the_rules_hold_through_every_kind_of_event_and_fault():
    unseen = _FAULTS | {topic for topic in EVENTS if not topic.startswith(_LEFT_OUT)}
    for seed in range(1, _MAX_SEEDS + 1):
        outcome = simulate(Plan.of(seed))
        unseen -= {*outcome.topics, *outcome.faults}
        if seed >= _LEAST_SEEDS and not unseen:
            break
    assert unseen == set()


def test_the_rules_hold_for_a_crowd_that_falls_due_together():
    assert simulate(Plan.of(1, crowd=200, seconds=20)).jobs > 200


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_crash_before_or_after_any_commit_or_call_of_a_firing_breaks_no_rule(nodes):
    story = Plan(1, nodes, has_bus=nodes > 1, has_faults=False, seconds=4, workspaces=0, crowd=1)
    calm = simulate(story)
    assert calm.jobs >= 1
    for point in range(1, calm.points + 1):
        faults = simulate(replace(story, crash_at=point)).faults
        assert any(fault.startswith("crash") for fault in faults)


def test_a_seed_gives_the_same_events_and_calls_in_another_process():
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", "2"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "12345"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"digest {simulate(Plan.of(2)).digest}\n" in replay.stdout
