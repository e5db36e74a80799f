"""Each role on a node of its own, with NATS between them."""

import pytest

from tests.support.deployment import PATIENCE, Deployment, Workspace, metric
from tests.support.processes import wait_until
from tests.support.servers import NatsServer

CALLS = "timekept_start_calls_total"


@pytest.fixture(scope="module")
def nats():
    with NatsServer() as server:
        yield server


@pytest.fixture(scope="module")
def nodes(postgres, nats):
    url = postgres.create_database()
    with Deployment(url, nats=nats.url) as deployment:
        roles = ["api,relay", "clock", "dispatcher", "dispatcher"]
        yield deployment.start(*({"roles": each} for each in roles))
    postgres.drop_database(url)


@pytest.fixture
def workspace(nodes, nats, agent):
    wait_until(lambda: waiting_pulls(nats) >= 2, PATIENCE, "both dispatchers to pull")
    return Workspace(nodes[0], agent, schedule_limit=50)


def waiting_pulls(nats):
    accounts = nats.monitor("/jsz?consumers=true").get("account_details", [])
    streams = [stream for account in accounts for stream in account.get("stream_detail", [])]
    return sum(each["num_waiting"] for stream in streams for each in stream.get("consumer_detail", []))


def test_a_firing_passes_from_the_clock_through_the_relay_to_a_dispatcher(nodes, workspace):
    api, clock, *dispatchers = nodes
    workspace.schedule_once()

    (run,) = workspace.ended_runs()

    assert (run["status"], run["via"], workspace.keys_sent) == ("completed", "consumer", [run["id"]])
    fired = [metric(node, "timekept_occurrences_total") > 0 for node in nodes]
    assert fired == [False, True, False, False]
    assert metric(api, CALLS) == metric(clock, CALLS) == 0 < sum(metric(node, CALLS) for node in dispatchers)


def test_a_node_without_the_api_role_serves_only_health_keys_and_metrics(nodes):
    for path in ("/healthz", "/readyz", "/.well-known/jwks.json", "/metrics"):
        assert nodes[1].admin.get(path).status_code == 200
    for path in ("/v1/workspaces", "/"):
        assert nodes[1].admin.get(path).status_code == 404


def test_dispatchers_share_the_work_and_call_once_for_each_run(nodes, workspace):
    before = [metric(node, CALLS) for node in nodes[2:]]
    for _ in range(4):
        workspace.schedule({"kind": "interval", "seconds": 1})

    def shares():
        return [metric(node, CALLS) - calls for node, calls in zip(nodes[2:], before, strict=True)]

    wait_until(lambda: min(shares()) >= 2, PATIENCE, "both dispatchers to call")
    for schedule in workspace.items("schedules"):
        workspace.post(f"schedules/{schedule['id']}/cancel")

    runs = workspace.ended_runs(4)
    assert sorted(workspace.keys_sent) == sorted(run["id"] for run in runs)
    assert sum(shares()) == len(runs)


def test_jobs_start_while_nats_is_down_and_its_feed_returns_without_a_restart(nodes, nats, workspace):
    nats.kill()
    try:
        workspace.schedule_once()
        (during,) = workspace.ended_runs()
        assert metric(nodes[0], "timekept_lag_events", reader="relay") > 0
    finally:
        nats.start()
    wait_until(lambda: metric(nodes[0], "timekept_lag_events", reader="relay") == 0, PATIENCE, "the relay")
    wait_until(lambda: waiting_pulls(nats), PATIENCE, "a dispatcher to pull")

    workspace.schedule_once()

    after, _ = workspace.ended_runs(2)
    assert (during["via"], after["via"]) == ("sweep", "consumer")
    assert workspace.keys_sent == [during["id"], after["id"]]
