"""The fault tests are only as good as the faults, so these check that each one really happens."""

import asyncio
import os
import signal
import sys
from pathlib import Path

import nats
import psycopg
import pytest

from tests.support.processes import is_listening
from tests.support.servers import NatsCluster, NatsServer, PostgresServer, Process, wait_until


def publish(url):
    """Returns how many messages the stream then holds."""

    async def once():
        async with await nats.connect(url) as client:
            await client.jetstream().add_stream(name="S", subjects=["s"])
            return (await client.jetstream().publish("s", b"")).seq

    return asyncio.run(once())


def test_nats_keeps_its_streams_until_it_is_wiped():
    with NatsServer() as server:
        assert publish(server.url) == 1
        assert publish(server.restart().url) == 2
        server.wipe()
        assert publish(server.start().url) == 1


def test_a_cluster_elects_another_leader_when_one_is_killed():
    with NatsCluster() as cluster:
        first = cluster.leader()
        first.kill()
        assert wait_until(cluster.leader, 60, "a new leader") is not first


def test_a_server_that_cannot_start_shows_its_output():
    with pytest.raises(AssertionError, match='unknown field "nonsense"'), NatsServer("nonsense: 1"):
        pass


def test_postgres_recovers_committed_rows_after_an_immediate_stop():
    with PostgresServer(fsync=True) as server:
        url = server.create_database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 7")
        server.kill()
        server.start()
        with psycopg.connect(url) as connection:
            assert connection.execute("TABLE kept").fetchall() == [(7,)]
        assert "automatic recovery" in server.output
        assert server.execute("SHOW fsync") == [("on",)]


def test_a_server_ends_when_the_process_that_started_it_is_killed(tmp_path):
    script = (
        "import signal; from tests.support.servers import NatsServer;"
        "server = NatsServer().start(); print(server.port, flush=True); signal.pause()"
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    parent = Process(
        [sys.executable, "-c", script], tmp_path / "log", cwd=Path(__file__).parents[2], env=environment
    )
    port = int(parent.wait_for(lambda: parent.output.strip()))
    assert is_listening(port)
    parent.stop(signal.SIGKILL)
    wait_until(lambda: not is_listening(port), what="the orphan's end")
