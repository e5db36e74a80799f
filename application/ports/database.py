"""Sessions on a database, and the threads that they run on."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from timekept.projections.tables import Sql

T = TypeVar("T")
THREADS = 6


class Database(ABC):
    """A thread has one current session. The recorders and the other storage ports all work in it."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(THREADS, thread_name_prefix="database")
        self._current = threading.local()

    @abstractmethod
    def open_session(self, *, write: bool) -> AbstractContextManager[Sql]:
        """A write is one transaction. In a read, each statement sees the latest commit."""

    @abstractmethod
    def announce(self) -> None:
        """Tell other nodes, once this transaction commits, that the log has grown."""

    @abstractmethod
    async def listen(self, on_growth: Callable[[], None]) -> None:
        """Call back whenever another node announces, for as long as there can be another node."""

    @property
    def sql(self) -> Sql:
        """The current session."""
        sql: Sql = self._current.session[0]
        return sql

    def reading(self) -> AbstractContextManager[Sql]:
        return self._join_or_open(write=False)

    def writing(self) -> AbstractContextManager[Sql]:
        return self._join_or_open(write=True)

    async def call(self, blocking: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, blocking)

    async def read(self, query: Callable[[Sql], T]) -> T:
        return await self.call(lambda: _within(self.reading(), query))

    async def write(self, work: Callable[[Sql], T]) -> T:
        return await self.call(lambda: _within(self.writing(), work))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    @contextmanager
    def _join_or_open(self, *, write: bool) -> Iterator[Sql]:
        outer = getattr(self._current, "session", None)
        if outer and (outer[1] or not write):
            yield outer[0]
            return
        with self.open_session(write=write) as sql:
            self._current.session = sql, write
            try:
                yield sql
            finally:
                self._current.session = outer


def _within(session: AbstractContextManager[Sql], work: Callable[[Sql], T]) -> T:
    with session as sql:
        return work(sql)
