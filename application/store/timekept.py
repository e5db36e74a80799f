"""The `eventsourcing` application: its mapper, recorders, repository and notification log."""

import asyncio
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeVar

from eventsourcing.application import Application
from eventsourcing.persistence import Notification
from eventsourcing.utils import Environment, EnvType

from timekept.application.errors import NodeUnfit
from timekept.application.ports.recorders import EventRecorder
from timekept.application.ports.storage import Storage
from timekept.application.store.mapper import EventMapper
from timekept.application.store.records import BACKED_UP_AT
from timekept.application.store.repository import BulkRepository, SnapshotMapper, SnapshotStore
from timekept.application.store.transaction import Transaction
from timekept.application.store.writer import Writer
from timekept.domain.aggregate import A, AnyEvent
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import SETUP

T = TypeVar("T")
Clock = Callable[[], datetime]
Listener = Callable[[Sequence[AnyEvent]], None]
# Two nodes can then differ by 10 s, which is as long as a lease outlasts its renewal.
_MAX_CLOCK_ERROR_SECONDS = 5


class Timekept(Application[str]):
    """Commands go through `run` and not through `save`, because they decide under the log's lock."""

    log_section_size = sys.maxsize  # Followers bound their own batches, in bytes too.
    mapper: EventMapper
    recorder: EventRecorder
    snapshots: SnapshotStore
    repository: BulkRepository

    def __init__(
        self, storage: Storage, clock: Clock, *, consumer_grace: float = 0, checks_clock: bool = False
    ) -> None:
        """`consumer_grace` is how long the sweep leaves a firing to the NATS consumer.

        With `checks_clock`, nothing is committed while `clock` is far from the database server's.
        """
        self.storage = storage
        self.database = storage.database
        self.clock = clock
        self.consumer_grace = consumer_grace
        self.grown = asyncio.Event()  # Set, and then replaced, whenever the log grows.
        self.writer = Writer(self)
        self._checks_clock = checks_clock
        self._listeners: list[Listener] = []
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        """Not the process's own variables, which may be meant for another application of the library."""
        return Environment(name, {"IS_SNAPSHOTTING_ENABLED": "y"})

    def construct_mapper(self) -> EventMapper:
        return EventMapper()

    def construct_recorder(self) -> EventRecorder:
        return self.storage.events

    def construct_snapshot_store(self) -> SnapshotStore:
        return SnapshotStore(SnapshotMapper(self.mapper.transcoder), self.storage.snapshots)

    def construct_repository(self) -> BulkRepository:
        return BulkRepository(self.events, snapshot_store=self.snapshots)

    async def run(self, work: Callable[[Transaction], T]) -> T:
        """Returns once the work is durable. Work may be run again, so it must touch nothing but its transaction."""
        return await self.writer.run(work)

    async def read(self, query: Callable[[], T]) -> T:
        """Call the repository, the notification log or a storage port, in a session that only reads."""
        return await self.database.read(lambda _: query())

    async def dry_run(self, command: Callable[[UnitOfWork], T]) -> T:
        """Run a command on the latest state, and keep nothing."""
        return await self.read(lambda: command(self.unit_of_work()))

    async def get(self, kind: type[A], workspace: str, id: str) -> A:
        return await self.dry_run(lambda uow: uow.get(kind, workspace, id))

    def unit_of_work(self) -> UnitOfWork:
        """One that is never committed."""
        return UnitOfWork(self.repository.find, self.clock(), SETUP)

    def event_at(self, position: int) -> Notification:
        return self.notification_log.select(position, 1)[0]

    def backed_up_at(self) -> datetime | None:
        """When the backup was made, if this store is one and no admin has confirmed it."""
        found = self.storage.meta.get(name=BACKED_UP_AT)
        return datetime.fromisoformat(found.value) if found else None

    def check_node(self) -> tuple[datetime, int]:
        """Returns the time and the log's head, unless this node is unfit to write."""
        now = self.clock()
        head, server_time = self.recorder.head_and_time()
        if self._checks_clock and server_time is not None:
            # The server read its clock between our two readings, however long the query took.
            ahead, behind = now.timestamp() - server_time, server_time - self.clock().timestamp()
            if max(ahead, behind) > _MAX_CLOCK_ERROR_SECONDS:
                raise NodeUnfit(
                    f"This node's clock is more than {_MAX_CLOCK_ERROR_SECONDS} s "
                    f"{'ahead of' if ahead > 0 else 'behind'} the database's, so it decides nothing. Set both right."
                )
        return now, head

    def subscribe(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def on_commit(self, events: Sequence[AnyEvent] = ()) -> None:
        """The events are not known when the commit was another node's."""
        self.grown.set()
        self.grown = asyncio.Event()
        for listener in self._listeners:
            listener(events)
