"""Aggregates and pydantic events that satisfy the protocols of `eventsourcing`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from eventsourcing.domain import OriginatorVersionError
from pydantic import Field

from timekept.domain.streams import id_of, split_stream, stream_name, workspace_of
from timekept.domain.values import Actor, Value

AGGREGATES: dict[str, type["Aggregate"]] = {}


@dataclass(slots=True)
class Aggregate:
    """State folded from events. Fields hold immutable values, so a shallow copy is a full one."""

    KIND: ClassVar[str]

    workspace: str
    id: str
    version: int = field(default=0, kw_only=True)

    def __init_subclass__(cls) -> None:
        AGGREGATES[cls.KIND] = cls

    @classmethod
    def from_event(cls, workspace: str, id: str, event: Any, /) -> Self:
        """The state after the stream's first event. Its fields set the aggregate's fields of the same name."""
        shared = {name: value for name, value in vars(event).items() if name in cls.__dataclass_fields__}
        return cls(workspace, id, **shared | event.derived())

    @classmethod
    def stream_of(cls, workspace: str, id: str) -> str:
        return stream_name(workspace, cls.KIND, id)

    @property
    def stream(self) -> str:
        return stream_name(self.workspace, self.KIND, self.id)

    def copy(self) -> Self:
        kind: Any = type(self)
        twin: Self = kind(*_arguments_of(kind)(self), version=self.version)
        return twin

    def state(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@cache
def _arguments_of(kind: type) -> Callable[[Aggregate], Any]:
    return attrgetter(*(each.name for each in fields(kind) if not each.kw_only))


A = TypeVar("A", bound=Aggregate)


class Event(Value, Generic[A]):
    """A fact. An aggregate's methods decide and events only assign, so a replay needs no clock and no rule.

    A field named `private` is stored but never published. To change an event's shape, raise
    `class_version` and add a static method `upcast_v1_v2(state)`.
    """

    TOPIC: ClassVar[str]
    class_version: ClassVar[int] = 1

    originator_id: str = Field(exclude=True)  # Both are columns of the log, not part of the state.
    originator_version: int = Field(exclude=True)
    at: datetime
    actor: Actor

    @property
    def workspace(self) -> str:
        return workspace_of(self.originator_id)

    @property
    def aggregate_id(self) -> str:
        return id_of(self.originator_id)

    def derived(self) -> dict[str, Any]:
        """The aggregate's other fields at first. Only an event that can begin a stream has them."""
        raise OriginatorVersionError(self.originator_version, 1)

    def apply(self, aggregate: A, /) -> None:
        """Change the aggregate."""

    def mutate(self, aggregate: A | None) -> A:
        version = aggregate.version + 1 if aggregate else 1
        if version != self.originator_version:
            raise OriginatorVersionError(self.originator_version, version)
        if aggregate is None:
            workspace, kind, id = split_stream(self.originator_id)
            aggregate = cast(A, AGGREGATES[kind].from_event(workspace, id, self))
        else:
            self.apply(aggregate)
        aggregate.version = version
        return aggregate


AnyEvent = Event[Any]
