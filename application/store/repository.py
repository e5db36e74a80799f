"""Aggregates from their snapshots and events: one at a time as the library does it, or many at once."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from hashlib import sha256
from typing import Any, NamedTuple, cast

from eventsourcing.application import AggregateNotFoundError, Repository
from eventsourcing.domain import OriginatorVersionError
from eventsourcing.persistence import EventStore, Mapper, StoredEvent
from pydantic import TypeAdapter

from timekept.application.errors import Unreadable
from timekept.application.ports.recorders import EventRecorder, SnapshotRecorder
from timekept.application.store.mapper import unreadable
from timekept.domain.aggregate import A, Aggregate, AnyEvent
from timekept.domain.catalog import KINDS
from timekept.domain.grading.grading import Grading
from timekept.domain.schedule.timetable import Timetable
from timekept.domain.streams import split_stream

SNAPSHOT_EVERY = 16
_ADAPTERS: dict[str, TypeAdapter[Any]] = {kind.KIND: TypeAdapter(kind) for kind in KINDS}
# Snapshots of another shape are ignored, so changing an aggregate needs no migration.
_FIELDS = [*([each.name for each in fields(kind)] for kind in KINDS), Grading._fields, Timetable._fields]
SNAPSHOT_SHAPE = sha256(str(_FIELDS).encode()).hexdigest()[:8]


class Snapshot(NamedTuple):
    originator_id: str
    originator_version: int
    aggregate: Aggregate

    def mutate(self, _: None) -> Aggregate:
        return self.aggregate


class SnapshotMapper(Mapper[str]):
    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        stream, version, aggregate = domain_event
        return StoredEvent(stream, version, SNAPSHOT_SHAPE, _ADAPTERS[aggregate.KIND].dump_json(aggregate))

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        """None for a snapshot that cannot be used. The events are the truth, and still there."""
        stream = str(stored_event.originator_id)
        with suppress(ValueError):
            if stored_event.topic == SNAPSHOT_SHAPE:
                aggregate = _ADAPTERS[split_stream(stream)[1]].validate_json(stored_event.state)
                return Snapshot(stream, aggregate.version, aggregate)
        return None


class SnapshotStore(EventStore[str]):
    recorder: SnapshotRecorder

    def get(self, originator_id: str, **bounds: Any) -> Iterator[Any]:
        return filter(None, super().get(originator_id, **bounds))

    def take(self, aggregates: Iterable[Aggregate]) -> None:
        self.put([cast(Any, Snapshot(each.stream, each.version, each)) for each in aggregates])

    def get_many(self, streams: Collection[str]) -> Iterator[Any]:
        return filter(None, map(self.mapper.to_domain_event, self.recorder.select_latest(streams)))


class BulkRepository(Repository[str]):
    snapshot_store: SnapshotStore

    def find(self, stream: str) -> Aggregate | None:
        try:
            return cast(Aggregate, self.get(stream))
        except AggregateNotFoundError:
            return None
        except OriginatorVersionError:
            raise unreadable(stream, "an event is missing") from None

    def get_many(self, streams: Collection[str]) -> dict[str, Aggregate | Exception]:
        """In two queries. One that does not load has its error in its place, so that the others still do."""
        loaded = {each.originator_id: each.aggregate for each in self.snapshot_store.get_many(streams)}
        recorder = cast(EventRecorder, self.event_store.recorder)
        for stored in recorder.select_after([(s, loaded[s].version if s in loaded else 0) for s in streams]):
            stream = stored.originator_id
            if not isinstance(aggregate := loaded.get(stream), Exception):
                try:
                    loaded[stream] = cast(AnyEvent, self.event_store.mapper.to_domain_event(stored)).mutate(
                        aggregate
                    )
                except OriginatorVersionError:
                    loaded[stream] = unreadable(str(stream), "an event is missing")
                except Exception as error:
                    loaded[stream] = error
        return loaded

    def readable(self, kind: type[A], streams: Collection[str]) -> list[A]:
        """Those that exist and are not damaged, in the order given. Raises if a newer release wrote part of one."""
        loaded = self.get_many(streams)
        for found in loaded.values():
            if isinstance(found, Exception) and not isinstance(found, Unreadable):
                raise found
        return [each for each in map(loaded.get, streams) if isinstance(each, kind)]

    def damaged(self, streams: Collection[str]) -> list[str]:
        return [stream for stream, found in self.get_many(streams).items() if isinstance(found, Unreadable)]
