"""Our stream and our consumer, made to fit the limits of the server and the account."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import nats.errors
import orjson
import structlog
from nats.aio.client import Client
from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError, ServiceUnavailableError

from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway
from timekept.application.ports.bus import STREAM, SUBJECT_PREFIX, subject
from timekept.domain.schedule.events import ScheduleFired

T = TypeVar("T")
CONSUMER = "timekept-dispatcher"
TIMEOUT_SECONDS = 3
_FIRINGS = subject("*", ScheduleFired.TOPIC)
_MAX_ACK_PENDING = 50_000
_MIN_STREAM_BYTES = _SPARE_BYTES = 1 << 20  # Each is room for the largest message.
_NAME_IN_USE, _OVER_ACK_PENDING, _OVER_STORAGE, _OVER_STREAM_BYTES = 10058, 10121, 10047, 10122

logger = structlog.get_logger()


class ConsumerState(NamedTuple):
    max_batch: int
    max_wait_seconds: float
    pending: int
    delivered: int


async def ensure_stream(context: JetStreamContext, settings: Settings) -> api.StreamInfo:
    with suppress(NotFoundError):
        return await context.stream_info(STREAM)
    try:
        return await _add_stream(context, settings)
    except APIError as error:
        # Another loop or node may have been first, and its stream may be what leaves no room.
        if error.err_code == _NAME_IN_USE or _is_too_large(error):
            with suppress(NotFoundError):
                return await context.stream_info(STREAM)
        raise


async def ensure_consumer(client: Client, context: JetStreamContext, settings: Settings) -> ConsumerState:
    with suppress(NotFoundError):
        return await _consumer_state(client)
    await ensure_stream(context, settings)

    async def add(max_ack_pending: int) -> None:
        await context.add_consumer(
            STREAM,
            durable_name=CONSUMER,
            filter_subject=_FIRINGS,
            # The sweep starts earlier firings, so they must not delay new ones here.
            deliver_policy=api.DeliverPolicy.NEW,
            ack_policy=api.AckPolicy.EXPLICIT,
            max_ack_pending=max_ack_pending,
        )

    await _halve_until_accepted(add, _MAX_ACK_PENDING, 1)
    return await _consumer_state(client)


async def _add_stream(context: JetStreamContext, settings: Settings) -> api.StreamInfo:
    replicas = settings.nats_replicas or (3 if len(settings.nats_servers) >= 3 else 1)

    async def add(max_bytes: int) -> api.StreamInfo:
        return await context.add_stream(
            name=STREAM,
            description=f"Timekept events {secrets.token_hex(8)}",
            subjects=[f"{SUBJECT_PREFIX}.>"],
            max_age=settings.nats_max_age_days * 86400,
            max_bytes=max_bytes,
            num_replicas=replicas,
        )

    size = await _within_account(context, settings.nats_max_bytes, replicas)
    info = await _halve_until_accepted(add, size, _MIN_STREAM_BYTES)
    if info.config.max_bytes != settings.nats_max_bytes:
        logger.warning(
            "NATS has room only for a stream smaller than TIMEKEPT_NATS_MAX_BYTES",
            max_bytes=info.config.max_bytes,
        )
    return info


async def _within_account(context: JetStreamContext, size: int, replicas: int) -> int:
    """Newer servers count a message before they discard an old one, so a stream that fills its account stops."""
    with suppress(nats.errors.Error):  # A user may have no permission to ask.
        account = await context.account_info()
        tier = (account.tiers or {}).get(f"R{replicas}")
        storage = tier.limits.max_storage if tier else account.limits.max_storage // replicas
        if storage > 0:
            return min(size, max(storage - _SPARE_BYTES, _MIN_STREAM_BYTES))
    return size


async def _halve_until_accepted(add: Callable[[int], Awaitable[T]], size: int, min_size: int) -> T:
    """A server tells its own limits only to the system account, so the way to learn them is to be refused."""
    while True:
        try:
            return await add(size)
        except APIError as error:
            if size <= min_size or not _is_too_large(error):
                raise
        size = max(size // 2, min_size)


def _is_too_large(error: APIError) -> bool:
    # A cluster has one code for every reason why it finds no servers for a stream.
    codes = (_OVER_ACK_PENDING, _OVER_STORAGE, _OVER_STREAM_BYTES)
    return error.err_code in codes or "insufficient storage" in (error.description or "")


async def _consumer_state(client: Client) -> ConsumerState:
    """The client's own `consumer_info` leaves out the limits on a pull request."""
    try:
        reply = await client.request(
            f"{api.DEFAULT_PREFIX}.CONSUMER.INFO.{STREAM}.{CONSUMER}", b"", TIMEOUT_SECONDS
        )
    except nats.errors.NoRespondersError:
        raise ServiceUnavailableError from None
    info = orjson.loads(reply.data)
    if "error" in info:
        APIError.from_error(info["error"])  # This raises.
    config = info["config"]
    for name, usable in (("filter_subject", _FIRINGS), ("deliver_subject", ""), ("headers_only", False)):
        if config.get(name, usable) != usable:
            raise BrokerAway(
                f"NATS: the consumer {CONSUMER} brings no firings because of its {name}. "
                "Delete it, and Timekept makes it again."
            )
    # A fetch that reaches max_ack_pending returns its messages only when it times out.
    limits = (config.get("max_batch", 0), config.get("max_ack_pending", 0), _MAX_ACK_PENDING)
    return ConsumerState(
        max_batch=min(limit for limit in limits if limit > 0),
        max_wait_seconds=config.get("max_expires", float("inf")) / 1e9,
        pending=info["num_pending"],
        delivered=info["delivered"]["consumer_seq"],
    )
