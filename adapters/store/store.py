"""The event store. One writer runs whatever work is waiting in one commit, so a burst shares its fsyncs."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from lru import LRU

from timekept.adapters.store import log, vouchers
from timekept.adapters.store.database import Database, Unavailable
from timekept.adapters.store.errors import NodeUnfit, Outdated
from timekept.adapters.store.schema import FORMAT_QUERY, require_current_format, set_mark
from timekept.adapters.store.transaction import Transaction
from timekept.adapters.store.vault import Vault
from timekept.domain.base import A, Aggregate, AnyEvent
from timekept.domain.changes import Changes
from timekept.domain.errors import Refusal
from timekept.domain.values import SETUP, Actor
from timekept.projections.tables import Sql

T = TypeVar("T")
Clock = Callable[[], datetime]
Work = Callable[[Transaction], Any]
CACHED_AGGREGATES = 350_000
_MOST_WORK_IN_A_COMMIT = 200
# Two nodes can then differ by 10 s, which is as long as a lease outlasts its renewal.
_MAX_CLOCK_ERROR_SECONDS = 5


class _Outcome(NamedTuple):
    result: Any = None
    error: Exception | None = None


class Store:
    def __init__(
        self,
        database: Database,
        vault: Vault,
        clock: Clock,
        consumer_grace: float = 0,
        *,
        checks_clock: bool = False,
    ) -> None:
        """`consumer_grace` is how long the sweep leaves a firing to the NATS consumer.

        With `checks_clock`, nothing is committed while `clock` is far from the database server's.
        """
        self.database = database
        self.clock = clock
        self.listeners: list[Callable[[Sequence[AnyEvent]], None]] = []
        self._vault = vault
        self._checks_clock = checks_clock
        self._consumer_grace = consumer_grace
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._waiting: list[tuple[Work, asyncio.Future[Any]]] = []
        self._writing: asyncio.Task[None] | None = None
        # Only the writer's thread touches these. The cache is current as of `_cached_head`.
        self._cache: LRU[str, Aggregate] = LRU(CACHED_AGGREGATES)
        self._cached_head = 0

    async def run(self, work: Callable[[Transaction], T]) -> T:
        """Returns once the work is durable. Work may be run again, so it must touch nothing but its transaction."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        if self._writing is None:
            self._writing = asyncio.create_task(self._write_waiting())
        return await done

    async def execute(self, actor: Actor, command: Callable[[Changes], T]) -> T:
        return await self.run(lambda transaction: transaction.attempt(actor, command))

    async def imagine(self, command: Callable[[Changes], T]) -> T:
        """Run a command on the latest state, and keep nothing."""
        return await self.database.read(lambda sql: command(self.changes_on(sql)))

    async def get(self, kind: type[A], workspace: str, id: str) -> A:
        return await self.imagine(lambda changes: changes.get(kind, workspace, id))

    def changes_on(self, sql: Sql) -> Changes:
        def lookup(stream: str) -> Aggregate | None:
            found = log.load(sql, (stream,)).get(stream)
            if isinstance(found, log.Damaged):
                raise found.error()
            return found

        return Changes(lookup, self.clock(), SETUP)

    def check_node(self, sql: Sql) -> tuple[datetime, int]:
        """Returns the time and the log's head, in one round trip, unless this node is unfit to write."""
        query = f"SELECT max({sql.position}), ({FORMAT_QUERY}), {sql.clock} FROM stored_events"
        now = self.clock()
        head, format, server_time = sql.all(query)[0]
        require_current_format(format)
        if self._checks_clock and server_time is not None:
            # The server read its clock between our two readings, however long the query took.
            ahead, behind = now.timestamp() - server_time, server_time - self.clock().timestamp()
            if max(ahead, behind) > _MAX_CLOCK_ERROR_SECONDS:
                raise NodeUnfit(
                    f"This node's clock is more than {_MAX_CLOCK_ERROR_SECONDS} s "
                    f"{'ahead of' if ahead > 0 else 'behind'} the database's, so it decides nothing. Set both right."
                )
        return now, head or 0

    async def close(self) -> None:
        for _, done in self._waiting:
            done.cancel()
        self._waiting.clear()
        if self._writing:
            await self._writing
        self._thread.shutdown()

    async def _write_waiting(self) -> None:
        try:
            while self._waiting:
                group = self._waiting[:_MOST_WORK_IN_A_COMMIT]
                del self._waiting[:_MOST_WORK_IN_A_COMMIT]
                outcomes, events = await asyncio.get_running_loop().run_in_executor(
                    self._thread, self._write, [work for work, _ in group]
                )
                for (_, done), outcome in zip(group, outcomes, strict=True):
                    if not done.cancelled():
                        done.set_exception(outcome.error) if outcome.error else done.set_result(
                            outcome.result
                        )
                for listener in self.listeners if events else ():
                    asyncio.get_running_loop().call_soon(listener, events)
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
        with self.database.writing() as sql:
            sql.lock("log")
            now, head = self.check_node(sql)
            self._forget_what_others_changed(sql, head)
            transaction = Transaction(sql, now, head, self._cache, self._consumer_grace)
            outcomes = [_outcome_of(work, transaction) for work in group]
            transaction.flush()
            if transaction.events:
                vouchers.issue(sql, self._vault, transaction.entries)
                self.database.announce(sql)
                if transaction.has_command:
                    set_mark(sql, "command", transaction.head)
        self._cache.update(transaction.changed)
        self._cached_head = transaction.head
        return outcomes, transaction.events

    def _forget_what_others_changed(self, sql: Sql, head: int) -> None:
        if not 0 <= head - self._cached_head <= len(self._cache):
            self._cache.clear()
        elif head > self._cached_head:
            for stream in log.streams_after(sql, self._cached_head):
                self._cache.pop(stream, None)
        self._cached_head = head


def _outcome_of(work: Work, transaction: Transaction) -> _Outcome:
    edits = transaction.edits
    try:
        return _Outcome(work(transaction))
    except (Refusal, Outdated) as refusal:
        if transaction.edits != edits:
            raise  # That rolls the commit back, and the rest of its work is run again.
        return _Outcome(error=refusal)
