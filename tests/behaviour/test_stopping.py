"""What becomes known of a job after its run has ended."""

import pytest

from tests.behaviour.steps import (
    SMOKE,
    advance_to,
    decisions,
    ending,
    fast_forward,
    run_of,
    send_job_event,
    start_now,
)
from tests.support import wire
from tests.support.fake_agent import RESET, captured_reply, reply
from tests.support.world import HOURLY

CONFIRMED, UNCONFIRMED = "due", "previous_run_unconfirmed"


def cancel_first_run(team, **body):
    team.hourly = team.schedule(HOURLY, **body)
    advance_to(team, "01:00")
    run = team.runs()[0]["id"]
    team.manager.post(f"runs/{run}/cancel")
    return run


def next_firing(team):
    advance_to(team, "02:00")
    return decisions(team, team.hourly)[1][2]


def goes_on(team, run):
    [listed] = (each for each in team.runs() if each["id"] == run)
    shown = run_of(team, run)
    assert (listed["job_goes_on"], listed["message"]) == (shown["job_goes_on"], shown["message"])
    assert ("the job goes on" in shown["message"]) == shown["job_goes_on"]
    return shown["job_goes_on"]


@pytest.mark.parametrize("outcome", ["ok", "error"])
@pytest.mark.parametrize("status", ["cancelled", "stopped", "completed", "failed"])
def test_an_ending_in_answer_to_the_stop_confirms_a_cancel(sqlite_team, status, outcome):
    team, answer = sqlite_team, {"status": outcome, "job_state": {"job": {"status": status}}}
    team.agent.starts_as = "stopped"
    team.agent.scripted["job.stop"].append(reply({"result": answer}))
    run = cancel_first_run(team)
    assert next_firing(team) == CONFIRMED
    assert (ending(team, run), goes_on(team, run)) == (("cancelled", "cancelled_by_manager"), False)


@pytest.mark.parametrize(
    "answer", [RESET, *map(captured_reply, ["job.start.ok-bare", "error.result-status"])]
)
def test_an_answer_that_says_nothing_of_the_job_confirms_nothing(sqlite_team, answer):
    sqlite_team.agent.scripted["job.stop"].append(answer)
    run = cancel_first_run(sqlite_team)
    assert (goes_on(sqlite_team, run), next_firing(sqlite_team)) == (False, UNCONFIRMED)


def test_a_run_says_that_its_job_goes_on_until_a_sync_confirms_the_end(team):
    team.agent.obeys_stop = False
    run = cancel_first_run(team)
    team.world.wait(10)
    assert (run_of(team, run)["status"], goes_on(team, run)) == ("cancelled", True)
    team.agent.finish(run)
    team.world.wait(5)
    calls = len(team.agent.requests)
    fast_forward(team, 6)
    assert (len(team.agent.requests), len(team.agent.calls("job.stop"))) == (calls, 1)
    assert (run_of(team, run)["status"], goes_on(team, run)) == ("cancelled", False)
    assert next_firing(team) == CONFIRMED


def test_a_job_that_goes_on_blocks_no_firing_and_is_asked_about_for_a_day_at_most(sqlite_team):
    team = sqlite_team
    team.agent.obeys_stop = False
    run = cancel_first_run(team, timeout_seconds=600)
    team.agent.starts_as = "completed"
    assert (next_firing(team), goes_on(team, run)) == (UNCONFIRMED, True)
    advance_to(team, "01:10", day=2)
    calls = len(team.agent.requests)
    fast_forward(team, 6)
    assert (goes_on(team, run), len(team.agent.requests)) == (False, calls)


def test_a_job_of_which_nothing_more_is_heard_is_said_to_go_on_for_one_more_timeout(sqlite_team):
    team = sqlite_team
    team.agent.obeys_stop = False
    run = cancel_first_run(team, timeout_seconds=600)
    team.agent.online = False
    advance_to(team, "01:09")
    assert goes_on(team, run)
    advance_to(team, "01:15")
    assert (goes_on(team, run), next_firing(team)) == (False, UNCONFIRMED)


@pytest.mark.parametrize("actions", [["job.start"], ["job.start", "job.stop"]])
@pytest.mark.parametrize("job_id", [None, "job-1"])
def test_a_later_event_confirms_a_cancel_once(team, actions, job_id):
    team.register(actions=actions)
    team.agent.scripted["job.start"].append(reply(wire.job_reply(job_id, "in_progress")))
    team.agent.scripted["job.stop"].append(reply(wire.job_reply(job_id, "cancelling")))
    run = cancel_first_run(team)
    assert goes_on(team, run) == ("job.stop" in actions)
    for status in ("stopped", "stopped"):
        send_job_event(team, job_id or run, status)
    assert (goes_on(team, run), next_firing(team)) == (False, CONFIRMED)
    assert len(team.events("run.end_checked")) == 1


def test_the_results_call_confirms_the_end_of_a_run_that_was_given_up_at_its_timeout(team):
    team.register(actions=["job.start", "job.stop"])
    team.agent.obeys_stop = False
    team.hourly = team.schedule(HOURLY, timeout_seconds=600)
    advance_to(team, "01:00", "01:10")
    run = team.runs()[0]["id"]
    assert goes_on(team, run)
    team.agent_key.post(f"runs/{run}/results", {"status": "completed"})
    assert (run_of(team, run)["status"], goes_on(team, run)) == ("unconfirmed", False)
    assert next_firing(team) == CONFIRMED


def test_the_last_sync_of_a_suite_run_confirms_a_cancel(graded):
    graded.agent.scripted["job.stop"].append(RESET)
    graded.agent.scripted["job.sync"].append(reply(wire.job_reply(None, "cancelled")))
    cancel_first_run(graded, suite=SMOKE)
    assert next_firing(graded) == CONFIRMED


def test_verdicts_in_the_answer_to_a_stop_reach_the_report(graded):
    graded.agent.scripted["job.stop"].append(reply(wire.job_reply(None, "cancelled", {"greet": "pass"})))
    run = start_now(graded, suite=SMOKE)
    graded.manager.post(f"runs/{run}/cancel")
    assert run_of(graded, run)["progress"]["done"] == 1


@pytest.mark.parametrize(("obeys_stop", "reason"), [(True, CONFIRMED), (False, UNCONFIRMED)])
def test_the_answer_to_a_stop_that_may_have_come_before_the_job_confirms_nothing(team, obeys_stop, reason):
    team.agent.delays["job.start"], team.agent.obeys_stop = 4, obeys_stop
    team.agent.scripted["job.stop"].append(reply(wire.job_reply(None, "failed")))  # It knows no such job.
    run = cancel_first_run(team)
    team.world.wait(6)
    assert (goes_on(team, run), next_firing(team)) == (not obeys_stop, reason)


def test_a_late_answer_that_the_job_is_running_does_not_undo_a_confirmed_end(team):
    team.agent.delays["job.stop"], team.agent.obeys_stop = 3, False
    run = start_now(team)
    cancel = team.world.loop.create_task(team.manager.send("POST", f"runs/{run}/cancel"))
    team.world.wait(1)
    send_job_event(team, run, "cancelled")
    team.world.run(cancel)
    assert (len(team.events("run.stop_sent")), goes_on(team, run)) == (1, False)
