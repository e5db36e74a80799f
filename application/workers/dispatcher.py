"""Works the queue: leases tickets in batches, makes their calls, and records what those brought in batches."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Generic, TypeVar

import structlog

from timekept.application.errors import DAMAGE, Outdated, Unavailable
from timekept.application.store.tickets import Phase, Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.loop import IDLE, Burst, Loop, monotonic
from timekept.application.workers.pacer import Pacer
from timekept.domain.aggregate import AnyEvent
from timekept.domain.run.events import Feed
from timekept.domain.streams import id_of

_WAITING_SECONDS = 25  # How long a ticket that waits for room at its agent is left to this node.
_SET_ASIDE_SECONDS, _AFTER_A_BUG_SECONDS, _DURING_A_BURST_SECONDS = 60, 10, 0.25
MAX_HELD, _MAX_HELD_BYTES = 20_000, 256 << 20
_MAX_QUEUED = 2000
_PER_AGENT_WHEN_CROWDED = 2

C = TypeVar("C")
Prepared = Mapping[str, C | Exception | None]
Failed = dict[str, Exception]  # By stream. This node met a bug or a newer event, and changed nothing.
Select = Callable[[Transaction], list[Ticket]]
log = structlog.get_logger()


class Handler(ABC, Generic[C]):
    """One kind of call. `prepare` and `record` run inside the writer's transaction."""

    names: ClassVar[tuple[str, str]]  # Of the loop that leases, and of the one that records.
    phases: ClassVar[tuple[Phase, ...]] = ()
    routine_phases: ClassVar[tuple[Phase, ...]] = ()  # These wait during a burst.
    batch_size = 1000
    keeps_results = True  # Whether a result that cannot be recorded is kept, or its call is made again.
    lease_seconds = 15  # It is renewed after a third of that.

    @abstractmethod
    def prepare(self, tx: Transaction, due: Sequence[Ticket], via: Feed) -> Prepared[C]:
        """By stream: the call to make, an error, or None for a ticket that it has put off or deleted."""

    @abstractmethod
    async def call(self, prepared: C) -> Any:
        """Returns anything but None."""

    @abstractmethod
    def record(self, tx: Transaction, prepared: C, result: Any, still_held: bool) -> None:
        """If the lease is `still_held`, it must hand it back or delete the ticket."""

    def size(self, prepared: C) -> int:
        """The bytes of input that the call holds on to."""
        return 0

    def wakes_on(self, events: Sequence[AnyEvent]) -> bool:
        return False


@dataclass(slots=True)
class _Lease(Generic[C]):
    ticket: Ticket  # As it was before the lease.
    prepared: C
    renewed_at: float
    called: bool = False
    result: Any = None  # None after a call that ended in a bug of ours.


class Dispatcher(Generic[C]):
    def __init__(
        self, app: Timekept, handler: Handler[C], node: str, burst: Burst, per_agent: int = MAX_HELD
    ) -> None:
        self.sweeper = Loop(handler.names[0], self._sweep, wakes_on=handler.wakes_on)
        self.recorder = Loop(handler.names[1], self._record_finished, drains=True)
        self.batch_size = handler.batch_size
        self._app = app
        self._handler = handler
        self._node = node
        self._lease_seconds = handler.lease_seconds
        self._per_agent = per_agent
        self._burst = burst
        self._pacer = Pacer()
        self._claiming = asyncio.Lock()
        self._leasing: asyncio.Task[Failed] | None = None
        self._has_room = asyncio.Event()
        self._held: dict[str, _Lease[C]] = {}
        self._held_bytes = 0
        self._in_flight: Counter[str] = Counter()
        self._waiting: dict[str, dict[str, int]] = {}  # Agent -> stream -> attempts when it was seen.
        self._done: list[_Lease[C]] = []
        self._for_newer_nodes: Failed = {}
        self._draining = False
        self._renewed_at = monotonic()

    @property
    def held(self) -> int:
        return len(self._held)

    async def offer(self, streams: Iterable[str], via: Feed) -> None:
        """Take these tickets now, unless they have been attempted. One that fails here is left to the sweep."""
        await self._take(partial(_unchanged, dict.fromkeys(streams, 0), self._handler.phases), via)

    async def drain(self) -> None:
        """Hand back what has not been sent, and wait until open calls are answered and recorded."""
        self._draining = True
        if self._leasing:  # A claim may still be on its way.
            await asyncio.wait([self._leasing])
        while self._held:
            self._has_room.clear()
            await self._has_room.wait()

    async def close(self) -> None:
        await self._pacer.close()

    async def _sweep(self) -> float:
        """Take what is due. Returns how long nothing else will be."""
        phases, idle = self._handler.phases + self._handler.routine_phases, IDLE
        if self._handler.routine_phases and self._burst.is_on:
            phases, idle = self._handler.phases, _DURING_A_BURST_SECONDS
        failed: Failed = {}
        if offers := self._offers_with_room():
            failed |= await self._take(partial(_unchanged, offers, phases), "sweep")
        for phase in phases:
            now = self._app.clock().timestamp()
            wait = await self._app.read(partial(self._app.storage.queue.seconds_until_due, phase, now))
            # Failed tickets stay due, so the others must be taken past them before the step fails.
            while wait <= 0 and (more := await self._take(partial(self._due, phase, failed), "sweep")):
                failed |= more
            idle = min(idle, wait)
        for error in failed.values():
            raise error
        return idle

    async def _record_finished(self) -> float:
        """Record finished calls, and renew the leases of open ones."""
        if monotonic() - self._renewed_at >= IDLE:
            await self._renew()
        failed: Failed = {}
        if done := self._done[: self.batch_size]:
            failed = await self._app.run(partial(self._record, done))
            del self._done[: len(done)]
            for lease in done:
                error = failed.get(lease.ticket.stream)
                if error and not self._handler.keeps_results:
                    self.sweeper.note(error)
                elif isinstance(error, Outdated):
                    self._for_newer_nodes[lease.ticket.stream] = error
                elif error:
                    self._done.append(lease)  # Its result is kept, so that the call need not be repeated.
                    continue
                del self._held[lease.ticket.stream]
                self._held_bytes -= self._handler.size(lease.prepared)
            self._has_room.set()
            self.sweeper.wake()
        for error in failed.values():
            raise error
        return 0 if self._done else IDLE

    @property
    def _share(self) -> int:
        """The most open calls to one agent. It shrinks near the node's limits, so hanging agents cannot fill them."""
        crowded = len(self._pacer.open) >= MAX_HELD * 3 // 4 or self._held_bytes >= _MAX_HELD_BYTES // 4
        return min(self._per_agent, _PER_AGENT_WHEN_CROWDED) if crowded else self._per_agent

    def _due(self, phase: Phase, left_out: Collection[str], tx: Transaction) -> list[Ticket]:
        due = tx.queue().due(phase, tx.now.timestamp(), self.batch_size + len(left_out))
        return [ticket for ticket in due if ticket.stream not in left_out][: self.batch_size]

    async def _take(self, select: Select, via: Feed) -> Failed:
        while self._pacer.queued > _MAX_QUEUED or self.held > MAX_HELD or self._held_bytes > _MAX_HELD_BYTES:
            self._has_room.clear()
            await self._has_room.wait()
        async with self._claiming:
            # Shielded, or a shutdown at this moment would leave leases that nobody hands back.
            self._leasing = asyncio.create_task(self._lease(select, via))
            return await asyncio.shield(self._leasing)

    async def _lease(self, select: Select, via: Feed) -> Failed:
        leases: list[_Lease[C]] = []
        try:
            waiting, failed = await self._app.run(partial(self._claim, select, via, monotonic(), leases))
        except Unavailable:
            self._done += leases  # They may be stored all the same, so hand them back as never sent.
            self._hold(leases)
            raise
        for ticket in waiting:
            self._waiting.setdefault(ticket.agent, {})[ticket.stream] = ticket.attempts
        self._hold(leases)
        for lease in leases:
            self._in_flight[lease.ticket.agent] += 1
            self._pacer.submit(partial(self._call, lease))
        if waiting:
            self.sweeper.wake()  # Room may have come while the claim was being written.
        return failed

    def _hold(self, leases: Sequence[_Lease[C]]) -> None:
        for lease in leases:
            self._held[lease.ticket.stream] = lease
            self._held_bytes += self._handler.size(lease.prepared)

    def _claim(
        self, select: Select, via: Feed, began: float, leases: list[_Lease[C]], tx: Transaction
    ) -> tuple[list[Ticket], Failed]:
        """Fills `leases`. Returns the tickets that wait for room at their agent, and those that failed."""
        now, rows, share = tx.now.timestamp(), tx.tickets, self._share
        taken: dict[str, int] = {}
        admitted, waiting = [], []
        failed: Failed = {}
        leases.clear()
        for ticket in select(tx):
            busy = taken.get(ticket.agent) or self._in_flight.get(ticket.agent, 0)
            if ticket.stream in self._held:  # Our own call is still open, whatever the clock says.
                rows.update(ticket.stream, next_at=now + (self._lease_seconds if ticket.holder else 0.05))
            elif ticket.stream in self._for_newer_nodes:
                failed[ticket.stream] = self._for_newer_nodes[ticket.stream]
            elif busy >= share:
                doubt = int(ticket.may_have_arrived)
                rows.update(ticket.stream, next_at=now + _WAITING_SECONDS, holder=None, job_may_exist=doubt)
                waiting.append(ticket)
            else:
                taken[ticket.agent] = busy + 1
                admitted.append(ticket)
        calls, until = self._handler.prepare(tx, admitted, via), now + self._lease_seconds
        for ticket in admitted:
            call = calls[ticket.stream]
            if isinstance(call, DAMAGE):
                _set_aside(tx, ticket, call, job_may_exist=ticket.may_have_arrived)
            elif isinstance(call, Exception):
                failed[ticket.stream] = call
            elif call:
                leases.append(_Lease(ticket, call, began))
                doubt, attempts = int(ticket.may_have_arrived), ticket.attempts + 1
                rows.update(
                    ticket.stream, next_at=until, holder=self._node, attempts=attempts, job_may_exist=doubt
                )
        return waiting, failed

    async def _call(self, lease: _Lease[C]) -> None:
        queued, agent = self._pacer.queued, lease.ticket.agent
        if queued <= _MAX_QUEUED:
            self._has_room.set()
        if queued and "start" in self._handler.phases:
            self._burst.extend()
        try:
            # After a freeze the lease may be another node's.
            if not self._draining and monotonic() - lease.renewed_at < self._lease_seconds - 1:
                lease.called = True
                lease.result = await self._handler.call(lease.prepared)
        except Exception as error:
            self.sweeper.note(error)
        self._in_flight[agent] -= 1
        if not self._in_flight[agent]:
            del self._in_flight[agent]
        self._done.append(lease)
        self.recorder.wake()
        if agent in self._waiting:
            self.sweeper.wake()

    def _offers_with_room(self) -> dict[str, int]:
        """The waiting tickets whose agents have room again."""
        offers: dict[str, int] = {}
        share = self._share
        for agent, waiting in list(self._waiting.items()):
            room = min(share - self._in_flight[agent], self.batch_size - len(offers))
            for stream in list(islice(waiting, max(room, 0))):
                offers[stream] = waiting.pop(stream)
            if not waiting:
                del self._waiting[agent]
        if offers:
            self.sweeper.wake()  # Look again, in case some of these are no longer wanted.
        return offers

    def _record(self, done: Sequence[_Lease[C]], tx: Transaction) -> Failed:
        """Returns the errors of the results that this node could not record, by stream."""
        ours = self._still_ours(tx, done)
        tx.preload(stream for lease in done for stream in (lease.ticket.stream, lease.ticket.agent))
        now, failed = tx.now.timestamp(), {}
        for lease in done:
            ticket, still_held = lease.ticket, lease.ticket.stream in ours
            back: dict[str, Any] = {}
            if not lease.called:
                back = {"next_at": now, "attempts": ticket.attempts}
            elif lease.result is None:
                back = {"next_at": now + _AFTER_A_BUG_SECONDS, "job_may_exist": 1}
            elif error := tx.result_or_error(
                self._handler.record, tx, lease.prepared, lease.result, still_held
            ):
                if isinstance(error, DAMAGE):
                    _set_aside(tx, ticket, error, job_may_exist=True)
                else:
                    failed[ticket.stream] = error
                    if not self._handler.keeps_results:
                        back = {"next_at": now + _AFTER_A_BUG_SECONDS}
                    elif isinstance(error, Outdated):
                        back = {"next_at": now, "job_may_exist": 1}
            if back and still_held:
                tx.tickets.update(ticket.stream, holder=None, **back)
        return failed

    async def _renew(self) -> None:
        began = monotonic()
        if leases := [
            each for each in self._held.values() if began - each.renewed_at >= self._lease_seconds / 3
        ]:
            ours = await self._app.run(partial(self._extend, leases))
            for lease in leases:
                if lease.ticket.stream in ours:
                    lease.renewed_at = began
        self._renewed_at = began

    def _extend(self, leases: Sequence[_Lease[C]], tx: Transaction) -> set[str]:
        ours = self._still_ours(tx, leases)
        for stream in sorted(ours):
            tx.tickets.update(stream, next_at=tx.now.timestamp() + self._lease_seconds)
        return ours

    def _still_ours(self, tx: Transaction, leases: Sequence[_Lease[C]]) -> set[str]:
        return tx.queue().held_by(self._node, [lease.ticket.stream for lease in leases])


def _set_aside(tx: Transaction, ticket: Ticket, error: Exception, *, job_may_exist: bool) -> None:
    """Leave for later a run whose stored data is damaged, so that the others of its batch go ahead."""
    log.error("run set aside", run_id=id_of(ticket.stream), exc_info=error)
    next_at = tx.now.timestamp() + _SET_ASIDE_SECONDS
    tx.tickets.update(
        ticket.stream,
        next_at=next_at,
        holder=None,
        job_may_exist=int(job_may_exist),
        problem="cannot_process",
    )


def _unchanged(offers: dict[str, int], phases: Sequence[Phase], tx: Transaction) -> list[Ticket]:
    found = tx.queue().named(list(offers))
    return [t for t in found if t.phase in phases and not t.holder and t.attempts == offers[t.stream]]
