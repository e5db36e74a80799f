"""One commit: the events of many commands, with the due times and tickets that follow from them."""

from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import TypeVar

from lru import LRU

from timekept.adapters.store import log, tickets
from timekept.adapters.store.counting_sql import CountingSql
from timekept.adapters.store.log import Damaged
from timekept.adapters.store.mapper import encode, new_tag
from timekept.adapters.store.schema import TICKETS
from timekept.adapters.store.tickets import Ticket
from timekept.domain.base import A, Aggregate, AnyEvent
from timekept.domain.changes import Changes
from timekept.domain.run import Run, RunClosed, RunDeclared, RunFinished, RunReported, StopRequested, StopSent
from timekept.domain.values import Actor
from timekept.projections import due_times
from timekept.projections.tables import Row, Rows, Sql

T = TypeVar("T")
_CHANGE_THE_TICKET = {kind.TOPIC for kind in (RunFinished, StopRequested, StopSent, RunReported, RunClosed)}


class Transaction:
    """Work holds the log's lock from its first read, so what it reads is current until it commits."""

    def __init__(
        self, sql: Sql, now: datetime, head: int, cache: "LRU[str, Aggregate]", consumer_grace: float
    ) -> None:
        self.sql = CountingSql(sql)
        self.now = now
        self.head = head
        self.events: list[AnyEvent] = []
        self.entries: list[Row] = []  # The same events, as they are stored.
        self.has_command = False  # Whether a caller, not one of the loops, caused any of them.
        self.changed: dict[str, Aggregate] = {}
        self.due_times = Rows(due_times.VIEW.table)
        self.tickets = Rows(TICKETS)
        self._uncounted_sql = sql
        self._cache = cache
        self._consumer_grace = consumer_grace
        self._seen: dict[str, Aggregate | Damaged | Exception | None] = {}
        self._tag = new_tag()
        self._written = 0
        self._snapshots: dict[str, Aggregate] = {}

    @property
    def edits(self) -> int:
        """Grows with everything that work adds to the commit."""
        return len(self.events) + self.sql.writes + self.due_times.edits + self.tickets.edits

    def preload(self, streams: Iterable[str]) -> None:
        """Load many aggregates in one go."""
        seen, cache, wanted = self._seen, self._cache, []
        for stream in streams:
            if stream not in seen:
                seen[stream] = cached = cache.get(stream)
                if cached is None:
                    wanted.append(stream)
        if wanted:
            loaded = log.load_each(self.sql, wanted)
            seen.update(loaded)
            cache.update({stream: each for stream, each in loaded.items() if isinstance(each, Aggregate)})

    def peek(self, kind: type[A], stream: str) -> A | None:
        """An aggregate to read, never to change. None if it is missing or damaged."""
        if stream not in self._seen:
            self.preload((stream,))
        found = self._seen[stream]
        if isinstance(found, Exception):
            raise found
        return found if isinstance(found, kind) else None

    def loadable(self, kind: type[A], streams: Collection[str]) -> list[A]:
        """Those that load, to read ahead with. Whatever keeps another from loading is raised when it is needed."""
        self.preload(streams)
        return [found for stream in streams if isinstance(found := self._seen[stream], kind)]

    def attempt(self, actor: Actor, command: Callable[[Changes], T], *, keep: bool = True) -> T:
        """Run a command. If it raises, nothing of it is kept."""
        changes = Changes(self._lookup, self.now, actor)
        result = command(changes)
        if keep and changes.events:
            self._keep(changes)
        return result

    def tickets_issued_since(self, event_count: int) -> list[Ticket]:
        """Those of the runs declared after this commit's first events, as they were issued."""
        declared = (each for each in self.events[event_count:] if type(each) is RunDeclared)
        return [tickets.first(event, self.now.timestamp()) for event in declared]

    def flush(self) -> None:
        """Write what is pending. Call it before querying the log, the due times or the tickets."""
        sql = self._uncounted_sql  # What is pending may be earlier work's.
        if unwritten := self.entries[self._written :]:
            log.append(sql, unwritten)
            log.save_snapshots(sql, self._snapshots.values())
            self._written, self._snapshots = len(self.entries), {}
        self.due_times.write(sql)
        self.tickets.write(sql)

    def reraise_if_lost(self, error: Exception) -> None:
        """For work that carries on after one item fails: a database error has ended the whole transaction."""
        if isinstance(error, self.sql.errors):
            raise error

    def _lookup(self, stream: str) -> Aggregate | None:
        if stream not in self._seen:
            self.preload((stream,))
        found = self._seen[stream]
        if isinstance(found, Damaged):
            raise found.error()
        if isinstance(found, Exception):
            raise found
        return found

    def _keep(self, changes: Changes) -> None:
        states = [encode(event, self._tag) for event in changes.events]  # First, since it alone can fail.
        self._seen.update(changes.changed)
        self.changed.update(changes.changed)
        self.events += changes.events
        self.has_command |= changes.actor.kind != "system"
        for event, state in zip(changes.events, states, strict=True):
            self.head += 1
            stream, version, topic = event.originator_id, event.originator_version, type(event).TOPIC
            self.entries.append((self.head, stream, version, topic, state))
            aggregate = changes.changed[stream]
            if version % log.SNAPSHOT_EVERY == 0:
                self._snapshots[stream] = aggregate
            if isinstance(aggregate, Run):
                self._keep_ticket(aggregate, topic)
            elif fold := due_times.VIEW.folds.get(topic):
                fold(self.due_times, event, self.head)

    def _keep_ticket(self, run: Run, topic: str) -> None:
        if topic == RunDeclared.TOPIC:
            grace = self._consumer_grace if run.schedule_id else 0
            tickets.issue(self.tickets, run, "start", self.now.timestamp() + grace)
        elif topic in _CHANGE_THE_TICKET:
            if not run.needs_work:
                self.tickets.delete(run.stream)
            elif not run.is_open:
                tickets.issue(self.tickets, run, "close", self.now.timestamp())
