"""NATS JetStream."""

import asyncio
from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

import nats.errors
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api

from timekept.adapters.nats.connection import Connection, connection_options
from timekept.adapters.nats.resources import (
    CONSUMER,
    TIMEOUT_SECONDS,
    ConsumerState,
    ensure_consumer,
    ensure_stream,
)
from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway
from timekept.application.ports.bus import STREAM, Firings, Message, Published, StreamState

_FETCH_SECONDS = 1
_MIN_WINDOW_SECONDS = 0.1


class JetStream:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._options = connection_options(settings)
        self._client: Connection | None = None
        self._context: JetStreamContext | None = None
        self._subscription: JetStreamContext.PullSubscription | None = None
        self._consumer: ConsumerState | None = None
        self._connecting = asyncio.Lock()

    async def stream(self) -> StreamState:
        async with self._session() as (client, context):
            info = await ensure_stream(context, self._settings)
            max_size = min(size for size in (client.max_payload, info.config.max_msg_size or 0) if size > 0)
            return StreamState(info.config.description or "", info.state.last_seq, max_size)

    async def publish(self, messages: Sequence[Message]) -> Published:
        # Acknowledgements are costly, so only the first and the last message ask for one. If the stream grew by
        # exactly the batch's size, all arrived. Otherwise all are sent again, and the stream drops the duplicates.
        ends = await self._send(messages, acknowledged={0, len(messages) - 1})
        if (
            len(ends) == 2
            and ends[1].seq - ends[0].seq == len(messages) - 1
            and not any(a.duplicate for a in ends)
        ):
            return Published(len(messages), ends[1].seq)
        acks = ends if len(messages) <= 2 else await self._send(messages, acknowledged=range(len(messages)))
        return Published(len(acks), max(ack.seq for ack in acks))

    async def _send(self, messages: Sequence[Message], acknowledged: Container[int]) -> list[api.PubAck]:
        """The acknowledgements that were asked for, up to the first that did not come. Raises if none did."""
        async with self._session() as (client, context):
            send, acks = client.publish, []
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    for index, (to, id, body) in enumerate(messages):
                        if index in acknowledged:
                            acks.append(await context.publish_async(to, body, headers={"Nats-Msg-Id": id}))
                        else:
                            await send(to, body, headers={"Nats-Msg-Id": id})
                    for ack in acks:
                        await ack
            except (TimeoutError, nats.errors.Error):
                if not _acknowledged(acks):
                    raise
            finally:
                for ack in acks:  # A refused message's future never ends by itself.
                    if not ack.cancel() and not ack.cancelled():
                        ack.exception()
            return _acknowledged(acks)

    async def forget_ids(self) -> None:
        async with self._session() as (_, context):
            config = (await ensure_stream(context, self._settings)).config
            await context.update_stream(config.evolve(duplicate_window=_MIN_WINDOW_SECONDS))
            try:
                await asyncio.sleep(3 * _MIN_WINDOW_SECONDS)
            finally:
                await context.update_stream(config)

    async def firings(self, limit: int) -> Firings:
        async with self._session() as (client, context):
            before = self._consumer or await ensure_consumer(client, context, self._settings)
            self._subscription = self._subscription or await context.pull_subscribe_bind(CONSUMER, STREAM)
            self._consumer, reported = None, client.reported
            batch, wait = min(limit, before.max_batch), min(_FETCH_SECONDS, before.max_wait_seconds)
            try:
                messages = await self._subscription.fetch(batch, timeout=wait)
            except (TimeoutError, nats.errors.Error):
                messages = []
            if messages:
                self._consumer = before._replace(pending=0)
            else:
                # A consumer that is gone, or that refuses our requests, looks just like an idle one.
                self._consumer = after = await ensure_consumer(client, context, self._settings)
                if client.reported is not reported and CONSUMER in str(client.reported):  # No permission.
                    raise BrokerAway(f"NATS: {client.reported}")
                if before.pending and after.pending and before.delivered == after.delivered:
                    raise BrokerAway(
                        f"NATS: the consumer {CONSUMER} has firings waiting and delivers none. "
                        "It may be paused, or at its max_ack_pending or max_waiting."
                    )
            return Firings([message.data for message in messages], partial(self._acknowledge, messages))

    async def close(self) -> None:
        if self._client:
            await self._client.discard()

    async def _acknowledge(self, messages: list[Msg]) -> None:
        with suppress(nats.errors.Error, OSError):  # A second delivery starts nothing.
            for message in messages:
                await message.ack()

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[tuple[Connection, JetStreamContext]]:
        client, context = await self._connected()
        try:
            yield client, context
        except (nats.errors.Error, OSError) as error:
            raise client.outage(error) from None

    async def _connected(self) -> tuple[Connection, JetStreamContext]:
        """Our loops retry, so a client that has lost its connection is simply replaced."""
        async with self._connecting:
            if self._client is None or self._context is None or not self._client.is_connected:
                await self.close()
                self._client = Connection()
                self._context = self._subscription = self._consumer = None
                await self._client.open(self._options)
                self._context = self._client.jetstream(timeout=TIMEOUT_SECONDS)
            return self._client, self._context


def _acknowledged(acks: Sequence[asyncio.Future[api.PubAck]]) -> list[api.PubAck]:
    done = []
    for ack in acks:
        if not ack.done() or ack.cancelled() or ack.exception():
            break
        done.append(ack.result())
    return done
