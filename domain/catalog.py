"""Every kind of aggregate and event. An event is stored and published under its `TOPIC`."""

from collections.abc import Iterator

from timekept.domain.agent.agent import Agent
from timekept.domain.aggregate import Aggregate, AnyEvent, Event
from timekept.domain.grading.suite import Suite
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.workspace.workspace import Workspace


def _named_events(base: type[AnyEvent]) -> Iterator[type[AnyEvent]]:
    for event in base.__subclasses__():
        if "TOPIC" in vars(event):
            yield event
        yield from _named_events(event)


KINDS: tuple[type[Aggregate], ...] = (Workspace, Agent, Suite, Schedule, Run)
EVENTS: dict[str, type[AnyEvent]] = {event.TOPIC: event for event in _named_events(Event)}
