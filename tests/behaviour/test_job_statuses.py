"""The job's own status counts, whatever kind of event or reply carries it."""

import pytest

from tests.behaviour.steps import advance_to, ending, run_of, send_job_event, start_now
from tests.support import wire
from tests.support.fake_agent import RESET, captured_reply, reply
from tests.support.world import HOURLY

RUNNING = ("running", None)


@pytest.fixture
def team(sqlite_team):
    return sqlite_team


def error_reply(*effects, status=None):
    state = {"job": {"status": status}} if status else None
    return reply({"result": {"status": "error", "effects": effects, "job_state": state}})


@pytest.mark.parametrize(
    ("type", "status", "expected"),
    [
        ("agent.job.error", "awaiting", "running"),
        ("agent.job.error", "in_progress", "running"),
        ("agent.job.error", "cancelling", "running"),
        ("agent.job.error", "never heard of", "running"),
        ("agent.job.error", "stopped", "cancelled"),
        ("agent.job.error", "CANCELLED", "cancelled"),
        ("agent.job.error", "completed", "completed"),
        ("agent.job.error", None, "failed"),
        ("agent.job.error", 7, "failed"),
        ("agent.job.end", "failed", "failed"),
        ("agent.job.end", "in_progress", "completed"),
        ("agent.job.end", None, "completed"),
    ],
)
def test_an_event_means_what_its_job_status_says(team, type, status, expected):
    run = start_now(team)
    team.agent_key.post(team.sdk_events, wire.job_event(run, status) | {"event_type": type})
    assert run_of(team, run)["status"] == expected


def test_stopped_in_an_event_ends_a_run_only_once_the_job_was_seen_running(team):
    team.agent.starts_as = "stopped"
    run, seen = start_now(team), []
    for status in ("stopped", "awaiting", "stopped"):
        send_job_event(team, run, status)
        seen.append(run_of(team, run)["status"])
    assert seen == ["running", "running", "cancelled"]


def test_an_early_event_that_ends_nothing_does_not_hide_the_one_that_does(team):
    team.agent.scripted["job.start"].append(captured_reply("job.start.ok"))
    team.agent.delays["job.start"] = 1
    run = start_now(team)
    for status in ("stopped", "awaiting", "completed"):
        send_job_event(team, "job-1", status)
    team.world.wait(1)
    assert ending(team, run) == ("completed", "agent_event")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (error_reply({"type": "job.failed", "status": "failed"}), ("failed", "sync")),
        (error_reply({"type": "job.failed"}), ("failed", "sync")),
        (error_reply({"type": "job.synced", "status": "failed"}), ("failed", "sync")),
        (error_reply(status="cancelled"), ("cancelled", "sync")),
        (error_reply(status="stopped"), ("cancelled", "sync")),
        (error_reply(status="awaiting"), RUNNING),
        (error_reply({"type": "job.sync.failed", "status": "failed"}), RUNNING),
        (error_reply({"type": "step.failed", "status": "failed"}), RUNNING),
    ],
)
def test_an_error_reply_to_a_sync_ends_the_run_if_it_says_that_the_job_ended(team, answer, expected):
    team.agent.scripted["job.sync"].append(answer)
    run = start_now(team)
    team.world.wait(3)
    assert ending(team, run) == expected


def test_an_error_reply_keeps_what_the_agent_said_of_the_failure(team):
    team.agent.scripted["job.sync"].append(error_reply({"type": "job.failed", "message": "No quota."}))
    run = start_now(team)
    team.world.wait(3)
    assert run_of(team, run)["agent_message"] == "No quota."


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (error_reply({"type": "job.failed"}), ("failed", "stop_reply")),
        (error_reply(status="in_progress"), RUNNING),
        (error_reply({"type": "job.stop_failed", "status": "failed"}), ("timed_out", "timeout")),
        (error_reply({"type": "job.unknown", "status": "not_found"}), ("timed_out", "timeout")),
    ],
)
def test_an_error_reply_to_the_stop_at_a_timeout_counts_for_what_it_says_of_the_job(team, answer, expected):
    team.schedule(HOURLY, timeout_seconds=600)
    advance_to(team, "01:00", "01:09:50")
    team.agent.scripted["job.sync"].extend([RESET] * 3)
    team.agent.scripted["job.stop"].append(answer)
    team.world.wait(10)
    assert ending(team, team.runs()[0]["id"]) == expected


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ([error_reply({"type": "job.failed"})], ("failed", "start_reply")),
        ([RESET, error_reply(status="completed")], ("completed", "start_reply")),
        ([error_reply({"type": "job.start.failed", "status": "failed"})], ("failed_to_start", "declined")),
        ([error_reply(status="stopped")], ("failed_to_start", "declined")),
        ([error_reply(status="in_progress")], ("failed_to_start", "declined")),
    ],
)
def test_an_error_reply_to_a_start_declines_the_job_unless_it_says_that_the_job_ended(
    team, answers, expected
):
    team.agent.scripted["job.start"].extend(answers)
    run = start_now(team)
    team.world.wait(2)
    assert ending(team, run) == expected
