"""How a run's end becomes known."""

from datetime import timedelta

import pytest

from tests.behaviour.steps import ending, run_of, send_job_event, start_now
from tests.support import wire
from tests.support.fake_agent import RESET, captured_reply, reply


def effects_reply(*effects):
    return reply({"jsonrpc": "2.0", "id": "1", "result": {"status": "ok", "effects": list(effects)}})


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_run_ends_when_the_start_reply_says_so(team, status):
    team.agent.starts_as = status
    assert ending(team, start_now(team)) == (status, "start_reply")


@pytest.mark.parametrize("status", ["completed", "failed"])
def test_a_run_ends_when_a_sync_says_so(team, status):
    team.agent.scripted["job.sync"].extend(map(captured_reply, ["job.sync.running", f"job.sync.{status}"]))
    run = start_now(team)
    team.world.wait(2)
    assert run_of(team, run)["status"] == "running"
    team.world.wait(3)
    assert ending(team, run) == (status, "sync")


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_run_ends_when_an_agent_event_says_so(team, status):
    run = start_now(team)
    assert send_job_event(team, run, status) == {}
    assert ending(team, run) == (status, "agent_event")


def test_a_run_ends_when_the_results_call_says_so(team):
    run = start_now(team)
    team.agent_key.post(f"runs/{run}/results", {"status": "completed"})
    assert ending(team, run) == ("completed", "results")


def test_the_first_ending_stands_against_an_update_that_comes_twice_or_late(team):
    run = start_now(team)
    team.agent.delays["job.sync"] = 3
    team.world.wait(2)
    send_job_event(team, run, "failed")
    send_job_event(team, run, "failed")
    send_job_event(team, run, "completed")
    team.agent_key.post(f"runs/{run}/results", {"status": "completed"})
    team.world.wait(4)  # The open sync now answers that the job is in progress.
    assert ending(team, run) == ("failed", "agent_event")
    assert len(team.events("run.finished")) == 1


@pytest.mark.parametrize("late_answer", [None, RESET])
def test_an_update_that_comes_before_the_start_reply_stands(team, late_answer):
    team.agent.delays["job.start"] = 3
    team.agent.scripted["job.start"].append(late_answer)
    run = start_now(team)
    send_job_event(team, run)
    team.world.wait(8)
    assert ending(team, run) == ("completed", "agent_event")
    assert len(team.agent.requests) == 1


@pytest.mark.parametrize("status", ["awaiting", "cancelling", "active", "pending", "never heard of"])
def test_a_status_that_is_no_ending_means_running(sqlite_team, status):
    sqlite_team.agent.starts_as = status
    run = start_now(sqlite_team)
    sqlite_team.world.wait(3)
    assert run_of(sqlite_team, run)["status"] == "running"
    assert sqlite_team.agent.calls("job.sync")


def test_a_sync_that_fails_ends_nothing(team):
    failures = ["error.http-401", "error.rpc-32603", "error.result-status", "error.rpc-32010"]
    team.agent.scripted["job.sync"].extend([RESET, *map(captured_reply, failures)])
    run = start_now(team)
    team.world.wait(20)
    assert (run_of(team, run)["status"], list(team.agent.scripted["job.sync"])) == ("running", [])


def test_the_smallest_start_reply_means_running_under_the_proposed_job_id(team):
    team.agent.scripted["job.start"].append(captured_reply("job.start.ok-bare"))
    run = run_of(team, start_now(team))
    assert (run["status"], run["job_id"]) == ("running", run["id"])


@pytest.mark.parametrize(
    "answer", [captured_reply("job.start.ok"), effects_reply({"type": "job.started", "job_id": "job-1"})]
)
def test_a_job_id_of_the_agents_own_is_the_one_that_is_followed(team, answer):
    team.agent.scripted["job.start"].append(answer)
    team.agent.jobs["job-1"] = "in_progress"
    run = start_now(team)
    team.world.wait(3)
    assert run_of(team, run)["job_id"] == team.agent.calls("job.sync")[0]["job_id"] == "job-1"
    send_job_event(team, "job-1")
    assert ending(team, run) == ("completed", "agent_event")


def test_an_event_under_the_agents_own_job_id_counts_even_before_the_reply_names_it(team):
    team.agent.scripted["job.start"].append(captured_reply("job.start.ok"))
    team.agent.delays["job.start"] = 1
    run = start_now(team)
    send_job_event(team, "job-1", "failed")
    team.world.wait(1)
    assert ending(team, run) == ("failed", "agent_event")


def test_such_an_event_counts_though_the_clock_that_heard_it_is_behind_the_one_that_called(team):
    team.agent.scripted["job.start"].append(captured_reply("job.start.ok"))
    team.agent.delays["job.start"] = 1
    run = start_now(team)
    team.world.clock.set(team.world.clock() - timedelta(seconds=3))
    send_job_event(team, "job-1", "failed")
    team.world.wait(1)
    assert ending(team, run) == ("failed", "agent_event")


def test_a_job_effects_status_ends_the_run_and_a_steps_does_not(team):
    team.agent.scripted["job.start"].extend(
        effects_reply({"type": type, "job_id": "j", "status": "completed"})
        for type in ("job.started", "step.done")
    )
    assert [run_of(team, start_now(team))["status"] for _ in range(2)] == ["completed", "running"]


def test_a_renamed_sync_action_is_the_one_that_is_called(team):
    registration = wire.registration(team.agent.url, actions=["job.start", "job.sync", "job.poll"])
    registration["details"]["agents"][0]["supervaizer_v2"]["job_policy"]["sync"]["action"] = "job.poll"
    team.agent_key.post(team.sdk_events, registration)
    start_now(team)
    team.world.wait(3)
    assert [request["action"] for request in team.agent.requests] == ["job.start", "job.poll"]


def test_events_that_end_no_job_of_ours_are_acknowledged_and_change_nothing(team):
    run = start_now(team)
    case = wire.captured("agent.case.start")
    case["source"]["job"] = run
    for event in (case, {**case, "event_type": "agent.ping"}, wire.job_event("nobody-knows-it")):
        assert team.agent_key.post(team.sdk_events, event) == {}
    assert run_of(team, run)["status"] == "running"


def test_a_manager_cancels_a_run_and_the_agent_is_sent_one_stop(team):
    run = start_now(team)
    for _ in range(2):
        assert team.manager.post(f"runs/{run}/cancel")["status"] == "cancelled"
    team.world.wait(5)
    assert [call["job_id"] for call in team.agent.calls("job.stop")] == [run]


def test_a_run_cancelled_before_it_was_sent_is_never_sent(team):
    team.agent.online = False
    team.manager.post(f"runs/{start_now(team)}/cancel")
    team.agent.online = True
    team.world.wait(5)
    assert team.agent.requests == []


def test_a_job_whose_start_reply_comes_after_the_cancel_is_stopped_again(team):
    team.agent.delays["job.start"] = 4
    team.agent.obeys_stop = False
    run = start_now(team)
    team.manager.post(f"runs/{run}/cancel")
    team.agent.obeys_stop = True
    team.world.wait(6)
    assert (team.agent.jobs[run], run_of(team, run)["status"]) == ("cancelled", "cancelled")


def test_a_slow_answer_to_the_first_stop_does_not_stand_in_for_the_second(team):
    team.agent.delays |= {"job.start": 2, "job.stop": 4}
    team.agent.scripted["job.stop"].append(captured_reply("error.rpc-32603"))  # It has no such job yet.
    run = start_now(team)
    team.manager.post(f"runs/{run}/cancel")
    team.world.wait(10)
    assert (team.agent.jobs[run], len(team.agent.calls("job.stop"))) == ("cancelled", 2)


def test_a_run_that_has_ended_cannot_be_cancelled(quick):
    assert quick.manager.refused(f"runs/{start_now(quick)}/cancel")["code"] == "run_finished"
