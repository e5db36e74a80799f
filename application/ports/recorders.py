"""The recorders of `eventsourcing`, with the bulk paths that Timekept adds to them."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence

from eventsourcing.persistence import (
    AggregateRecorder,
    ApplicationRecorder,
    Notification,
    StoredEvent,
    TrackingRecorder,
)

from timekept.application.ports.database import Database
from timekept.projections.view import View

SHADOW = "_next"  # Ends the name of the table in which a view is rebuilt.
Address = tuple[str, int]  # A stream and a version.


class EventRecorder(ApplicationRecorder):
    """`insert_events` is told the log's head as `after`, and the events take the positions that follow it."""

    @abstractmethod
    def head_and_time(self) -> tuple[int, float | None]:
        """With the database server's clock, if there is a server. Raises if the store's format is newer."""

    @abstractmethod
    def select_after(self, addresses: Sequence[Address]) -> list[StoredEvent]:
        """The later events of each stream, in order."""

    @abstractmethod
    def select_at(self, addresses: Sequence[Address]) -> list[Notification]: ...

    @abstractmethod
    def sizes_at(self, addresses: Sequence[Address]) -> dict[str, int]:
        """In bytes, by stream."""

    @abstractmethod
    def select_of_workspace(self, workspace: str, after: int, limit: int) -> list[Notification]:
        """Fewer than `limit` if they are large."""

    @abstractmethod
    def head(self, workspace: str | None = None) -> int:
        """The position of the latest event, or of one workspace's latest. 0 if there is none."""

    @abstractmethod
    def batch_end(self, after: int, limit: int) -> int:
        """Where the next `limit` events end, or fewer if they are large, as those with a job input can be."""

    @abstractmethod
    def streams_after(self, position: int) -> list[str]: ...


class SnapshotRecorder(AggregateRecorder):
    """Keeps only the latest snapshot of a stream."""

    @abstractmethod
    def select_latest(self, streams: Collection[str]) -> list[StoredEvent]: ...

    @abstractmethod
    def not_of_topic(self, topic: str, after: str, limit: int) -> list[str]:
        """Streams, in order."""


class PositionRecorder(TrackingRecorder):
    """A follower may keep a note beside its position, and may be moved back."""

    @abstractmethod
    def note(self, name: str) -> str: ...

    @abstractmethod
    def move(self, name: str, position: int, note: str) -> None: ...


class ViewTables(TrackingRecorder):
    """The tables of some views, each tracked under its name."""

    database: Database
    views: Mapping[str, View]
    inline: bool  # The writer keeps these views, in the commit of their events.

    @abstractmethod
    def prepare(self) -> None:
        """Create what is missing, and begin to rebuild what has changed or is ahead of a restored log."""

    @abstractmethod
    def positions(self, *, strict: bool = True) -> dict[str, int]:
        """By table. If `strict`, it raises once a newer release has replaced one of the views."""

    @abstractmethod
    def lock(self) -> None:
        """Keep out all other writers of these tables."""

    @abstractmethod
    def begin_rebuild(self, names: Collection[str]) -> None: ...

    @abstractmethod
    def swap(self, name: str) -> None:
        """Make a rebuilt table the live one, unless another program is using either."""
