"""A connection to NATS that breaks with something unsent."""

import asyncio
from contextlib import suppress

import nats.errors
import pytest
import uvloop

from tests.support.servers import NatsServer
from timekept.adapters.nats.jetstream import JetStream
from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway


def test_it_is_an_outage_like_any_other():
    async def break_it(server):
        bus = JetStream(Settings(nats=server.url))
        await bus.stream()
        server.kill()
        while bus._client.is_connected:  # noqa: ASYNC110
            await asyncio.sleep(0)
        for _ in range(10):  # Turns in which the client closes its socket.
            await asyncio.sleep(0)
        with suppress(nats.errors.ConnectionClosedError):
            await bus._client.publish("unsent", b"")
        with pytest.raises(BrokerAway):
            await bus.stream()
        await bus.close()

    with NatsServer() as server:
        uvloop.run(break_it(server))  # As in a node: only uvloop refuses a write to a closed socket.
