"""What the rest of the service needs from SQLite or PostgreSQL."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

from timekept.projections.tables import Sql

T = TypeVar("T")
THREADS = 6


class Unavailable(Exception):
    """The database cannot serve now. A write that ends this way may or may not be stored."""


class BrokerAway(Unavailable):
    """NATS cannot serve now. Jobs still start without it."""


class CannotStart(Exception):
    """The settings or the stored data rule out a start. The message says what to do."""


class Database(ABC):
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="database")

    @abstractmethod
    def reading(self) -> AbstractContextManager[Sql]:
        """A connection on which each statement sees the latest commit."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Sql]:
        """One transaction."""

    @abstractmethod
    def create_log(self, sql: Sql) -> None:
        """Create `stored_events`, as the recorder of `eventsourcing` lays it out."""

    @abstractmethod
    def has_table(self, sql: Sql, name: str) -> bool: ...

    def reserve(self, sql: Sql, table: str) -> bool:
        """Have a table to oneself, to drop or rename it. False while another program keeps it in use."""
        return True

    @abstractmethod
    def announce(self, sql: Sql) -> None:
        """Tell other nodes, once this transaction commits, that the log has grown."""

    @abstractmethod
    async def listen(self, on_growth: Callable[[], None]) -> None:
        """Call back whenever another node announces, for as long as there can be another node."""

    @abstractmethod
    def tidy(self) -> None:
        """Upkeep that is best done while nothing is due."""

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    async def call(self, blocking: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, blocking)

    async def read(self, query: Callable[[Sql], T]) -> T:
        return await self.call(lambda: _within(self.reading(), query))

    async def write(self, work: Callable[[Sql], T]) -> T:
        return await self.call(lambda: _within(self.writing(), work))


def _within(session: AbstractContextManager[Sql], work: Callable[[Sql], T]) -> T:
    with session as sql:
        return work(sql)
