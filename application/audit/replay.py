"""The sources of a replay, and its result as a document. Nothing here writes, calls an agent or publishes."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from eventsourcing.domain import OriginatorVersionError
from eventsourcing.persistence import Notification
from pydantic_core import to_jsonable_python

from timekept.application.audit.export_reader import ExportReader, Problem
from timekept.application.audit.public_keys import PublicKeys
from timekept.application.audit.verify import event_of
from timekept.application.errors import Outdated, Unreadable
from timekept.application.store.mapper import EventMapper
from timekept.application.store.public_form import event_id
from timekept.domain.aggregate import AnyEvent
from timekept.domain.audit.as_of import as_of
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule

_SCHEDULE_FIELDS = (
    *("status", "pause_reason", "next_due_at", "last_run_id", "runs_fired"),
    *("created_at", "created_by", "replaces", "replaced_by"),
)
_RUN_FIELDS = (
    *("id", "agent", "status", "reason", "overdue", "started_by", "started_by_id", "schedule_id", "due_at"),
    *("declared_at", "started_at", "finished_at", "policy_version", "charged_to", "given_back", "model_key"),
)


def exported_events(lines: Iterable[bytes], keys: PublicKeys | None) -> Iterator[AnyEvent]:
    return map(event_of, ExportReader(lines, keys))


def stored_events(notifications: Iterable[Notification]) -> Iterator[AnyEvent]:
    mapper = EventMapper()
    for stored in notifications:
        try:
            yield mapper.to_domain_event(stored)
        except Outdated:
            raise Problem(
                f"The event {event_id(stored)} is from a newer Timekept. Upgrade Timekept."
            ) from None
        except Unreadable:
            raise Problem(f"The event {event_id(stored)} cannot be read.") from None


def replay(events: Iterable[AnyEvent], moment: datetime, max_runs: int) -> dict[str, Any]:
    try:
        standing = as_of(events, moment, max_runs)
    except OriginatorVersionError:
        raise Problem("The history has a gap or a repeat. `timekept audit verify` names it.") from None
    workspace = standing.workspace
    document = {
        "as_of": moment,
        "workspace": workspace and workspace.id,
        "events": standing.events,
        "runs_left": workspace and workspace.runs_left,
        "schedules": [_schedule(each) for each in reversed(standing.schedules.values())],
        "run_count": standing.run_count,
        "runs": [_run(each) for each in standing.runs],
    }
    return dict(to_jsonable_python(document))


def _schedule(schedule: Schedule) -> dict[str, Any]:
    state = {name: getattr(schedule, name) for name in _SCHEDULE_FIELDS}
    return {"id": schedule.id, **dict(schedule.spec), "description": schedule.timetable.describe(), **state}


def _run(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _RUN_FIELDS}
