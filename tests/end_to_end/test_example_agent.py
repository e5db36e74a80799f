"""examples/agent.py does what docs/agents.md says of it."""

import subprocess

import pytest

from tests.end_to_end.workspace import EXAMPLE, SDK_PYTHON, ExampleAgent, Workspace
from tests.support.node import Node
from tests.support.processes import free_port


@pytest.fixture(scope="module")
def workspace():
    with Node() as node:
        workspace = Workspace(node)
        with ExampleAgent(workspace):
            yield workspace


def test_its_verdicts_reach_the_report_as_cases_of_a_sync(workspace):
    suite = {"name": "faq", "version": "1"}
    workspace.post("suites", {**suite, "scenarios": ["opening-hours", "warranty"]})
    workspace.ok("PUT", "agents/reporter/policy", {"version": "1"})

    run = workspace.first_run(workspace.schedule(suite=suite))

    assert workspace.ended(run)["status"] == "completed"
    verdicts = workspace.get(f"runs/{run}/report")["verdicts"]
    assert {each["scenario"]: each["verdict"] for each in verdicts} == {
        "opening-hours": "pass",
        "warranty": "fail",
    }


def test_work_that_raises_fails_the_run(workspace):
    run = workspace.first_run(workspace.schedule(input={"seconds": "not a number"}))

    assert workspace.ended(run)["status"] == "failed"


def test_it_confirms_a_stop_at_the_timeout(workspace):
    run = workspace.first_run(workspace.schedule(input={"seconds": 600}, timeout_seconds=3))

    assert workspace.ended(run)["status"] == "timed_out"
    events = workspace.get(f"runs/{run}/events")["items"]
    assert [event["data"]["confirmed"] for event in events if event["type"] == "timekept.run.finished"] == [
        True
    ]


def test_it_says_why_its_registration_was_refused(workspace, tmp_path):
    with_another_key = workspace.agent_environment("--agent-url", f"http://127.0.0.1:{free_port()}")
    ended = subprocess.run(
        [SDK_PYTHON, "-I", EXAMPLE],
        env=with_another_key,
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert ended.returncode == 1
    assert "slug_taken" in ended.stderr.splitlines()[-1]
