"""Two equal nodes on one database. The tests share them, and each leaves both running."""

import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.deployment import PATIENCE, Deployment, Workspace, log_lines, metric, ok
from tests.support.postgres_proxy import Trap
from tests.support.processes import wait_until
from tests.support.world import DAILY


@pytest.fixture(scope="module")
def started(postgres):
    url = postgres.create_database()
    with Deployment(url, starts_per_agent=5) as deployment:
        deployment.start({}, {})
        yield deployment
    postgres.drop_database(url)


@pytest.fixture
def peers(started):
    yield started
    for node in started.nodes:
        node.thaw() if node.running else node.start()


def other_than(node, peers):
    return next(each for each in peers.nodes if each is not node)


def assert_one_decision_and_one_call(workspace, *, may_repeat=False):
    (run,) = workspace.ended_runs()
    assert run["status"] == "completed"
    assert [(each["outcome"], each["run_id"]) for each in workspace.items("occurrences")] == [
        ("fired", run["id"])
    ]
    assert workspace.keys_sent in ([run["id"]], [run["id"]] * (1 + may_repeat))


def struck_while_firing(peers, workspace, moment, signal_number):
    """The node that got the signal. It waits for the schedule's creation, whose answer that node may still owe."""
    created = threading.Event()

    def strike(proxy):
        created.wait(PATIENCE)
        peers.behind(proxy).process.send(signal_number)

    trap = peers.set_trap(Trap(moment, action=strike))
    workspace.schedule_once()
    created.set()
    return peers.caught_by(trap)


def recovers(node):
    """Whether every loop of the node has just completed a step."""
    response = node.admin.get("/v1/status")
    return response.is_success and all(
        loop["problem"] is None and loop["silent_seconds"] < 1.5 for loop in response.json()["loops"]
    )


def test_nodes_that_start_together_on_an_empty_database_set_it_up_once(peers):
    for path in ("/.well-known/jwks.json", "/.well-known/audit-keys.json"):
        first, second = (ok(node.admin.get(path))["keys"] for node in peers.nodes)
        assert len(first) == 1
        assert first == second
    events = ok(peers.nodes[1].admin.get("/v1/workspaces/default/events"))["items"]
    assert [event["type"] for event in events] == ["timekept.workspace.created"]


def test_a_caller_reads_its_write_through_another_node(peers, agent):
    workspace = Workspace(peers.nodes[0], agent)
    schedule = workspace.schedule(DAILY)["id"]
    for command, status in [("pause", "paused"), ("resume", "active"), ("cancel", "cancelled")]:
        workspace.post(f"schedules/{schedule}/{command}", via=peers.nodes[1])
        assert [each["status"] for each in workspace.items("schedules")] == [status]


def at_once(peers, count, request):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(request, peers.nodes * (count // 2)))


def outcomes(responses):
    return Counter(each.json().get("code", each.status_code) for each in responses)


def test_the_schedule_limit_holds_under_concurrent_requests_to_both_nodes(peers, agent):
    workspace = Workspace(peers.nodes[0], agent)
    body = {**workspace.job(), "calendar": DAILY}

    responses = at_once(peers, 20, lambda node: workspace.send("schedules", body, node))

    assert Counter(each.status_code for each in responses) == {201: 5, 409: 15}
    assert len(workspace.items("schedules")) == 5


def test_the_last_run_goes_to_one_of_many_concurrent_requests_to_both_nodes(peers, agent):
    workspace = Workspace(peers.nodes[0], agent, metered=True)
    for _ in range(2):
        workspace.post("runs", workspace.job())

    responses = at_once(peers, 20, lambda node: workspace.send("runs", workspace.job(), node))

    assert outcomes(responses) == {201: 1, "no_runs_left": 19}
    assert len(workspace.ended_runs(3)) == len(workspace.keys_sent) == 3


def test_a_request_sent_to_both_nodes_under_one_idempotency_key_is_carried_out_once(peers, agent):
    workspace = Workspace(peers.nodes[0], agent)
    headers = {"Idempotency-Key": workspace.id}

    responses = at_once(
        peers, 10, lambda node: workspace.send("runs", workspace.job(), node, headers=headers)
    )

    assert {ok(each)["id"] for each in responses} == {run["id"] for run in workspace.ended_runs()}
    assert len(workspace.keys_sent) == 1


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
def test_a_connection_cut_during_the_commit_of_a_firing_gives_one_job(peers, agent, moment):
    workspace = Workspace(peers.nodes[0], agent)
    trap = peers.set_trap(Trap(moment))
    workspace.schedule_once()

    node = peers.caught_by(trap)

    assert_one_decision_and_one_call(workspace)
    wait_until(lambda: recovers(node), PATIENCE, "the node to recover")


@pytest.mark.parametrize("moment", ["before_commit", "after_commit"])
def test_a_connection_cut_while_a_start_is_recorded_causes_no_second_call(peers, agent, moment):
    workspace = Workspace(peers.nodes[0], agent)
    trap = peers.set_trap(Trap(moment, b'"run.started"'))
    workspace.schedule_once()

    node = peers.caught_by(trap)
    wait_until(lambda: recovers(node), PATIENCE, "the node to recover")

    assert_one_decision_and_one_call(workspace)
    types = Counter(event["type"] for event in workspace.items("events"))
    assert set(types.values()) == {1}


def test_a_node_that_sleeps_across_a_due_time_wakes_to_find_it_decided(peers, agent):
    sleeper, other = peers.nodes
    workspace = Workspace(other, agent)
    due_at = datetime.fromisoformat(workspace.schedule_once(1.5)["next_due_at"]).timestamp()
    wait_until(lambda: time.time() > due_at - 0.3, what="the clocks to learn of the time")

    sleeper.freeze()
    too_late = time.time() >= due_at  # On a busy machine, so that it may have a call open.
    workspace.ended_runs()
    sleeper.thaw()
    wait_until(lambda: recovers(sleeper), PATIENCE, "the node to recover")

    assert_one_decision_and_one_call(workspace, may_repeat=too_late)


@pytest.mark.parametrize("moment", ["write", "mid_statement"])
def test_another_node_fires_while_one_is_frozen_holding_the_lock(peers, agent, moment):
    workspace = Workspace(peers.nodes[0], agent)

    frozen = struck_while_firing(peers, workspace, moment, signal.SIGSTOP)
    workspace.node = other_than(frozen, peers)
    workspace.ended_runs()
    frozen.thaw()
    wait_until(lambda: recovers(frozen), PATIENCE, "the node to recover")

    assert_one_decision_and_one_call(workspace)
    workspace.node = frozen
    assert workspace.post("runs", workspace.job())["status"] == "declared"
    workspace.ended_runs(2)


def test_another_node_fires_when_one_is_killed_holding_the_lock(peers, agent):
    workspace = Workspace(peers.nodes[0], agent)

    workspace.node = other_than(struck_while_firing(peers, workspace, "write", signal.SIGKILL), peers)

    assert_one_decision_and_one_call(workspace)


def test_sigterm_lets_an_open_call_finish_and_records_it(peers, agent):
    workspace = Workspace(peers.nodes[0], agent)
    calls_before = [metric(node, "timekept_start_calls_total") for node in peers.nodes]
    agent.answering.clear()
    workspace.schedule_once()
    wait_until(lambda: workspace.keys_sent, PATIENCE, "the call")
    (caller,) = (
        node
        for node, before in zip(peers.nodes, calls_before, strict=True)
        if metric(node, "timekept_start_calls_total") > before
    )

    caller.process.send(signal.SIGTERM)
    wait_until(lambda: caller.admin.get("/readyz").json().get("code") == "draining", PATIENCE, "the drain")
    assert caller.admin.get("/.well-known/jwks.json").is_success  # The agent may yet check the token.
    agent.answering.set()

    assert caller.process.wait(PATIENCE) == 0
    workspace.node = other_than(caller, peers)
    assert [run["status"] for run in workspace.items("runs")] == ["completed"]
    assert_one_decision_and_one_call(workspace)
    assert log_lines(caller)[-1]["event"] == "draining"
