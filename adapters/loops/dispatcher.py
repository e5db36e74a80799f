"""Works tickets: takes leases in batches, makes the calls, and records what they brought in batches."""

import asyncio
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

import structlog

from timekept.adapters.loops.loop import IDLE, RecentError, Rush, monotonic
from timekept.adapters.loops.pacer import Pacer
from timekept.adapters.store import tickets
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.errors import DAMAGE, Outdated
from timekept.adapters.store.store import Store
from timekept.adapters.store.tickets import Phase, Ticket
from timekept.adapters.store.transaction import Transaction
from timekept.domain.run import Feed

BATCH = 1000
LEASE_SECONDS, _RENEW_SECONDS = 15, 5
_TURN_SECONDS = 25  # How long a run that waits for room at its agent is left to this node.
_SET_ASIDE_SECONDS, _AFTER_A_BUG_SECONDS = 60, 10
_A_BURST = 50
_MOST_QUEUED, _MOST_HELD, _MOST_HELD_BYTES = 2 * BATCH, 20_000, 256 << 20
_PER_AGENT_WHEN_CROWDED = 2

C = TypeVar("C")
T = TypeVar("T")
Failed = dict[str, Exception]  # By stream. This node met a bug or a newer event, and changed nothing.
Select = Callable[[Transaction], list[Ticket]]
log = structlog.get_logger()


class Errand(Protocol[C]):
    """One kind of call. `prepare` and `record` run inside the store's transaction."""

    def prepare(self, transaction: Transaction, due: Sequence[Ticket], via: Feed) -> dict[str, C | Exception]:
        """The calls to make, or what kept one from being prepared, by stream. It plans anew the other tickets."""

    def size(self, prepared: C) -> int:
        """The bytes of input that the call holds on to."""

    async def call(self, prepared: C) -> Any: ...

    def record(self, transaction: Transaction, prepared: C, result: Any, *, still_held: bool) -> None: ...


@dataclass(slots=True)
class _Lease(Generic[C]):
    ticket: Ticket  # As it was before the lease.
    prepared: C
    renewed_at: float
    called: bool = False
    result: Any = None  # None after a call that ended in a bug of ours.


class Dispatcher(Generic[C]):
    def __init__(
        self, store: Store, errand: Errand[C], node: str, per_agent: int, rush: Rush | None = None
    ) -> None:
        """`rush` is told of this dispatcher's bursts."""
        self.on_result: Callable[[], None] = lambda: None
        self.on_recorded: Callable[[], None] = lambda: None
        self.on_room: Callable[[], None] = lambda: None
        self._store = store
        self._errand = errand
        self._node = node
        self._per_agent = per_agent
        self._rush = rush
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
        self._call_error = RecentError()
        self._draining = False
        self._renewed_at = monotonic()

    @property
    def held(self) -> int:
        return len(self._held)

    async def sweep(self, *phases: Phase) -> float:
        """Take what is due. Returns how long nothing else will be."""
        failed: Failed = {}
        if offers := self._whose_turn_came():
            failed |= await self._take(partial(_unchanged, offers, phases), "sweep")
        idle = IDLE
        for phase in phases:
            now = self._store.clock().timestamp()
            wait = await self._store.database.read(partial(tickets.seconds_until_due, phase=phase, now=now))
            # Failed tickets stay due, so the others must be taken past them before the step fails.
            while wait <= 0 and (more := await self._take(partial(_due, phase, failed), "sweep")):
                failed |= more
            idle = min(idle, wait)
        for error in failed.values():
            raise error
        return idle

    async def offer(self, offers: dict[str, int], phases: Sequence[Phase], via: Feed) -> None:
        """Take these runs now, each unless it has been attempted since the offer was made.

        One that this node cannot prepare is left to the sweep.
        """
        await self._take(partial(_unchanged, offers, phases), via)

    async def run_and_take(self, work: Callable[[Transaction], T]) -> T:
        """Take the runs that some work declares in its own commit. With no room, they are left to the sweep."""
        if self._is_full:
            return await self._store.run(work)
        results: list[T] = []

        def declared(transaction: Transaction) -> list[Ticket]:
            before = len(transaction.events)
            results.append(work(transaction))
            return transaction.tickets_issued_since(before)

        await self._take_now(declared, "sweep")
        return results[-1]

    async def record(self) -> float:
        """Record finished calls, and renew the leases of open ones."""
        if monotonic() - self._renewed_at >= IDLE:
            await self._renew()
        failed: Failed = {}
        if done := self._done[:BATCH]:
            failed = await self._store.run(partial(self._record, done))
            del self._done[: len(done)]
            for lease in done:
                error = failed.get(lease.ticket.stream)
                if isinstance(error, Outdated):
                    self._for_newer_nodes[lease.ticket.stream] = error
                elif error:
                    self._done.append(lease)  # Its result is kept, so that the call need not be repeated.
                    continue
                del self._held[lease.ticket.stream]
                self._held_bytes -= self._errand.size(lease.prepared)
            self._has_room.set()
            self.on_recorded()
        for error in failed.values():
            raise error
        if len(self._done) >= BATCH:
            return 0
        self._call_error.reraise()
        return IDLE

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

    @property
    def _is_full(self) -> bool:
        return (
            self._pacer.queued > _MOST_QUEUED
            or len(self._held) > _MOST_HELD
            or self._held_bytes > _MOST_HELD_BYTES
        )

    @property
    def _share(self) -> int:
        """The most open calls to one agent. The last of the room is kept from agents that hang."""
        crowded = len(self._pacer.open) >= _MOST_HELD * 3 // 4 or self._held_bytes >= _MOST_HELD_BYTES // 4
        return min(self._per_agent, _PER_AGENT_WHEN_CROWDED) if crowded else self._per_agent

    async def _take(self, select: Select, via: Feed) -> Failed:
        while self._is_full:
            self._has_room.clear()
            await self._has_room.wait()
        return await self._take_now(select, via)

    async def _take_now(self, select: Select, via: Feed) -> Failed:
        async with self._claiming:
            # Shielded, or a shutdown at this moment would leave leases that nobody hands back.
            self._leasing = asyncio.create_task(self._lease(select, via))
            return await asyncio.shield(self._leasing)

    async def _lease(self, select: Select, via: Feed) -> Failed:
        began = monotonic()
        leases: list[_Lease[C]] = []
        failed: Failed = {}

        def claim(transaction: Transaction) -> list[Ticket]:
            nonlocal failed
            leases[:], waiting, failed = self._claim(select, via, began, transaction)
            return waiting

        try:
            waiting = await self._store.run(claim)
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
            self.on_room()  # Room may have come while the claim was being written.
        return failed

    def _hold(self, leases: Sequence[_Lease[C]]) -> None:
        for lease in leases:
            self._held[lease.ticket.stream] = lease
            self._held_bytes += self._errand.size(lease.prepared)

    def _claim(
        self, select: Select, via: Feed, began: float, transaction: Transaction
    ) -> tuple[list[_Lease[C]], list[Ticket], Failed]:
        now, rows, share = transaction.now.timestamp(), transaction.tickets, self._share
        taken: dict[str, int] = {}
        admitted, waiting, leases = [], [], []
        failed: Failed = {}
        for ticket in select(transaction):
            busy = taken.get(ticket.agent) or self._in_flight.get(ticket.agent, 0)
            if ticket.stream in self._held:  # Our own call is still open, whatever the clock says.
                rows.update(ticket.stream, next_at=now + (LEASE_SECONDS if ticket.holder else 0.05))
            elif ticket.stream in self._for_newer_nodes:
                failed[ticket.stream] = self._for_newer_nodes[ticket.stream]
            elif busy >= share:
                doubt = int(ticket.may_have_arrived)
                rows.update(ticket.stream, next_at=now + _TURN_SECONDS, holder=None, job_may_exist=doubt)
                waiting.append(ticket)
            else:
                taken[ticket.agent] = busy + 1
                admitted.append(ticket)
        calls = self._errand.prepare(transaction, admitted, via)
        for ticket in admitted:
            call = calls.get(ticket.stream)
            if isinstance(call, DAMAGE):
                set_aside(transaction, ticket, call)
            elif isinstance(call, Exception):
                failed[ticket.stream] = call
            elif call:
                leases.append(_Lease(ticket, call, began))
        for lease in leases:
            ticket = lease.ticket
            doubt = int(ticket.may_have_arrived)
            until = now + LEASE_SECONDS
            rows.update(
                ticket.stream,
                next_at=until,
                holder=self._node,
                attempts=ticket.attempts + 1,
                job_may_exist=doubt,
            )
        return leases, waiting, failed

    async def _call(self, lease: _Lease[C]) -> None:
        queued, agent = self._pacer.queued, lease.ticket.agent
        if queued <= _MOST_QUEUED:
            self._has_room.set()
        if self._rush and queued:
            self._rush.extend()
        try:
            # After a freeze the lease may be another node's.
            if not self._draining and monotonic() - lease.renewed_at < LEASE_SECONDS - 1:
                lease.called = True
                lease.result = await self._errand.call(lease.prepared)
        except Exception as error:
            self._call_error.note(error)
        self._in_flight[agent] -= 1
        if not self._in_flight[agent]:
            del self._in_flight[agent]
        self._done.append(lease)
        self.on_result()
        if agent in self._waiting:
            self.on_room()

    def _whose_turn_came(self) -> dict[str, int]:
        offers: dict[str, int] = {}
        share = self._share
        for agent, waiting in list(self._waiting.items()):
            room = min(share - self._in_flight[agent], BATCH - len(offers))
            for stream in list(islice(waiting, max(room, 0))):
                offers[stream] = waiting.pop(stream)
            if not waiting:
                del self._waiting[agent]
        if offers:
            self.on_room()  # Look again, in case some of these are no longer wanted.
            if self._rush and len(offers) >= _A_BURST / 2:
                self._rush.extend()
        return offers

    def _record(self, done: Sequence[_Lease[C]], transaction: Transaction) -> Failed:
        """Returns the errors of the results that this node could not record, by stream."""
        ours = self._still_ours(transaction, done)
        transaction.preload(stream for lease in done for stream in (lease.ticket.stream, lease.ticket.agent))
        now, failed = transaction.now.timestamp(), {}
        for lease in done:
            ticket, still_held = lease.ticket, lease.ticket.stream in ours
            back: dict[str, Any] = {}
            if not lease.called:
                back = {"next_at": now, "attempts": ticket.attempts}
            elif lease.result is None:
                back = {"next_at": now + _AFTER_A_BUG_SECONDS, "job_may_exist": 1}
            else:
                try:
                    self._errand.record(transaction, lease.prepared, lease.result, still_held=still_held)
                except DAMAGE as error:
                    set_aside(transaction, ticket, error, job_may_exist=True)
                except Exception as error:
                    transaction.reraise_if_lost(error)
                    failed[ticket.stream] = error
                    back = {"next_at": now, "job_may_exist": 1} if isinstance(error, Outdated) else {}
            if back and still_held:
                transaction.tickets.update(ticket.stream, holder=None, **back)
        return failed

    async def _renew(self) -> None:
        began = monotonic()
        if leases := [each for each in self._held.values() if began - each.renewed_at >= _RENEW_SECONDS]:
            ours = await self._store.run(partial(self._extend, leases))
            for lease in leases:
                if lease.ticket.stream in ours:
                    lease.renewed_at = began
        self._renewed_at = began

    def _extend(self, leases: Sequence[_Lease[C]], transaction: Transaction) -> set[str]:
        ours = self._still_ours(transaction, leases)
        for stream in sorted(ours):
            transaction.tickets.update(stream, next_at=transaction.now.timestamp() + LEASE_SECONDS)
        return ours

    def _still_ours(self, transaction: Transaction, leases: Sequence[_Lease[C]]) -> set[str]:
        transaction.flush()
        return tickets.held_by(transaction.sql, self._node, [lease.ticket.stream for lease in leases])


def set_aside(
    transaction: Transaction, ticket: Ticket, error: Exception, *, job_may_exist: bool = False
) -> None:
    """Leave for later a run whose stored data is damaged, so that the others of its batch go ahead."""
    log.error("run set aside", run_id=run_id_of(ticket.stream), exc_info=error)
    transaction.tickets.update(
        ticket.stream,
        next_at=transaction.now.timestamp() + _SET_ASIDE_SECONDS,
        holder=None,
        job_may_exist=int(job_may_exist or ticket.may_have_arrived),
        problem="cannot_process",
    )


def run_id_of(stream: str) -> str:
    return stream.rpartition("/")[2]


def _unchanged(offers: dict[str, int], phases: Sequence[Phase], transaction: Transaction) -> list[Ticket]:
    transaction.flush()
    found = tickets.named(transaction.sql, list(offers))
    return [t for t in found if t.phase in phases and not t.holder and t.attempts == offers[t.stream]]


def _due(phase: Phase, left_out: Collection[str], transaction: Transaction) -> list[Ticket]:
    transaction.flush()
    due = tickets.due(transaction.sql, phase, transaction.now.timestamp(), BATCH + len(left_out))
    return [ticket for ticket in due if ticket.stream not in left_out][:BATCH]
