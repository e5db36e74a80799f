"""A node's one writer. It runs all the work that is waiting in one commit, so a burst shares its fsyncs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from lru import LRU

from timekept.application.errors import Outdated, Unavailable
from timekept.application.store.transaction import Transaction
from timekept.domain.aggregate import Aggregate, AnyEvent
from timekept.domain.errors import Refusal

if TYPE_CHECKING:
    from timekept.application.store.timekept import Timekept

T = TypeVar("T")
Work = Callable[[Transaction], Any]
CACHED_AGGREGATES = 350_000
_MAX_WORK_IN_A_COMMIT = 200


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, app: "Timekept") -> None:
        self._app = app
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._waiting: list[tuple[Work, asyncio.Future[Any]]] = []
        self._writing: asyncio.Task[None] | None = None
        # Only the writer's thread touches these. The cache is current as of `_cached_head`.
        self._cache: LRU[str, Aggregate] = LRU(CACHED_AGGREGATES)
        self._cached_head = 0

    async def run(self, work: Callable[[Transaction], T]) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_waiting())
        return await done

    async def close(self) -> None:
        for _, done in self._waiting:
            done.cancel()
        self._waiting.clear()
        if self._writing:
            await self._writing
        self._thread.shutdown()

    async def _write_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while group := self._waiting[:_MAX_WORK_IN_A_COMMIT]:
                del self._waiting[: len(group)]
                outcomes, events = await loop.run_in_executor(
                    self._thread, self._write, [w for w, _ in group]
                )
                for (_, done), (result, error) in zip(group, outcomes, strict=True):
                    if not done.cancelled():
                        done.set_exception(error) if error else done.set_result(result)
                if events:
                    loop.call_soon(self._app.on_commit, events)
        finally:
            self._writing = None

    def _write(self, group: list[Work]) -> tuple[list[_Outcome], list[AnyEvent]]:
        try:
            return self._commit(group)
        except Exception as error:
            if len(group) == 1 or (isinstance(error, Unavailable) and not isinstance(error, Outdated)):
                return [_Outcome(error=error)] * len(group), []
        # A fault in one piece of work must not fail those that shared its commit.
        alone = [self._write([work]) for work in group]
        return [outcomes[0] for outcomes, _ in alone], [event for _, events in alone for event in events]

    def _commit(self, group: list[Work]) -> tuple[list[_Outcome], list[AnyEvent]]:
        with self._app.database.writing() as sql:
            sql.lock("log")
            now, head = self._app.check_node()
            self._forget_what_others_changed(head)
            tx = Transaction(self._app, now, head, self._cache)
            outcomes = [_outcome_of(work, tx) for work in group]
            tx.finish()
        self._cache.update(tx.changed)
        self._cached_head = tx.head
        return outcomes, tx.events

    def _forget_what_others_changed(self, head: int) -> None:
        if not 0 <= head - self._cached_head <= len(self._cache):
            self._cache.clear()
        elif head > self._cached_head:
            for stream in self._app.recorder.streams_after(self._cached_head):
                self._cache.pop(stream, None)
        self._cached_head = head


def _outcome_of(work: Work, tx: Transaction) -> _Outcome:
    edits = tx.edits
    try:
        return _Outcome(work(tx))
    except (Refusal, Outdated) as refusal:
        if tx.edits != edits:
            raise  # That rolls the commit back, and the rest of its work is run again.
        return _Outcome(error=refusal)
