"""Aggregates and pydantic events that satisfy the protocols of `eventsourcing`."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

from eventsourcing.domain import OriginatorVersionError
from pydantic import Field

from timekept.domain.values import Actor, Value


@dataclass(slots=True)
class Aggregate:
    """State folded from events. Fields hold immutable values, so a shallow copy is a full one."""

    KIND: ClassVar[str]

    workspace: str
    id: str
    version: int = field(default=0, kw_only=True)

    @classmethod
    def stream_of(cls, workspace: str, id: str) -> str:
        """The aggregate's name in the log. The workspace comes first, so no lookup can leave it."""
        return f"{workspace}/{cls.KIND}/{id}"

    @property
    def stream(self) -> str:
        return f"{self.workspace}/{self.KIND}/{self.id}"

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
    """A fact. Commands decide and events only assign, so a replay needs no clock and no rule.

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
        return self.originator_id.partition("/")[0]

    @property
    def aggregate_id(self) -> str:
        return self.originator_id.rpartition("/")[2]

    def create(self, workspace: str, id: str) -> A:
        """Make the aggregate. Only a first event can."""
        raise OriginatorVersionError(self.originator_version, 1)

    def apply(self, aggregate: A, /) -> None:
        """Change the aggregate."""

    def mutate(self, aggregate: A | None) -> A:
        if aggregate is None:
            workspace, _, id = self.originator_id.split("/")
            aggregate = self.create(workspace, id)
        else:
            self.apply(aggregate)
        aggregate.version += 1
        if aggregate.version != self.originator_version:
            raise OriginatorVersionError(self.originator_version, aggregate.version)
        return aggregate


AnyEvent = Event[Any]
