"""The one way to follow the log: read a batch of notifications, process it, and track the position reached.

The result and the position commit together, so a crash repeats all of a batch or none. Any node may follow.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import structlog
from eventsourcing.persistence import Notification, Tracking

from timekept.application.errors import Outdated, Unavailable, Unreadable
from timekept.application.store.timekept import Timekept
from timekept.application.workers.loop import IDLE, Loop
from timekept.domain.aggregate import AnyEvent
from timekept.domain.catalog import EVENTS

log = structlog.get_logger()


class Batch(NamedTuple):
    start: int  # The position that it follows.
    end: int
    head: int
    notifications: Sequence[Notification]


class Overtaken(Exception):
    """The position moved while a batch was being processed, because another node was first."""


class Follower(ABC):
    batch_size = 1000

    def __init__(self, name: str, app: Timekept, **loop_options: Any) -> None:
        self.name = name
        self.loop = Loop(name, self.step, **{"wakes_on": bool, **loop_options})
        self._app = app
        self._reached = 0
        self._waiters: dict[asyncio.Future[None], int] = {}

    @abstractmethod
    async def process(self, batch: Batch) -> int:
        """Returns the position reached, which may fall short of the batch's end."""

    def position(self) -> int:
        return self._app.storage.positions.max_tracking_id(self.name) or 0

    def advance(self, start: int, end: int) -> None:
        """To be called first in the write that stores a batch's result."""
        self._app.database.sql.lock(self.name)
        if self.position() != start:
            raise Overtaken
        self._app.storage.positions.insert_tracking(Tracking(self.name, end))

    def batch_end(self, start: int) -> int:
        return self._app.recorder.batch_end(start, self.batch_size)

    def next_batch(self) -> Batch:
        with self._app.database.reading():
            start, (head, _) = self.position(), self._app.recorder.head_and_time()
            if start >= head:
                return Batch(start, start, head, [])
            end = self.batch_end(start)
            return Batch(start, end, head, self._app.notification_log.select(start + 1, end - start, end))

    def decode(self, batch: Batch, topics: Container[str]) -> tuple[int, list[tuple[Notification, AnyEvent]]]:
        """The events of these topics, and the position that they reach: it stops before one of a newer release."""
        events = []
        for each in batch.notifications:
            if each.topic in topics or each.topic not in EVENTS:
                try:
                    events.append((each, self._app.mapper.to_domain_event(each)))
                except Unreadable:
                    where = {"stream": each.originator_id, "version": each.originator_version}
                    log.error(f"{self.name} leave out an unreadable event", **where)
                except Outdated:
                    if each.id - 1 <= batch.start:
                        raise
                    return each.id - 1, events
        return batch.end, events

    async def step(self) -> float:
        try:
            batch = await self._app.database.call(self.next_batch)
            self._reach(batch.start)
            if batch.end > batch.start:
                self._reach(await self.process(batch))
        except Overtaken:
            return await self.give_way()
        except Exception as error:
            self._reach(0, error)
            raise
        return 0 if self._reached < batch.head else IDLE

    async def give_way(self) -> float:
        """After another node was first. Returns how long to idle."""
        return 0

    async def wait_for(self, position: int, seconds: float = 10) -> None:
        """Return once the log has been followed up to a position. Meanwhile the follower yields to no burst."""
        if self._reached >= position:
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiters[waiter] = position
        self.loop.urgent.set()
        self.loop.wake()
        try:
            await asyncio.wait_for(waiter, seconds)
        except TimeoutError:
            raise Unavailable(f"The {self.name} are still catching up with the log.") from None
        finally:
            del self._waiters[waiter]
            if not self._waiters:
                self.loop.urgent.clear()

    def _reach(self, position: int, error: Exception | None = None) -> None:
        self._reached = position
        for waiter, wanted in self._waiters.items():
            if not waiter.done() and (error or wanted <= position):
                waiter.set_exception(error) if error else waiter.set_result(None)
