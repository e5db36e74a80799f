"""A node whose database goes away, or refuses to write."""

import asyncio
import resource
import signal
import socket
import threading
from contextlib import closing

from tests.support.deployment import PATIENCE, Deployment, Workspace
from tests.support.node import Node
from tests.support.postgres_proxy import Trap
from tests.support.processes import LOOPBACK, wait_until
from tests.support.servers import PostgresServer
from tests.support.world import every
from timekept.adapters.store import postgres as postgres_store
from timekept.application.errors import Unavailable
from timekept.application.ports.database import THREADS


def test_a_node_outlasts_a_crash_of_postgresql_and_stops_cleanly_during_the_next(agent):
    with PostgresServer() as postgres, Deployment(postgres.create_database()) as deployment:
        (node,) = deployment.start({"drain_seconds": 1})
        workspace = Workspace(node, agent)
        agent.answering.clear()
        workspace.schedule_once()
        wait_until(lambda: workspace.keys_sent, PATIENCE, "the call")

        postgres.kill()
        agent.answering.set()
        refused = workspace.send("runs", workspace.job())
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
        assert node.admin.get("/healthz").is_success
        wait_until(lambda: "loop will retry" in node.output, PATIENCE, "a loop to give up on a step")
        postgres.start()

        workspace.ended_runs()
        workspace.schedule_once()
        assert [run["id"] for run in workspace.ended_runs(2)] == workspace.keys_sent[::-1]
        wait_until(lambda: "loop recovered" in node.output, PATIENCE, "a loop to recover")

        postgres.kill()
        assert node.process.stop(timeout=PATIENCE) == 0, node.output[-3000:]


def test_a_second_ctrl_c_ends_a_node_whose_database_hangs(deployment, agent):
    (node,) = deployment.start({"drain_seconds": 0})
    workspace = Workspace(node, agent)
    hanging, released = threading.Event(), threading.Event()
    deployment.callback(released.set)
    deployment.set_trap(Trap("write", b'"run.started"', lambda proxy: hanging.set() or released.wait()))
    agent.answering.clear()
    workspace.post("runs", workspace.job())
    agent.answering.set()
    assert hanging.wait(PATIENCE)

    node.process.send(signal.SIGINT)
    wait_until(lambda: "calls still open" in node.output, PATIENCE, "the drain to give up")

    assert node.process.stop(signal.SIGINT) == -signal.SIGINT


def test_reads_that_queue_during_an_outage_do_not_each_wait_for_a_connection(monkeypatch):
    monkeypatch.setattr(postgres_store, "STALLED_SECONDS", 0.05)
    monkeypatch.setattr(postgres_store, "_REFUSE_SECONDS", PATIENCE)
    with socket.socket() as closed:
        closed.bind((LOOPBACK, 0))
        with closing(
            postgres_store.Postgres(f"postgresql://{LOOPBACK}:{closed.getsockname()[1]}")
        ) as database:

            async def read_often():
                reads = [database.read(lambda sql: sql.all("SELECT 1")) for _ in range(10 * THREADS)]
                return await asyncio.gather(*reads, return_exceptions=True)

            assert {type(each) for each in asyncio.run(read_often())} == {Unavailable}
            assert database.datastore.pool.get_stats()["requests_num"] <= THREADS


def test_a_node_on_sqlite_goes_on_after_its_disk_was_full(agent):
    with Node() as node:
        workspace = Workspace(node, agent)
        schedule = workspace.schedule(every(1))["id"]
        limits = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)

        # No file of this process takes a write, its log included.
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        assert workspace.send("runs", workspace.job()).status_code == 503

        def clock_has_failed():
            return node.admin.get("/v1/status").json()["oldest_due_seconds"] > 0.5

        wait_until(clock_has_failed, PATIENCE, "a firing to be refused")
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, limits)

        calls = len(workspace.keys_sent)
        wait_until(lambda: len(workspace.keys_sent) > calls, PATIENCE, "the next job")
        workspace.post(f"schedules/{schedule}/cancel")
        runs = workspace.ended_runs()
        assert sorted(workspace.keys_sent) == sorted(run["id"] for run in runs)
        assert {run["started_by"] for run in runs} == {"schedule"}


def test_a_call_left_open_by_a_dead_node_is_repeated_under_the_same_key_within_30_seconds(
    make_world, postgres_url
):
    world = make_world(database=postgres_url)
    team = world.team()
    team.agent.delays["job.start"] = 3600
    team.manager.post("runs", {"agent": "reporter", "input": {}})
    world.wait(40)
    assert len(team.agent.calls()) == 1

    world.crash()
    world.start()
    world.wait(30)

    assert [call["idempotency_key"] for call in team.agent.calls()] == [team.runs()[0]["id"]] * 2
