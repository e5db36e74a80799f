"""A loop is a thin shell round one step. No failure ends it: it backs off, and readiness shows it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal

import structlog
from eventsourcing.persistence import PersistenceError

from timekept.application.errors import BrokerAway, NodeUnfit, Unavailable
from timekept.domain.aggregate import AnyEvent

Step = Callable[[], Awaitable[float]]  # Returns how long there is nothing to do, in seconds.
WakesOn = Callable[[Sequence[AnyEvent]], bool]
# What must hold for a loop to work: the node has started, it is also fit, or its store is also no unconfirmed backup.
Requirement = Literal["started", "fit", "confirmed"]
IDLE = 1.0
STALLED_AFTER_SECONDS = 15
_FIRST_BACKOFF, _MAX_BACKOFF = 0.05, 1.0
_BURST_LINGERS, _MAX_BURST = 0.3, 30.0
_REST_SECONDS = 0.05

log = structlog.get_logger()


def monotonic() -> float:
    return asyncio.get_running_loop().time()


async def wait_for_event(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def any_of(*kinds: type[AnyEvent]) -> WakesOn:
    return lambda events: not set(map(type, events)).isdisjoint(kinds)


class Burst:
    """Whether many jobs are being started, so that work which can wait does."""

    def __init__(self) -> None:
        self._until = self._began = float("-inf")

    def extend(self) -> None:
        now = monotonic()
        if now > self._until + IDLE:
            self._began = now
        self._until = now + _BURST_LINGERS

    @property
    def is_on(self) -> bool:
        """A burst that goes on and on is the normal load, and nothing can wait for its end."""
        return monotonic() < min(self._until, self._began + _MAX_BURST)


class Loop:
    def __init__(
        self,
        name: str,
        step: Step,
        *,
        requires: Requirement = "confirmed",
        wakes_on: WakesOn | None = None,
        yields_to: Burst | None = None,
        drains: bool = False,
    ) -> None:
        """`wakes_on` is asked about each commit of this node. A loop that `drains` goes on while the node does.

        One that `yields_to` bursts also rests after catching up, which gathers frequent commits into batches.
        """
        self.name, self.requires, self.drains = name, requires, drains
        self.problem: str | None = None
        self.urgent = asyncio.Event()  # While it is set, the loop neither rests nor yields.
        self._step = step
        self._wakes_on = wakes_on
        self._burst = yields_to
        self._is_broken = False
        self._wake = asyncio.Event()
        self._passed_at = self._broker_away_at = self._noted_until = monotonic()

    def wake(self) -> None:
        self._wake.set()

    def note(self, error: Exception) -> None:
        """Show an error of work that goes on beside the steps, for longer than that work takes to be tried again."""
        self._report(error)
        self._noted_until = monotonic() + STALLED_AFTER_SECONDS

    def on_commit(self, events: Sequence[AnyEvent]) -> None:
        if self._wakes_on and not self._wake.is_set() and (not events or self._wakes_on(events)):
            self.wake()

    @property
    def silent_seconds(self) -> float:
        return monotonic() - self._passed_at

    @property
    def stalled(self) -> bool:
        """An outage may pass in a moment, but a bug or an unfit node is a stall at once.

        Waiting for NATS is no stall: taking every node out of service for it would stop jobs too.
        """
        return (
            self._is_broken
            or monotonic() - max(self._passed_at, self._broker_away_at) > STALLED_AFTER_SECONDS
        )

    async def run(self, may_work: Callable[[], bool]) -> None:
        backoff = _FIRST_BACKOFF
        task = asyncio.current_task()
        while not (task and task.cancelling()):  # Some libraries swallow a cancellation.
            while self._burst and self._burst.is_on and not self.urgent.is_set():
                self._passed_at = monotonic()
                await wait_for_event(self.urgent, _BURST_LINGERS / 3)
            self._wake.clear()  # Before the step, so that a change made during it still wakes us.
            try:
                idle = await self._step() if may_work() else IDLE
            except Exception as error:
                self._report(error)
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _MAX_BACKOFF)
                continue
            backoff, self._passed_at = _FIRST_BACKOFF, monotonic()
            if self.problem and self._passed_at >= self._noted_until:
                log.info("loop recovered", loop=self.name)
                self.problem, self._is_broken = None, False
            await self._idle(idle)

    async def _idle(self, seconds: float) -> None:
        if seconds <= 0:
            await asyncio.sleep(0)
            return
        rest = _REST_SECONDS if self._burst else 0
        if rest:
            await wait_for_event(self.urgent, rest)
        await wait_for_event(self._wake, max(min(seconds, IDLE) - rest, 0.001))

    def _report(self, error: Exception) -> None:
        if isinstance(error, BrokerAway):
            self._broker_away_at = monotonic()
        outage = isinstance(error, Unavailable)
        problem = str(error) if outage else type(error).__name__
        if problem != self.problem and outage:
            log.warning("loop will retry", loop=self.name, problem=problem)
        elif problem != self.problem:
            log.error("loop failed, and will retry", loop=self.name, problem=problem, exc_info=error)
        self.problem = problem
        self._is_broken = isinstance(error, NodeUnfit) or not isinstance(
            error, Unavailable | PersistenceError
        )
