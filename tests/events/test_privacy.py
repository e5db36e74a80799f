import json
import logging
from itertools import product

import pytest
import structlog

from tests.api.furniture import operations, required_query
from tests.events import story
from tests.events.live import Space
from tests.support import wire
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import wait_until
from tests.support.world import ADMIN_KEY, SECRET_KEY


@pytest.fixture
def log_lines():
    """Every entry at every level, with tracebacks rendered as the service renders them."""
    with structlog.testing.capture_logs(processors=[structlog.processors.format_exc_info]) as entries:
        yield entries


def all_that_a_viewer_reads(world, team):
    ids = {
        "runs": [run["id"] for run in team.runs()],
        "schedules": [schedule["id"] for schedule in team.manager.items("schedules")],
    }
    texts = {}
    for method, path, operation in operations(world):
        for id in ids.get(path.partition("/{id}")[0].rpartition("/")[2], ["none"]) if method == "get" else ():
            url = path.format(
                workspace="acme", slug="reporter", id=id, event_id="acme/agent/reporter/2", name="x"
            )
            response = team.viewer.request("GET", url, params=required_query(operation))
            if response.is_success:
                texts[url] = response.text
    return texts


def test_no_input_free_text_or_secret_reaches_events_exports_logs_metrics_or_a_viewer(
    log_lines, caplog, make_world, tmp_path
):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "httpx")
    world = make_world(data=tmp_path, log_level="debug")
    team = story.tell(world)
    team.manager.refused("runs", {"agent": "reporter", "input": ["hush-mistake"]}, status=422)
    public = {
        **all_that_a_viewer_reads(world, team),
        "events": json.dumps(team.events()),
        "export": team.admin.request("GET", "audit/export").raise_for_status().text,
        "metrics": team.admin.request("GET", "/metrics").raise_for_status().text,
        "log": repr(log_lines) + caplog.text,
    }
    assert sum(path.endswith("/report") for path in public) == 2
    assert team.runs()[-1]["id"] in public["log"] and "webhook failed" in public["log"]

    keys = (team.manager.key, team.viewer.key, team.agent_key.key, ADMIN_KEY, SECRET_KEY, team.webhook_secret)
    token = team.agent.calls()[0]["headers"]["X-Supervaize-Workspace-Authorization"].split()[-1]
    for (place, text), secret in product(public.items(), (story.PRIVATE, "ciphertext", token, *keys)):
        assert secret not in text, place

    paths = [f"runs/{run['id']}{part}" for run in team.runs() for part in ("", "/report")]
    for_managers = "".join(team.manager.request("GET", path).text for path in paths)
    for private in ("value", "detail", "declined", "failure", "job-id"):
        assert f"hush-{private}" in for_managers
    assert "hush-not-the-protocol" not in for_managers and "hush-page" not in for_managers


def test_a_real_nodes_debug_log_names_what_failed_and_holds_nothing_private():
    def echo(request):
        return 404, {"X-Echo": "hush-header"}, [request.body]

    with Node(log_level="debug") as node, MockEndpoint(echo) as agent:
        space = Space(node, "acme", agent.url)
        space.register(api_key="hush-agent-key")
        space.post("webhooks", {"url": f"{agent.url}/hush-token"})
        run = space.post("runs", {"agent": "reporter", "input": story.INPUT})["id"]
        refused = wire.registration(agent.url, api_key="hush\nkey")
        node.admin.post("/w/acme/api/v1/ctrl-events/", json=refused)
        node.admin.post(f"{space.path}/runs", content=b'{"input": "hush-cut-off')
        node.admin.get("/v1/me", headers={"Authorization": "Bearer hush-wrong-key"})
        wait_until(lambda: "webhook failed" in node.output)
        node.stop()
        assert run in node.output and "registration refused" in node.output
        assert story.PRIVATE not in node.output and ADMIN_KEY not in node.output
