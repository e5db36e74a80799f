"""What a command runs in: the time, the actor, the aggregates that it reads and the events that it records."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from timekept.domain.aggregate import A, Aggregate, AnyEvent, Event
from timekept.domain.errors import NotFound
from timekept.domain.streams import id_of, stream_name
from timekept.domain.values import Actor


class UnitOfWork:
    """Hands out private copies of aggregates, so a refused command leaves no trace."""

    def __init__(self, lookup: Callable[[str], Aggregate | None], now: datetime, actor: Actor) -> None:
        self.now = now
        self.actor = actor
        self.events: list[AnyEvent] = []
        self.changed: dict[str, Aggregate] = {}
        self._lookup = lookup
        self._copies: dict[str, Any] = {}

    def find(self, kind: type[A], workspace: str, id: str) -> A | None:
        aggregate: A | None = self._copy_of(stream_name(workspace, kind.KIND, id))
        return aggregate

    def get(self, kind: type[A], workspace: str, id: str) -> A:
        return self.at(kind, stream_name(workspace, kind.KIND, id))

    def at(self, kind: type[A], stream: str) -> A:
        aggregate: A | None = self._copy_of(stream)
        if aggregate is None:
            raise NotFound(kind.KIND, id_of(stream))
        return aggregate

    def create(self, kind: type[A], workspace: str, id: str, event: type[Event[A]], /, **facts: Any) -> A:
        stream = kind.stream_of(workspace, id)
        aggregate = self._copies[stream] = self._trigger(stream, None, event, facts)
        return aggregate

    def record(self, aggregate: A, event: type[Event[A]], /, **facts: Any) -> None:
        self._trigger(aggregate.stream, aggregate, event, facts)

    def _copy_of(self, stream: str) -> Any:
        aggregate = self._copies.get(stream)
        if aggregate is None and (stored := self._lookup(stream)) is not None:
            aggregate = self._copies[stream] = stored.copy()
        return aggregate

    def _trigger(self, stream: str, aggregate: A | None, kind: type[Event[A]], facts: dict[str, Any]) -> A:
        facts["originator_id"] = stream
        facts["originator_version"] = aggregate.version + 1 if aggregate else 1
        facts["at"] = self.now
        facts["actor"] = self.actor
        event: Event[A] = kind.__pydantic_validator__.validate_python(facts)
        aggregate = self.changed[stream] = event.mutate(aggregate)
        self.events.append(event)
        return aggregate
