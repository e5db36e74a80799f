"""Bulk reads and writes of the event log. The recorders of `eventsourcing` go one aggregate at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any, NamedTuple

from eventsourcing.domain import OriginatorVersionError
from pydantic import TypeAdapter

from timekept.adapters.store.errors import Unreadable
from timekept.adapters.store.mapper import decode
from timekept.adapters.store.schema import SNAPSHOTS
from timekept.domain.base import Aggregate, AnyEvent
from timekept.domain.catalog import AGGREGATES, EVENTS
from timekept.projections.tables import Columns, Row, Sql, one

SNAPSHOT_EVERY = 16
_BATCH_BYTES = 16 << 20
ENTRY_COLUMNS = "e.originator_id, e.originator_version, e.topic, e.state"

_ADAPTERS: dict[str, TypeAdapter[Any]] = {name: TypeAdapter(kind) for name, kind in AGGREGATES.items()}
# Snapshots of another shape are ignored, so changing an aggregate needs no migration.
_SHAPE = sha256(
    str([[each.name for each in fields(kind)] for kind in AGGREGATES.values()]).encode()
).hexdigest()[:8]
_STREAMS: Columns = {"stream": "text"}


class Entry(NamedTuple):
    """An event as it is stored."""

    position: int
    stream: str
    version: int
    topic: str
    state: bytes

    @property
    def workspace(self) -> str:
        return self.stream.partition("/")[0]

    def event(self) -> AnyEvent:
        return decode(self.stream, self.version, self.topic, self.state)


@dataclass(frozen=True)
class Damaged:
    """Stands in for an aggregate that does not load, so that the others of its batch still do."""

    stream: str
    cause: str

    def error(self) -> Unreadable:
        return Unreadable(f"The events of {self.stream} cannot be read ({self.cause}).")


def head(sql: Sql) -> int:
    return one(sql, f"SELECT max({sql.position}) FROM stored_events") or 0


def append(sql: Sql, entries: Sequence[Row]) -> None:
    """Rows are as in `Entry`. The key on stream and version refuses a second writer of the same version."""
    columns: Columns = {"n": "int", "stream": "text", "version": "int", "topic": "text", "state": "bytes"}
    target = f"stored_events ({sql.position}, originator_id, originator_version, topic, state)"
    sql.batch(columns, entries, f"INSERT INTO {target} SELECT * FROM batch")


def select(sql: Sql, clauses: str, params: Sequence[Any] = ()) -> list[Entry]:
    """`clauses` begin with FROM, and call the log `e`."""
    return list(map(Entry._make, sql.all(f"SELECT e.{sql.position}, {ENTRY_COLUMNS} {clauses}", params)))


def after(sql: Sql, position: int, limit: int) -> list[Entry]:
    return select(
        sql, f"FROM stored_events e WHERE e.{sql.position} > ? ORDER BY 1 LIMIT ?", (position, limit)
    )


def between(sql: Sql, after: int, until: int) -> list[Entry]:
    where = f"e.{sql.position} > ? AND e.{sql.position} <= ?"
    return select(sql, f"FROM stored_events e WHERE {where} ORDER BY 1", (after, until))


def batch_end(sql: Sql, after: int, limit: int) -> int:
    """Where the next `limit` entries end, or fewer if they are large, as those that hold a job input can be."""
    place = sql.position
    ahead = f"SELECT {place} AS place, length(state) AS size FROM stored_events WHERE {place} > ? ORDER BY 1"
    query = f"SELECT max(place), sum(size) FROM ({ahead} LIMIT ?) AS ahead"
    while True:
        end, size = sql.all(query, (after, limit))[0]
        if limit == 1 or (size or 0) <= _BATCH_BYTES:
            return end or after
        limit //= 2


def of_topics(sql: Sql, topics: Sequence[str], after: int, until: int) -> list[Row]:
    """Rows are as in `Entry`. Those of unknown topics come too, so that no reader passes one unawares."""
    query = f"SELECT e.{sql.position}, {ENTRY_COLUMNS} {_stretch(sql, topics)} ORDER BY 1"
    return sql.all(query, (after, until))


def few_of_workspace(
    sql: Sql, workspace: str, topics: Sequence[str], after: int, until: int, most: int
) -> list[Row] | None:
    """As `of_topics` for one workspace, or None if they are more than a batch."""
    # substr keeps the planner off the key, along which it would read the workspace's whole history.
    theirs = f"{_stretch(sql, topics)} AND substr(e.originator_id, 1, {len(workspace) + 1}) = ?"
    sizes = sql.all(
        f"SELECT e.{sql.position}, length(e.state) {theirs} LIMIT ?",
        (after, until, f"{workspace}/", most + 1),
        width=2,
    )
    if len(sizes) > most or sum(size for _, size in sizes) > _BATCH_BYTES:
        return None
    query = f"SELECT e.{sql.position}, {ENTRY_COLUMNS} FROM batch CROSS JOIN stored_events e WHERE e.{sql.position} = n"
    return sorted(sql.batch({"n": "int"}, [(position,) for position, _ in sizes], query))


def _stretch(sql: Sql, topics: Sequence[str]) -> str:
    place, others = f"e.{sql.position}", ", ".join(f"'{topic}'" for topic in EVENTS if topic not in topics)
    return f"FROM stored_events e WHERE {place} > ? AND {place} <= ? AND e.topic NOT IN ({others})"


def streams_after(sql: Sql, position: int) -> list[str]:
    query = f"SELECT originator_id FROM stored_events WHERE {sql.position} > ?"
    return [stream for (stream,) in sql.all(query, (position,))]


def history(sql: Sql, stream: str) -> list[Entry]:
    return select(
        sql, "FROM stored_events e WHERE e.originator_id = ? ORDER BY e.originator_version", (stream,)
    )


def first_entries(sql: Sql, streams: Collection[str]) -> list[Entry]:
    query = (
        f"SELECT e.{sql.position}, {ENTRY_COLUMNS} FROM batch CROSS JOIN stored_events e "
        "WHERE e.originator_id = batch.stream AND e.originator_version = 1"
    )
    return list(map(Entry._make, sql.batch(_STREAMS, [(stream,) for stream in streams], query)))


def load(sql: Sql, streams: Collection[str]) -> dict[str, Aggregate | Damaged]:
    """The aggregates that exist. Raises if one has events of a newer release."""
    loaded = {}
    for stream, found in load_each(sql, streams).items():
        if isinstance(found, Exception):
            raise found
        loaded[stream] = found
    return loaded


def load_each(sql: Sql, streams: Collection[str]) -> dict[str, Aggregate | Damaged | Exception]:
    """Each from its snapshot and the few events since, or else the error that kept this node from loading it."""
    loaded: dict[str, Any] = {}
    since = dict.fromkeys(streams, 0)
    query = "SELECT s.stream, s.state FROM batch CROSS JOIN snapshots s WHERE s.stream = batch.stream AND s.shape = ?"
    for stream, state in sql.batch(_STREAMS, [(stream,) for stream in since], query, (_SHAPE,)):
        try:
            loaded[stream] = _ADAPTERS[stream.split("/")[1]].validate_json(state)
        except ValueError:
            continue  # The events are the truth, and still there.
        since[stream] = loaded[stream].version
    query = (
        f"SELECT {ENTRY_COLUMNS} FROM batch CROSS JOIN stored_events e "
        "WHERE e.originator_id = batch.stream AND e.originator_version > batch.version"
    )
    rows = sql.batch({"stream": "text", "version": "int"}, list(since.items()), query)
    for stream, version, topic, state in sorted(rows):
        aggregate = loaded.get(stream)
        if aggregate is None or isinstance(aggregate, Aggregate):
            try:
                loaded[stream] = _after(aggregate, stream, version, topic, state)
            except Exception as error:
                loaded[stream] = error
    return loaded


def _after(
    aggregate: Aggregate | None, stream: str, version: int, topic: str, state: bytes
) -> Aggregate | Damaged:
    try:
        event = decode(stream, version, topic, state)
    except ValueError as error:
        return Damaged(stream, f"{type(error).__name__} at version {version}")
    try:
        changed: Aggregate = event.mutate(aggregate)
    except OriginatorVersionError:
        return Damaged(stream, f"an event is missing before version {version}")
    return changed


def save_snapshots(sql: Sql, aggregates: Collection[Aggregate]) -> None:
    rows = [(each.stream, each.version, _SHAPE, _ADAPTERS[each.KIND].dump_json(each)) for each in aggregates]
    SNAPSHOTS.insert(sql, rows, "replace")
