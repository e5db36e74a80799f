"""Everything that the fault run breaks: three nodes, PostgreSQL and a NATS cluster, and the agent they call."""

import asyncio
import json
from contextlib import ExitStack

import nats
import psycopg
from psycopg.sql import SQL, Identifier

from tests.support.counting_agent import CountingAgent
from tests.support.deployment import Deployment
from tests.support.servers import NatsCluster, PostgresServer

STREAM, CONSUMER = "TIMEKEPT", "timekept-dispatcher"
# The error that PostgreSQL raises when its disk is full, without filling one.
_DISK = """
    CREATE SCHEMA faults;
    CREATE TABLE faults.disk AS SELECT false AS is_full;
    CREATE FUNCTION faults.refuse_if_full() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        IF (SELECT is_full FROM faults.disk) THEN
            RAISE disk_full USING MESSAGE = 'could not extend file: No space left on device';
        END IF;
        RETURN NULL;
    END $$
"""
_TRIGGER = SQL(
    "CREATE TRIGGER disk BEFORE INSERT OR UPDATE OR DELETE ON {} EXECUTE FUNCTION faults.refuse_if_full()"
)


class Rig(ExitStack):
    def start(self):
        self.agent = self.enter_context(CountingAgent())
        self.postgres = self.enter_context(PostgresServer(fsync=True))
        self.nats = self.enter_context(NatsCluster())
        self.deployment = self.enter_context(Deployment(self.postgres.create_database(), nats=self.nats.url))
        self.nodes = self.deployment.start({}, {}, {})
        with self._database() as database:
            database.execute(_DISK)
            tables = database.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
            ).fetchall()
            for (table,) in tables:
                database.execute(_TRIGGER.format(Identifier(table)))
        return self

    def set_disk(self, *, full):
        with self._database() as database:
            database.execute("UPDATE faults.disk SET is_full = %s", (full,))

    def with_jetstream(self, work):
        """The result of `await work(jetstream)`, or None if the cluster cannot do that now."""

        async def ignore(error):
            pass

        async def connected():
            client = await nats.connect(self.nats.urls, error_cb=ignore, max_reconnect_attempts=2)
            try:
                return await work(client.jetstream(timeout=2))
            finally:
                await client.close()

        try:
            return asyncio.run(connected())
        except (nats.errors.Error, OSError):
            return None

    def published(self):
        """The ids of the events in the stream, or None."""

        async def read(jetstream):
            left = (await jetstream.stream_info(STREAM)).state.messages
            reader = await jetstream.pull_subscribe("timekept.events.>", stream=STREAM)
            ids = []
            while len(ids) < left:
                for message in await reader.fetch(min(500, left - len(ids))):
                    ids.append(json.loads(message.data)["id"])
                    await message.ack()
            return ids

        return self.with_jetstream(read)

    def _database(self):
        return psycopg.connect(self.deployment.database_url, autocommit=True)
