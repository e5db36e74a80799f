"""Two Timekepts in two schemas of one database."""

import asyncio
import zlib
from contextlib import ExitStack, suppress

import psycopg
import pytest

from tests.support.deployment import PATIENCE
from tests.support.world import every
from timekept.adapters.store import postgres as postgres_store
from timekept.adapters.store.opening import open_postgres
from timekept.application.errors import Unavailable


@pytest.fixture
def urls(postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE SCHEMA one; CREATE SCHEMA two")
    return [f"{postgres_url}?options=-csearch_path%3D{name}" for name in ("one", "two")]


@pytest.fixture
def connect():
    with ExitStack() as opened:
        yield lambda url: open_postgres(url, opened)


def hold_the_log(sql):
    sql.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    sql.lock("log")


def give_up_on_the_log(database):
    with pytest.raises(Unavailable, match="lock timeout"), database.writing() as sql:
        sql.execute("SET LOCAL lock_timeout = 1")
        sql.lock("log")


def test_one_fires_while_the_other_is_in_a_long_commit(urls, make_world, connect):
    worlds = [make_world(database=url) for url in urls]
    teams = [world.team() for world in worlds]

    with connect(urls[1]).writing() as sql:
        hold_the_log(sql)
        teams[0].schedule(every(2))
        worlds[0].wait(3)

    assert [len(team.runs()) for team in teams] == [1, 0]


def test_a_node_ends_only_the_frozen_sessions_of_its_own_store(urls, connect, monkeypatch):
    node, frozen, other = map(connect, (urls[0], f"{urls[0]}&application_name=another-node", urls[1]))
    monkeypatch.setattr(postgres_store, "STALLED_SECONDS", 0)
    with other.writing() as neighbour:
        hold_the_log(neighbour)
        with pytest.raises(Unavailable, match="terminating|closed|lost"), frozen.writing() as sql:
            hold_the_log(sql)
            give_up_on_the_log(node)
            sql.execute("SELECT pg_sleep(?)", (PATIENCE,))

        assert neighbour.all("SELECT 1") == [(1,)]


def test_a_node_still_waits_for_one_of_the_release_that_locked_the_whole_database(urls, connect):
    with psycopg.connect(urls[0]) as older:
        older.execute("SELECT pg_advisory_xact_lock(%s::bigint)", (zlib.crc32(b"timekept/log"),))
        give_up_on_the_log(connect(urls[0]))


def test_a_node_hears_only_the_nodes_of_its_own_store(urls, connect):
    listener, peer, neighbour = map(connect, (urls[0], *urls))
    heard = []

    async def listen():
        listening = asyncio.create_task(listener.listen(lambda: heard.append(True)))
        query = "SELECT 1 FROM pg_stat_activity WHERE query ~ '^LISTEN' AND state = 'idle'"
        async with asyncio.timeout(PATIENCE):
            while not await peer.read(lambda sql: sql.all(query)):
                pass
            for database in (neighbour, neighbour, peer):
                await database.write(lambda _, own=database: own.announce())
            while not heard:
                await peer.read(lambda sql: sql.all("SELECT 1"))
        listening.cancel()
        with suppress(asyncio.CancelledError):
            await listening

    asyncio.run(listen())
    assert heard == [True]
