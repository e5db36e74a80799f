"""An agent on the unmodified Supervaizer SDK, against `timekept serve`, with NATS and without."""

import json

import pytest

from tests.end_to_end.workspace import PATIENCE, Workspace, start_calls
from tests.support.processes import wait_until
from tests.support.sdk import SdkAgent

AWKWARD_INPUT = {
    "topic": 'Ventes d’été "Q3" <b>\n😀',
    "nested": {"list": [1, 2.5, None, True, {"": []}], "_type_": "x", "_data_": "y"},
    "large": 2**70,
    "schedule_id": "the person's own",
}


@pytest.fixture(scope="module")
def workspace(node):
    return Workspace(node)


@pytest.fixture(scope="module")
def agent(workspace):
    with SdkAgent(workspace.agent_environment()) as agent:
        yield agent


def calls_for(agent, run, action="job.start"):
    return [call for call in agent.calls(action) if call["job_id"] == run]


def api_key_sent(agent, run):
    """With the last call about the run."""
    return [each["headers"]["x-api-key"] for each in agent.requests() if run in each["body"]][-1]


def test_a_firing_starts_one_job_with_the_input_untouched_and_is_followed_to_its_end(
    node, feed, workspace, agent
):
    assert workspace.get("agents/reporter")["scheduled_start"] is True
    before = start_calls(node)

    schedule = workspace.schedule(input=AWKWARD_INPUT)
    run = workspace.first_run(schedule)
    assert workspace.started(run)["status"] == "running"
    agent.finish(run)
    ended = workspace.ended(run)

    assert (ended["status"], ended["reason"], ended["started_by"]) == ("completed", "sync", "schedule")
    assert ended["via"] == feed
    assert start_calls(node) == {**before, feed: before[feed] + 1}
    [call] = calls_for(agent, run)
    assert json.dumps(call["input"]) == json.dumps(AWKWARD_INPUT)
    assert call["idempotency_key"]
    assert schedule not in json.dumps(call)


def test_a_job_that_fails_on_the_agent_fails_its_run(workspace, agent):
    run = workspace.first_run(workspace.schedule(on_failure="pause", max_runs=None))
    agent.finish(run, "failed")

    ended = workspace.ended(run)

    assert ended["status"] == "failed"
    assert workspace.get(f"schedules/{ended['schedule_id']}")["pause_reason"] == "too_many_failures"


def test_cancelling_a_run_stops_its_job(workspace, agent):
    run = workspace.post("runs", {"agent": "reporter"})["id"]
    workspace.started(run)

    assert workspace.post(f"runs/{run}/cancel")["status"] == "cancelled"

    def stops():
        events = workspace.get(f"runs/{run}/events")["items"]
        return [event["data"] for event in events if event["type"] == "timekept.run.stop_sent"]

    assert [stop["answered"] for stop in wait_until(stops, PATIENCE)] == [True]
    assert len(calls_for(agent, run, "job.stop")) == 1
    last = workspace.get(f"runs/{run}/events")["items"][-1]
    assert (last["type"], last["data"]["confirmed"]) == ("timekept.run.end_checked", True)


def test_a_job_past_its_timeout_is_stopped(workspace, agent):
    run = workspace.first_run(workspace.schedule(timeout_seconds=2))

    assert workspace.ended(run)["status"] == "timed_out"
    assert len(calls_for(agent, run, "job.stop")) == 1


def test_the_sdk_accepts_a_suite_run_and_the_agents_key_reports_on_it(workspace, agent):
    suite = {"name": "support", "version": "3"}
    workspace.post("suites", {**suite, "scenarios": ["refund", "greeting"]})
    workspace.ok("PUT", "agents/reporter/policy", {"version": "p7"})

    run = workspace.first_run(workspace.schedule(suite=suite, mission_id="nightly"))
    started = workspace.started(run)

    assert (started["status"], started["problem"]) == ("running", None)
    metadata = {
        "suite": "support",
        "suite_version": "3",
        "scenarios": ["refund", "greeting"],
        "policy_version": "p7",
        "model_key": "platform",
    }
    assert [call["mission"] for call in calls_for(agent, run)] == [{"id": "nightly", "metadata": metadata}]

    as_agent = {"Authorization": f"Bearer {agent.environment['SUPERVAIZE_API_KEY']}"}
    results = {"verdicts": [{"scenario": "refund", "verdict": "pass"}], "status": "completed"}
    workspace.post(f"runs/{run}/results", results, headers=as_agent)
    assert workspace.get(f"runs/{run}/report")["missing"] == ["greeting"]


def test_the_sdks_events_end_the_runs_of_an_agent_that_cannot_be_asked(node):
    workspace = Workspace(node)
    with SdkAgent(workspace.agent_environment(), actions=("job.start",), send_events=True) as agent:
        endings = {status: status for status in ("completed", "failed", "cancelled")} | {
            "stopped": "cancelled"
        }
        schedules = {status: workspace.schedule() for status in endings}
        for status, schedule in schedules.items():
            run = workspace.first_run(schedule)
            workspace.started(run)
            agent.finish(run, status)
            ended = workspace.ended(run)
            assert (ended["status"], ended["reason"]) == (endings[status], "agent_event")

        waiting = workspace.first_run(workspace.schedule())
        workspace.started(waiting)
        agent.finish(waiting, "awaiting")
        wait_until(lambda: f"Announced {waiting}" in agent.output, PATIENCE, "the event")
        assert workspace.get(f"runs/{waiting}")["status"] == "running"


def test_a_run_that_fired_while_the_agent_was_down_starts_with_its_new_api_key(node):
    workspace = Workspace(node)
    without_a_fixed_key = workspace.agent_environment() | {"SUPERVAIZER_API_KEY": ""}
    with SdkAgent(without_a_fixed_key, job_seconds=0, send_events=True) as agent:
        # This job's event comes while its start call is still open.
        earlier = workspace.first_run(workspace.schedule())
        assert workspace.ended(earlier)["status"] == "completed"
        agent.stop()
        schedule = workspace.schedule(max_runs=None)
        run = workspace.first_run(schedule)
        workspace.run_once(run, lambda run: run["problem"] == "unreachable")

        agent.start()

        assert workspace.ended(run)["status"] == "completed"
        assert api_key_sent(agent, run) != api_key_sent(agent, earlier)
        assert workspace.get(f"schedules/{schedule}")["status"] == "active"
        workspace.post(f"schedules/{schedule}/cancel")


def test_withdrawing_the_capability_pauses_schedules_until_it_is_back_and_a_manager_resumes(node):
    workspace = Workspace(node)
    with SdkAgent(workspace.agent_environment(), job_seconds=0) as agent:
        schedule = workspace.schedule(max_runs=None)
        path = f"schedules/{schedule}"
        assert workspace.ended(workspace.first_run(schedule))["status"] == "completed"

        agent.restart(scheduled_start=False)
        calls = len(agent.calls())

        assert workspace.get("agents/reporter")["scheduled_start"] is False
        paused = workspace.get(path)
        assert (paused["status"], paused["pause_reason"]) == ("paused", "capability_withdrawn")
        assert workspace.request("POST", f"{path}/resume").status_code == 409
        # A run that fired during the restart is settled without a call.
        workspace.ended(paused["last_run_id"])

        agent.restart(scheduled_start=True)

        assert workspace.get(path)["status"] == "paused"
        assert len(agent.calls()) == calls
        workspace.post(f"{path}/resume")
        wait_until(lambda: len(agent.calls()) > calls, PATIENCE, "a job after the resume")
        workspace.post(f"{path}/cancel")


def test_an_agent_that_leaves_scheduled_start_out_cannot_be_scheduled(node):
    workspace = Workspace(node)
    with SdkAgent(workspace.agent_environment(), scheduled_start=None):
        refusal = workspace.request(
            "POST", "schedules", {"agent": "reporter", "calendar": {"kind": "daily", "hour": 6}}
        )

    assert workspace.get("agents/reporter")["scheduled_start"] is False
    assert refusal.status_code == 409
    assert "scheduled_start=True" in refusal.json()["detail"]
