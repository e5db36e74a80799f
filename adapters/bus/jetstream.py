"""NATS JetStream."""

import asyncio
import secrets
import ssl
from collections.abc import AsyncIterator, Container, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

import nats
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import JetStreamContext, api
from nats.js.errors import BadRequestError, NotFoundError

from timekept.adapters.bus.bus import (
    STREAM,
    SUBJECT_PREFIX,
    Delivery,
    Message,
    Published,
    StreamState,
    subject,
)
from timekept.adapters.settings import Settings
from timekept.adapters.store.database import BrokerAway, CannotStart
from timekept.domain.schedule import ScheduleFired

CONSUMER = "timekept-dispatcher"
_TIMEOUT_SECONDS = 3
_NAME_IN_USE = 10058
_SHORTEST_WINDOW_SECONDS = 0.1


class JetStream:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._options = _connection_options(settings)
        self._client: Client | None = None
        self._context: JetStreamContext | None = None
        self._subscription: JetStreamContext.PullSubscription | None = None
        self._connecting = asyncio.Lock()
        self._last_error: Exception | None = None

    async def stream(self) -> StreamState:
        async with self._session() as context:
            info = await self._ensure_stream(context)
            return StreamState(info.config.description or "", info.state.last_seq)

    async def publish(self, messages: Sequence[Message]) -> Published:
        # Acknowledgements cost more than messages. Those of the first and the last prove the ones between,
        # if the stream grew by just that many. If not, all go again, and the stream drops the repeats.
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
        async with self._session() as context:
            assert self._client
            send, acks = self._client.publish, []
            try:
                async with asyncio.timeout(_TIMEOUT_SECONDS):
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
        async with self._session() as context:
            config = (await self._ensure_stream(context)).config
            await context.update_stream(config.evolve(duplicate_window=_SHORTEST_WINDOW_SECONDS))
            try:
                await asyncio.sleep(3 * _SHORTEST_WINDOW_SECONDS)
            finally:
                await context.update_stream(config)

    async def firings(self, limit: int) -> Delivery:
        async with self._session() as context:
            if self._subscription is None:
                await self._ensure_consumer(context)
                self._subscription = await context.pull_subscribe_bind(CONSUMER, STREAM)
            try:
                messages = await self._subscription.fetch(limit, timeout=1)
            except (TimeoutError, nats.errors.Error):
                # On older servers a consumer that is gone looks just like an idle one.
                await self._ensure_consumer(context)
                messages = []
            return Delivery([message.data for message in messages], partial(self._acknowledge, messages))

    async def close(self) -> None:
        if self._client:
            # The client writes what is unsent even to a closed socket, which in uvloop is a RuntimeError.
            with suppress(nats.errors.Error, OSError, RuntimeError):
                async with asyncio.timeout(1):
                    await self._client.close()

    async def _acknowledge(self, messages: list[Msg]) -> None:
        with suppress(nats.errors.Error, OSError):  # A second delivery starts nothing.
            for message in messages:
                await message.ack()

    @asynccontextmanager
    async def _session(self) -> AsyncIterator[JetStreamContext]:
        try:
            yield await self._connected()
        except (nats.errors.Error, OSError) as error:
            cause = self._last_error if isinstance(error, nats.errors.NoServersError | TimeoutError) else None
            raise BrokerAway(f"NATS: {str(cause or error) or 'no answer in time'}") from None

    async def _connected(self) -> JetStreamContext:
        """Our loops retry, so a client that has lost its connection is simply replaced."""
        async with self._connecting:
            if self._client is None or self._context is None or not self._client.is_connected:
                await self.close()
                self._client, self._context, self._subscription = Client(), None, None
                async with asyncio.timeout(3 * _TIMEOUT_SECONDS):
                    await self._client.connect(error_cb=self._note_error, **self._options)
                self._context, self._last_error = self._client.jetstream(timeout=_TIMEOUT_SECONDS), None
            return self._context

    async def _note_error(self, error: Exception) -> None:
        self._last_error = error

    async def _ensure_stream(self, context: JetStreamContext) -> api.StreamInfo:
        with suppress(NotFoundError):
            return await context.stream_info(STREAM)
        try:
            return await self._add_stream(context)
        except BadRequestError as error:
            if error.err_code != _NAME_IN_USE:
                raise
            return await context.stream_info(STREAM)  # Another loop or node was first.

    async def _add_stream(self, context: JetStreamContext) -> api.StreamInfo:
        settings = self._settings
        servers = len(settings.nats_servers)
        return await context.add_stream(
            name=STREAM,
            description=f"Timekept events {secrets.token_hex(8)}",
            subjects=[f"{SUBJECT_PREFIX}.>"],
            max_age=settings.nats_max_age_days * 86400,
            max_bytes=settings.nats_max_bytes,
            num_replicas=settings.nats_replicas or (3 if servers >= 3 else 1),
        )

    async def _ensure_consumer(self, context: JetStreamContext) -> None:
        with suppress(NotFoundError):
            await context.consumer_info(STREAM, CONSUMER)
            return
        await self._ensure_stream(context)
        await context.add_consumer(
            STREAM,
            durable_name=CONSUMER,
            filter_subject=subject("*", ScheduleFired.TOPIC),
            # Whatever came before is the sweep's, and must not hold up what fires next.
            deliver_policy=api.DeliverPolicy.NEW,
            ack_policy=api.AckPolicy.EXPLICIT,
            max_ack_pending=50_000,
        )


def _acknowledged(acks: Sequence[asyncio.Future[api.PubAck]]) -> list[api.PubAck]:
    done = []
    for ack in acks:
        if not ack.done() or ack.cancelled() or ack.exception():
            break
        done.append(ack.result())
    return done


def _connection_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "servers": settings.nats_servers,
        "name": "timekept",
        "allow_reconnect": True,
        "max_reconnect_attempts": 1,
        "reconnect_time_wait": 0.2,
        "connect_timeout": 2,
        "ping_interval": 2,
        "max_outstanding_pings": 3,
    }
    url = urlsplit(settings.nats_servers[0])
    if url.username and url.password:  # The client would take them as written, escapes and all.
        options |= {"user": unquote(url.username), "password": unquote(url.password)}
    if settings.nats_credentials:
        options["user_credentials"] = str(settings.nats_credentials)
    if settings.nats_ca or settings.nats_cert:
        try:
            options["tls"] = context = ssl.create_default_context(cafile=settings.nats_ca)
            if settings.nats_cert:
                context.load_cert_chain(settings.nats_cert, settings.nats_key)
        except OSError as error:
            raise CannotStart(f"The NATS TLS files cannot be used: {error}") from None
    return options
