"""The one place that wires a node together. Only entry points import it."""

import secrets
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from timekept.adapters.metrics import PrometheusMetrics
from timekept.adapters.nats.jetstream import JetStream
from timekept.adapters.outbound.addresses import AddressRules
from timekept.adapters.outbound.caller import ProcessTransport
from timekept.adapters.outbound.transport import Transport
from timekept.adapters.settings import Settings
from timekept.adapters.store.opening import open_storage
from timekept.adapters.supervaizer.client import SupervaizerClient
from timekept.adapters.supervaizer.tokens import Tokens
from timekept.adapters.webhooks.sender import StandardWebhooks
from timekept.application.node import Node
from timekept.application.ports.bus import Bus
from timekept.application.ports.storage import Storage
from timekept.application.store.timekept import Clock, Timekept
from timekept.application.use_cases.access import Service
from timekept.application.workers.call_cache import CallCache
from timekept.application.workers.call_limit import MAX_OPEN
from timekept.application.workers.clock import ClockWorker
from timekept.application.workers.clock_steps import ClockSteps
from timekept.application.workers.consumer import Consumer
from timekept.application.workers.corrector import Corrector
from timekept.application.workers.decider import Decider
from timekept.application.workers.deliveries import Deliveries
from timekept.application.workers.dispatcher import Dispatcher
from timekept.application.workers.follow_ups import FollowUps
from timekept.application.workers.housekeeping import Housekeeping
from timekept.application.workers.job_checker import JobChecker
from timekept.application.workers.lookahead import Lookahead
from timekept.application.workers.loop import Burst, Loop
from timekept.application.workers.overlap_checks import OverlapChecks
from timekept.application.workers.projector import Projector, Rebuilder
from timekept.application.workers.relay import Relay
from timekept.application.workers.sealer import Sealer
from timekept.application.workers.starts import Starts
from timekept.application.workers.webhook_feeder import WebhookFeeder

CONSUMER_GRACE_SECONDS = 5


def system_clock() -> datetime:
    return datetime.now(UTC)


@asynccontextmanager
async def running(
    settings: Settings, *, clock: Clock = system_clock, transport: Transport | None = None
) -> AsyncIterator[Service]:
    """A node with its loops going. A stand-in for the clock is not compared with the database's."""
    with ExitStack() as resources:
        storage, admin_key = open_storage(settings, clock(), resources)
        bus = JetStream(settings) if settings.nats else None
        service = wire(
            settings, storage, admin_key, clock, transport, bus, checks_clock=clock is system_clock
        )
        try:
            await service.node.start()
            yield service
        finally:
            await service.node.close()


def wire(
    settings: Settings,
    storage: Storage,
    admin_key: str,
    clock: Clock,
    transport: Transport | None,
    bus: Bus | None,
    *,
    checks_clock: bool,
) -> Service:
    roles, burst, steps = settings.roles, Burst(), ClockSteps(clock)
    app = Timekept(
        storage, clock, consumer_grace=CONSUMER_GRACE_SECONDS if bus else 0, checks_clock=checks_clock
    )
    metrics = PrometheusMetrics(app, log_each_run=settings.log_level == "debug")
    views = Projector("views", app, storage.views, requires="started", yields_to=burst, drains=True)
    due_times = Rebuilder("due-times", app, storage.due_times, burst)
    sealer = Sealer(app, burst)
    corrector = Corrector(app, views, steps, burst, may_correct="clock" in roles)
    workers = (views, Rebuilder("rebuilds", app, storage.views, burst), due_times, sealer, corrector)
    loops = [*(each.loop for each in workers), Housekeeping(app, burst).loop]

    addresses = AddressRules(settings.allow_networks, settings.listens_on_loopback_only)
    if transport is None:
        transport = ProcessTransport(addresses, start_now=roles != {"api"})
        loops.append(Loop("caller", transport.check))
    with storage.database.reading():
        tokens = Tokens(settings.issuer, storage.signing_keys.current("token"))
    cache = CallCache(app, connect=partial(SupervaizerClient, transport, tokens, storage.vault, clock))
    checker, node_id = JobChecker(app), secrets.token_hex(6)
    dispatchers: list[Dispatcher[Any]] = []

    if roles & {"clock", "dispatcher"}:
        loops.append(Lookahead(app, cache, burst).loop)
    if "clock" in roles:
        decider = Decider(steps)
        overlaps = Dispatcher(app, OverlapChecks(app, decider, cache, checker), node_id, burst)
        dispatchers.append(overlaps)
        loops.append(ClockWorker(app, decider, burst, on_overlap=overlaps.sweeper.wake).loop)
    if "dispatcher" in roles:
        starts = Dispatcher(app, Starts(app, cache, metrics), node_id, burst, settings.starts_per_agent)
        dispatchers += [starts, Dispatcher(app, FollowUps(cache, checker), node_id, burst, MAX_OPEN)]
        loops += [Consumer(bus, starts).loop] if bus else []
    if "relay" in roles:
        deliveries = Dispatcher(app, Deliveries(app, StandardWebhooks(transport, clock)), node_id, burst)
        dispatchers.append(deliveries)
        loops.append(WebhookFeeder(app, burst, on_queued=deliveries.sweeper.wake).loop)
        loops += [Relay(app, bus, timedelta(days=settings.nats_max_age_days)).loop] if bus else []

    node = Node(
        app, loops, dispatchers, sealer, due_times, closers=[transport.close, *([bus.close] if bus else [])]
    )
    return Service(app, node, views, sealer, corrector, bus, addresses, metrics, settings.issuer, admin_key)
