"""A loop is a thin shell round one step. No failure ends it: it backs off, and readiness shows it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import structlog
from eventsourcing.persistence import PersistenceError

from timekept.adapters.store.database import BrokerAway, Unavailable
from timekept.adapters.store.errors import NodeUnfit

Step = Callable[[], Awaitable[float]]  # Returns how long there is nothing to do, in seconds.
IDLE = 1.0
STALLED_AFTER_SECONDS = 15
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.05, 1.0
_RUSH_LINGERS, _LONGEST_RUSH = 0.3, 30.0

log = structlog.get_logger()


def monotonic() -> float:
    return asyncio.get_running_loop().time()


class Rush:
    """Whether a burst is being started, so that work which can wait does."""

    def __init__(self) -> None:
        self._until = self._began = self._near_until = float("-inf")

    def expect(self, within: float) -> None:
        self._near_until = monotonic() + within

    def extend(self) -> None:
        now = monotonic()
        if now > self._until + IDLE:
            self._began = now
        self._until = now + _RUSH_LINGERS

    @property
    def is_on(self) -> bool:
        """A rush that goes on and on is the normal load, and nothing can wait for its end."""
        return monotonic() < min(self._until, self._began + _LONGEST_RUSH)

    @property
    def is_on_or_near(self) -> bool:
        now = monotonic()
        return self.is_on or self._until + IDLE < now < self._near_until


class RecentError:
    """The error of work that is tried again only after a while. A step raises it meanwhile, to keep it in view."""

    def __init__(self) -> None:
        self._error: Exception | None = None
        self._until = 0.0

    def note(self, error: Exception) -> None:
        self._error, self._until = error, monotonic() + STALLED_AFTER_SECONDS

    def reraise(self) -> None:
        if self._error and monotonic() < self._until:
            raise self._error


class Loop:
    def __init__(
        self,
        name: str,
        step: Step,
        *,
        only_if: Callable[[], bool] = lambda: True,
        yields_to: Rush | None = None,
        rest: float = 0,
    ) -> None:
        """`rest` is the least pause after catching up, which gathers frequent wakes into batches."""
        self.name = name
        self.problem: str | None = None
        self._step = step
        self._may_run = only_if
        self._is_broken = False
        self._rush = yields_to
        self._rest = rest
        self._wake = asyncio.Event()
        self._passed_at = self._broker_away_at = monotonic()

    def wake(self) -> None:
        self._wake.set()

    @property
    def seconds_since_pass(self) -> float:
        return monotonic() - self._passed_at

    @property
    def is_stalled(self) -> bool:
        """Waiting for NATS is no stall: taking every node out of service for it would stop jobs too.

        An outage or a database's error may pass in a moment. A bug or an unfit node is a stall at once.
        """
        return (
            self._is_broken
            or monotonic() - max(self._passed_at, self._broker_away_at) > STALLED_AFTER_SECONDS
        )

    async def run(self) -> None:
        backoff = _FIRST_BACKOFF
        task = asyncio.current_task()
        while not (task and task.cancelling()):  # Some libraries swallow a cancellation.
            await self._give_way()
            self._wake.clear()  # Before the step, so that a change made during it still wakes us.
            try:
                idle = await self._step() if self._may_run() else IDLE
            except Exception as error:
                self._report(error)
                await asyncio.sleep(backoff)
                backoff = min(backoff * 2, _LONGEST_BACKOFF)
                continue
            if self.problem:
                log.info("loop recovered", loop=self.name)
            backoff, self.problem, self._passed_at = _FIRST_BACKOFF, None, monotonic()
            self._is_broken = False
            await self._idle(idle)

    async def _idle(self, seconds: float) -> None:
        if seconds <= 0:
            await asyncio.sleep(0)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(max(seconds, 0.001) if seconds < IDLE else IDLE):
                if self._rest:
                    await asyncio.sleep(self._rest)
                await self._wake.wait()

    async def _give_way(self) -> None:
        while self._rush and self._rush.is_on:
            self._passed_at = monotonic()
            await asyncio.sleep(_RUSH_LINGERS / 3)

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
