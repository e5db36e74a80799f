"""The one place that wires a node together."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import structlog

from timekept.adapters.agents.addresses import AddressRules
from timekept.adapters.agents.caller import Caller
from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions
from timekept.adapters.agents.transport import Transport
from timekept.adapters.agents.turns import MAX_OPEN
from timekept.adapters.audit.sealer import Sealer
from timekept.adapters.bus.bus import Bus
from timekept.adapters.bus.consumer import Consumer
from timekept.adapters.bus.jetstream import JetStream
from timekept.adapters.bus.relay import Relay
from timekept.adapters.loops.clock import ClockLoop
from timekept.adapters.loops.corrector import Corrector
from timekept.adapters.loops.dispatcher import Dispatcher
from timekept.adapters.loops.follow_ups import FollowUps
from timekept.adapters.loops.housekeeping import Housekeeping
from timekept.adapters.loops.lookahead import Lookahead
from timekept.adapters.loops.loop import IDLE, Loop, Rush, Step
from timekept.adapters.loops.node_check import NodeCheck
from timekept.adapters.loops.projector import Projector
from timekept.adapters.loops.starts import Starts
from timekept.adapters.metrics import Metrics
from timekept.adapters.settings import Settings
from timekept.adapters.storage import Storage, open_storage
from timekept.adapters.store import tickets
from timekept.adapters.store.errors import NodeUnfit, Outdated
from timekept.adapters.store.store import Clock, Store
from timekept.adapters.store.transaction import Transaction
from timekept.adapters.webhooks.courier import Courier
from timekept.adapters.webhooks.feeder import Feeder
from timekept.domain.base import AnyEvent
from timekept.domain.commands import workspaces
from timekept.domain.run import RunDeclared, RunFinished, StopRequested
from timekept.domain.schedule import ScheduleCorrected, ScheduleCreated, ScheduleFired, ScheduleResumed
from timekept.domain.values import SETUP
from timekept.projections import due_times
from timekept.projections.catalog import VIEWS

FIRST_WORKSPACE = "default"
CONSUMER_GRACE_SECONDS = 5
_REBUILD_BATCHES_BEFORE_SERVING = 5
_SET_A_NEXT_TIME = (ScheduleCreated, ScheduleResumed, ScheduleCorrected)
_KEPT_WHILE_DRAINING = ("start-outcomes", "follow-outcomes", "relay", "seals")

log = structlog.get_logger()


def system_clock() -> datetime:
    return datetime.now(UTC)


class Service:
    def __init__(
        self,
        settings: Settings,
        storage: Storage,
        clock: Clock,
        transport: Transport | None,
        bus: Bus | None,
        *,
        checks_clock: bool,
    ) -> None:
        self.settings = settings
        self.storage = storage
        self.vault = storage.vault
        self.clock = clock
        self.node = secrets.token_hex(6)
        self.is_started = False
        self.stopping = asyncio.Event()
        self.known_workspaces: set[str] = set()
        self.address_rules = AddressRules(settings.allow_networks, settings.listens_on_loopback_only)
        self.transport = transport or self._caller()
        self.bus = bus or (JetStream(settings) if settings.nats else None)
        self.store = Store(
            storage.events,
            self.vault,
            clock,
            CONSUMER_GRACE_SECONDS if self.bus else 0,
            checks_clock=checks_clock,
        )
        self.metrics = Metrics(log_each_run=settings.log_level == "debug")
        self.rush = Rush()
        self.views = Projector(storage.views, storage.events, VIEWS, storage.store_id)
        self.due_times = Projector(
            storage.events, storage.events, [due_times.VIEW], storage.store_id, inline=True
        )
        self.sealer = Sealer(self.store, self.vault)
        self.node_check = NodeCheck(self.store)
        self.corrector = Corrector(self.store, self.views, may_correct="clock" in settings.roles)
        self.loops: dict[str, Loop] = {}
        self._client = AgentClient(self.transport, self.vault, self.store)
        self._provisions = Provisions(self.vault, settings.issuer, storage.token_key)
        self._clock_loop: ClockLoop | None = None
        self._dispatchers: list[Dispatcher[Any]] = []
        self._closers: list[Callable[[], Any]] = []
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._wire()

    def wake(self, *names: str) -> None:
        for name in names:
            if loop := self.loops.get(name):
                loop.wake()

    async def start(self) -> None:
        """Returns soon, so that the node can answer for its health. A long rebuild goes on in the loop `node`."""
        for projector in (self.views, self.due_times):
            await projector.database.call(projector.prepare)
        with suppress(NodeUnfit, Outdated):
            for _ in range(_REBUILD_BATCHES_BEFORE_SERVING):
                if await self._start_or_check():
                    break
        self._tasks = {name: asyncio.create_task(loop.run(), name=name) for name, loop in self.loops.items()}
        hear_others = partial(self.wake, "clock", "starts", "follow-ups", "relay", "views", "seals")
        self._tasks["listener"] = asyncio.create_task(self.storage.events.listen(hear_others))

    async def drain(self) -> None:
        """Take no new work, and give open calls time to be answered and recorded."""
        self.stopping.set()
        await self._cancel([name for name in self._tasks if name not in _KEPT_WHILE_DRAINING])
        try:
            async with asyncio.timeout(self.settings.drain_seconds):
                await asyncio.gather(*(dispatcher.drain() for dispatcher in self._dispatchers))
                with suppress(Exception):
                    await self.sealer.step()
        except TimeoutError:
            log.warning("stopping with calls still open", calls=sum(each.held for each in self._dispatchers))

    async def close(self) -> None:
        """Stop at once. Open calls are dropped, as in a crash."""
        self.stopping.set()
        await self._cancel(list(self._tasks))
        await self.store.close()
        for close in (*self._closers, self.transport.close, *([self.bus.close] if self.bus else [])):
            await close()

    async def _start_or_check(self) -> float:
        await self.node_check.step()
        if not self.is_started:
            if not await self.due_times.is_usable():
                await self.due_times.step()
                return 0
            await self.store.run(self._set_up)
            self.is_started = True
            self.wake(*self.loops)
        return IDLE

    def _may_work(self) -> bool:
        return self.is_started and self.node_check.objection is None

    def _may_call_out(self) -> bool:
        return self._may_work() and self.node_check.backed_up_at is None

    def _caller(self) -> Caller:
        caller = Caller(self.address_rules)
        if self.settings.roles != {"api"}:
            caller.warm_up()
        return caller

    def _wire(self) -> None:
        roles = self.settings.roles
        self.store.listeners += [self._on_commit, self.metrics.on_commit]
        self.loops["node"] = Loop("node", self._start_or_check)
        self._add_in_background("views", self.views.step)
        self._add_in_background("seals", self.sealer.step)
        self._add_in_background("due-times", self.due_times.step)
        self._add_in_background("housekeeping", Housekeeping(self.store).step)
        self._add_in_background("corrections", self.corrector.step)
        if roles & {"clock", "dispatcher"}:
            self._add_in_background("lookahead", Lookahead(self.store, self._provisions).step)
        if isinstance(self.transport, Caller):
            self._add("caller", self.transport.check)
        if "clock" in roles:
            self._wire_clock()
        if "dispatcher" in roles:
            self._wire_dispatchers()
        if "relay" in roles:
            self._wire_relay()

    def _wire_clock(self) -> None:
        clock = self._clock_loop = ClockLoop(self.store, self._client, self._provisions, self.rush)
        self._add("clock", clock.step)
        clock.questions.on_answer = self._add("questions", clock.questions.step).wake
        self._closers.append(clock.questions.close)

    def _wire_dispatchers(self) -> None:
        errand = Starts(self._client, self._provisions, self.clock, self.metrics)
        starts = Dispatcher(self.store, errand, self.node, self.settings.starts_per_agent, self.rush)
        follow_ups = Dispatcher(self.store, FollowUps(self._client, self._provisions), self.node, MAX_OPEN)

        async def follow() -> float:
            if not self.rush.is_on_or_near:
                return await follow_ups.sweep("close", "poll")
            return min(await follow_ups.sweep("close"), 0.25)

        starts.on_room = self._add("starts", partial(starts.sweep, "start")).wake
        starts.on_result = self._add("start-outcomes", starts.record, rest=0.02).wake
        starts.on_recorded = partial(self.wake, "follow-ups")
        follow_ups.on_room = self._add("follow-ups", follow, rest=0.05).wake
        follow_ups.on_result = self._add("follow-outcomes", follow_ups.record, rest=0.02).wake
        if self.bus:
            self._add("consumer", Consumer(self.bus, starts).step)
        elif self._clock_loop:
            self._clock_loop.commit = starts.run_and_take
        self._dispatchers = [starts, follow_ups]
        self._closers += [starts.close, follow_ups.close]

    def _wire_relay(self) -> None:
        if self.bus:
            retention = timedelta(days=self.settings.nats_max_age_days)
            self._add("relay", Relay(self.store, self.bus, self.node, retention).step)
        courier = Courier(self.store, self.vault, self.transport)
        self._add_in_background(
            "webhooks", Feeder(self.store, self._add("deliveries", courier.step).wake).step
        )
        self._closers.append(courier.close)

    def _add(self, name: str, step: Step, **options: Any) -> Loop:
        """Unless its options say otherwise, the loop waits while the store is an unconfirmed backup."""
        loop = self.loops[name] = Loop(name, step, **{"only_if": self._may_call_out, **options})
        return loop

    def _add_in_background(self, name: str, step: Step) -> None:
        self._add(name, step, only_if=self._may_work, yields_to=self.rush, rest=0.05)

    def _on_commit(self, events: Sequence[AnyEvent]) -> None:
        kinds = set(map(type, events))
        self.wake("relay", "views", "seals")
        if RunDeclared in kinds and (
            not self.bus or ScheduleFired not in kinds or _any_started_by_hand(events)
        ):
            self.wake("starts")
        if kinds & {RunFinished, StopRequested}:
            self.wake("follow-ups")
        if self._clock_loop and not kinds.isdisjoint(_SET_A_NEXT_TIME):
            times = (e.next_due_at for e in events if isinstance(e, _SET_A_NEXT_TIME))
            if any(time and time.timestamp() < self._clock_loop.sleeps_until for time in times):
                self.wake("clock")

    def _set_up(self, transaction: Transaction) -> None:
        if transaction.head == 0:
            transaction.attempt(
                SETUP, lambda changes: workspaces.create(changes, FIRST_WORKSPACE, metered=False)
            )
        if self.storage.is_exclusive:
            tickets.expire_leases(transaction.sql, transaction.now.timestamp())

    async def _cancel(self, names: list[str]) -> None:
        tasks = [self._tasks.pop(name) for name in names]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _any_started_by_hand(events: Sequence[AnyEvent]) -> bool:
    return any(type(event) is RunDeclared and event.schedule_id is None for event in events)


@asynccontextmanager
async def running(
    settings: Settings,
    *,
    clock: Clock = system_clock,
    transport: Transport | None = None,
    bus: Bus | None = None,
) -> AsyncIterator[Service]:
    """A node with its loops going. The clock, the agents' transport and the broker can be stood in for.

    A stand-in for the clock is not compared with the database's.
    """
    with ExitStack() as resources:
        storage = open_storage(settings, clock(), resources)
        service = Service(settings, storage, clock, transport, bus, checks_clock=clock is system_clock)
        try:
            await service.start()
            yield service
        finally:
            await service.close()
