"""One commit: the events of many commands, with the due times and tickets that follow from them."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

from eventsourcing.persistence import StoredEvent
from lru import LRU

from timekept.application.audit import commit_macs
from timekept.application.errors import Unreadable
from timekept.application.ports.storage import WorkQueue
from timekept.application.store.repository import SNAPSHOT_EVERY
from timekept.application.store.tickets import keep_ticket
from timekept.domain.aggregate import A, Aggregate, AnyEvent
from timekept.domain.run.run import Run
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Actor
from timekept.projections import due_times
from timekept.projections.tables import Rows

if TYPE_CHECKING:
    from timekept.application.store.timekept import Timekept

T = TypeVar("T")


class Transaction:
    """Work holds the log's lock from its first read, so what it reads is current until it commits."""

    def __init__(self, app: "Timekept", now: datetime, head: int, cache: "LRU[str, Aggregate]") -> None:
        self.storage = app.storage
        self.sql = app.database.sql
        self.now = now
        self.head = head
        self.events: list[AnyEvent] = []
        self.changed: dict[str, Aggregate] = {}
        self.due_times = Rows(due_times.VIEW.table)
        self.tickets = app.storage.queue.changes()
        self._app = app
        self._cache = cache
        self._seen: dict[str, Aggregate | Exception | None] = {}
        self._stored: list[StoredEvent] = []
        self._snapshots: dict[str, Aggregate] = {}
        self._flushed_events = self._flushed_writes = 0

    @property
    def edits(self) -> int:
        """Grows with everything that work adds to the commit, so refused work can be shown to have added nothing."""
        own_writes = self.sql.writes - self._flushed_writes
        return len(self.events) + own_writes + self.due_times.edits + self.tickets.edits

    def execute(self, actor: Actor, command: Callable[[UnitOfWork], T], *, keep: bool = True) -> T:
        """Run a command. If it raises, nothing of it is kept."""
        uow = UnitOfWork(self._lookup, self.now, actor)
        result = command(uow)
        if keep and uow.events:
            self._keep(uow)
        return result

    def result_or_error(self, work: Callable[..., T], *arguments: Any) -> T | Exception:
        """For a batch that goes on when one item fails. A database error is raised: it has ended the transaction."""
        try:
            return work(*arguments)
        except self.sql.errors:
            raise
        except Exception as error:
            return error

    def preload(self, streams: Iterable[str]) -> None:
        """Load many aggregates in one go."""
        seen, cache, wanted = self._seen, self._cache, []
        for stream in streams:
            if stream not in seen:
                seen[stream] = cached = cache.get(stream)
                if cached is None:
                    wanted.append(stream)
        if wanted:
            loaded = self._app.repository.get_many(wanted)
            seen.update(loaded)
            cache.update({stream: each for stream, each in loaded.items() if isinstance(each, Aggregate)})

    def peek(self, kind: type[A], stream: str) -> A | None:
        """An aggregate to read, never to change. None if it is missing or damaged."""
        if isinstance(found := self._seen.get(stream), kind):
            return found
        with suppress(Unreadable):
            return found if isinstance(found := self._lookup(stream), kind) else None
        return None

    def loadable(self, kind: type[A], streams: Collection[str]) -> list[A]:
        """Those that load, to read ahead with. Whatever keeps another from loading is raised when it is needed."""
        self.preload(streams)
        return [found for stream in streams if isinstance(found := self._seen[stream], kind)]

    def queue(self) -> WorkQueue:
        """The work queue, with this commit's changes so far."""
        self.flush()
        return self.storage.queue

    def flush(self) -> None:
        """Write what is pending. Call it before querying the log or the due times."""
        writes = self.sql.writes
        if stored := self._stored[self._flushed_events :]:
            self._app.recorder.insert_events(stored, after=self.head - len(stored))
            self._app.snapshots.take(self._snapshots.values())
            self._flushed_events, self._snapshots = len(self._stored), {}
        self.due_times.write(self.sql)
        self.tickets.write(self.sql)
        self._flushed_writes += self.sql.writes - writes

    def finish(self) -> None:
        self.flush()
        if self._stored:
            commit_macs.issue(self.storage, self._stored, self.head)
            self._app.database.announce()

    def _lookup(self, stream: str) -> Aggregate | None:
        if stream not in self._seen:
            self.preload((stream,))
        found = self._seen[stream]
        if isinstance(found, Exception):
            raise found
        return found

    def _keep(self, uow: UnitOfWork) -> None:
        self._stored += list(
            map(self._app.mapper.to_stored_event, uow.events)
        )  # First, since it alone can fail.
        self._seen.update(uow.changed)
        self.changed.update(uow.changed)
        self.events += uow.events
        for event in uow.events:
            self.head += 1
            stream = event.originator_id
            aggregate = uow.changed[stream]
            if event.originator_version % SNAPSHOT_EVERY == 0:
                self._snapshots[stream] = aggregate
            if isinstance(aggregate, Run):
                keep_ticket(self.tickets, aggregate, event, self._app.consumer_grace)
            elif fold := due_times.VIEW.folds.get(type(event).TOPIC):
                fold(self.due_times, event, self.head)
