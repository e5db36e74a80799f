"""Several processes of one SDK agent, all with the variables of one `timekept agent env`."""

import subprocess
from itertools import cycle

import httpx
import pytest

from tests.end_to_end.workspace import EXAMPLE, SDK_PYTHON, ExampleAgent, Workspace
from tests.support.node import Node
from tests.support.prompt_agent import Listener
from tests.support.sdk import SdkAgent


@pytest.fixture(scope="module")
def node():
    with Node() as node:
        yield node


class Balancer(Listener):
    """Passes each call to the next of its replicas."""

    def __init__(self):
        super().__init__(self._forward)
        self.statuses = []

    def serve(self, *replicas):
        self._replicas = cycle(replicas)

    def _forward(self, request):
        url = next(self._replicas).url + request.path
        reply = httpx.post(
            url, content=request.body, headers=request.headers.items(), timeout=60, trust_env=False
        )
        self.statuses.append(reply.status_code)
        return reply.status_code, {}, reply.content


def start_job(workspace):
    """Returns the run once its first call has been answered."""
    id = workspace.post("runs", {"agent": "reporter"})["id"]
    return workspace.run_once(id, lambda run: run["status"] != "declared" or run["problem"])


def test_a_second_start_that_finds_its_port_taken_does_not_lock_the_first_out(node, tmp_path):
    workspace = Workspace(node)
    with ExampleAgent(workspace) as agent:
        command = [SDK_PYTHON, "-I", EXAMPLE]
        second = subprocess.run(
            command, env=agent.environment, cwd=tmp_path, capture_output=True, text=True, timeout=120
        )
        assert "address already in use" in second.stderr.lower()
        types = [event["type"] for event in workspace.get("events")["items"]]
        assert types.count("timekept.agent.registered") == 2

        run = start_job(workspace)

        assert run["problem"] is None
        assert workspace.ended(run["id"])["status"] == "completed"


def test_two_replicas_behind_one_url_take_every_call_before_and_after_one_is_replaced(node):
    workspace = Workspace(node)
    with Balancer() as balancer:
        environment = workspace.agent_environment("--agent-url", balancer.url)
        with SdkAgent(environment, job_seconds=0) as first, SdkAgent(environment, job_seconds=0) as second:
            balancer.serve(first, second)
            runs = [start_job(workspace) for _ in range(2)]
            first.restart()
            runs += [start_job(workspace) for _ in range(2)]

            assert balancer.statuses == [200] * 4
            assert [run["status"] for run in runs] == ["completed"] * 4
            assert (len(first.calls()), len(second.calls())) == (2, 2)


def test_each_agent_gets_an_api_key_of_its_own(node):
    workspace = Workspace(node)
    first, second = (workspace.agent_environment()["SUPERVAIZER_API_KEY"] for _ in range(2))
    assert first != second and len(first) >= 32
