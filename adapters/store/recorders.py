"""The recorders' bulk paths, in the SQL that both databases share."""

from collections.abc import Collection, Sequence
from itertools import starmap
from typing import Any

from eventsourcing.persistence import Notification, StoredEvent, Tracking

from timekept.adapters.store.schema import FORMAT_QUERY, SNAPSHOTS, require_current_format
from timekept.application.ports.database import Database
from timekept.application.ports.recorders import Address, EventRecorder, PositionRecorder, SnapshotRecorder
from timekept.projections.paging import matching
from timekept.projections.tables import Columns, Row, Sql, column, one, with_keys

_MAX_BATCH_BYTES = 8 << 20
_ADDRESSES: Columns = {"stream": "text", "version": "int"}
_AT = "FROM batch CROSS JOIN stored_events WHERE originator_id = batch.stream AND originator_version {} batch.version"
EVENT_COLUMNS = "originator_id, originator_version, topic, state"


class BulkEventRecorder(EventRecorder):
    """To be mixed into the library's recorder for each database."""

    database: Database

    def head_and_time(self) -> tuple[int, float | None]:
        sql = self.database.sql
        head, format, time = sql.all(
            f"SELECT max({sql.position}), ({FORMAT_QUERY}), {sql.clock} FROM stored_events"
        )[0]
        require_current_format(format)
        return head or 0, time

    def select_after(self, addresses: Sequence[Address]) -> list[StoredEvent]:
        rows = self.database.sql.batch(_ADDRESSES, addresses, f"SELECT {EVENT_COLUMNS} {_AT.format('>')}")
        return list(starmap(StoredEvent, sorted(rows)))

    def select_at(self, addresses: Sequence[Address]) -> list[Notification]:
        sql = self.database.sql
        query = f"SELECT {EVENT_COLUMNS}, stored_events.{sql.position} {_AT.format('=')}"
        return list(starmap(Notification, sql.batch(_ADDRESSES, addresses, query)))

    def sizes_at(self, addresses: Sequence[Address]) -> dict[str, int]:
        return dict(
            self.database.sql.batch(
                _ADDRESSES, addresses, f"SELECT batch.stream, length(state) {_AT.format('=')}"
            )
        )

    def select_of_workspace(self, workspace: str, after: int, limit: int) -> list[Notification]:
        sql = self.database.sql
        end = self.batch_end(after, limit, workspace)
        where = f"{sql.workspace} = ? AND {sql.position} > ? AND {sql.position} <= ?"
        query = (
            f"SELECT {EVENT_COLUMNS}, {sql.position} FROM stored_events WHERE {where} ORDER BY {sql.position}"
        )
        return list(starmap(Notification, sql.all(query, (workspace, after, end)))) if end > after else []

    def head(self, workspace: str | None = None) -> int:
        sql = self.database.sql
        where, params = matching({f"{sql.workspace} = ?": workspace or None})
        return (
            one(sql, f"SELECT {sql.position} FROM stored_events {where} ORDER BY 1 DESC LIMIT 1", params) or 0
        )

    def batch_end(self, after: int, limit: int, workspace: str | None = None) -> int:
        sql = self.database.sql
        where, params = matching({f"{sql.workspace} = ?": workspace, f"{sql.position} > ?": after})
        ahead = f"SELECT {sql.position} AS place, length(state) AS size FROM stored_events {where} ORDER BY 1 LIMIT ?"
        while True:
            end, size = sql.all(f"SELECT max(place), sum(size) FROM ({ahead}) AS ahead", (*params, limit))[0]
            if limit == 1 or (size or 0) <= _MAX_BATCH_BYTES:
                return end or after
            limit //= 2

    def streams_after(self, position: int) -> list[str]:
        sql = self.database.sql
        return column(sql, f"SELECT originator_id FROM stored_events WHERE {sql.position} > ?", (position,))


class SqlSnapshots(SnapshotRecorder):
    def __init__(self, database: Database) -> None:
        self._database = database

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> None:
        SNAPSHOTS.insert(
            self._database.sql, [tuple(vars(each).values()) for each in stored_events], "replace"
        )

    def select_events(self, originator_id: Any, *, lte: int | None = None, **_: Any) -> list[StoredEvent]:
        return [
            each
            for each in self.select_latest([originator_id])
            if lte is None or each.originator_version <= lte
        ]

    def select_latest(self, streams: Collection[str]) -> list[StoredEvent]:
        query = "SELECT s.stream, version, shape, state FROM batch CROSS JOIN snapshots s WHERE s.stream = batch.stream"
        return list(starmap(StoredEvent, with_keys(self._database.sql, "stream", streams, query)))

    def not_of_topic(self, topic: str, after: str, limit: int) -> list[str]:
        query = "SELECT stream FROM snapshots WHERE stream > ? AND shape <> ? ORDER BY stream LIMIT ?"
        return column(self._database.sql, query, (after, topic, limit))


class SqlPositions(PositionRecorder):
    def __init__(self, database: Database) -> None:
        self._database = database

    def max_tracking_id(self, application_name: str) -> int:
        return int(
            one(self._database.sql, "SELECT position FROM positions WHERE name = ?", (application_name,))
        )

    def insert_tracking(self, tracking: Tracking) -> None:
        statement = "UPDATE positions SET position = ? WHERE name = ?"
        self._database.sql.execute(statement, (tracking.notification_id, tracking.application_name))

    def note(self, name: str) -> str:
        return one(self._database.sql, "SELECT note FROM positions WHERE name = ?", (name,)) or ""

    def move(self, name: str, position: int, note: str) -> None:
        self._database.sql.execute(
            "UPDATE positions SET position = ?, note = ? WHERE name = ?", (position, note, name)
        )


def append_events(sql: Sql, rows: Sequence[Row]) -> None:
    """Each row begins with its position. The key on stream and version refuses a second writer of one version."""
    columns: Columns = {"n": "int", **_ADDRESSES, "topic": "text", "state": "bytes"}
    sql.batch(
        columns, rows, f"INSERT INTO stored_events ({sql.position}, {EVENT_COLUMNS}) SELECT * FROM batch"
    )
