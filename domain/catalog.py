"""Every kind of aggregate and event, by the stable name under which it is stored and published."""

from collections.abc import Iterator

from timekept.domain.agent import Agent
from timekept.domain.base import Aggregate, AnyEvent, Event
from timekept.domain.run import Run
from timekept.domain.schedule import Schedule
from timekept.domain.suite import Suite
from timekept.domain.workspace import Workspace


def _named_events(base: type[AnyEvent]) -> Iterator[type[AnyEvent]]:
    for event in base.__subclasses__():
        if "TOPIC" in vars(event):
            yield event
        yield from _named_events(event)


AGGREGATES: dict[str, type[Aggregate]] = {
    kind.KIND: kind for kind in (Workspace, Agent, Suite, Schedule, Run)
}
EVENTS: dict[str, type[AnyEvent]] = {event.TOPIC: event for event in _named_events(Event)}
