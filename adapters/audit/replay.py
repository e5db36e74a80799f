"""The sources of a replay, and its result as a document. Nothing here writes, calls an agent or publishes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any

from eventsourcing.domain import OriginatorVersionError
from pydantic_core import to_jsonable_python

from timekept.adapters.audit.export_reader import ExportReader, Problem
from timekept.adapters.audit.public_keys import PublicKeys
from timekept.adapters.audit.verify import event_of
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.storage import open_postgres
from timekept.adapters.store import log, postgres_checks, schema
from timekept.adapters.store.database import CannotStart, Database
from timekept.adapters.store.errors import Outdated
from timekept.adapters.store.public_form import event_id
from timekept.adapters.store.sqlite import SQLite, refusing_damage
from timekept.domain.audit.as_of import as_of
from timekept.domain.base import AnyEvent
from timekept.domain.run import Run
from timekept.domain.schedule import Schedule

_PAGE = 1000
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


def stored_events(folder: Path, url: str | None, workspace: str) -> Iterator[AnyEvent]:
    """Straight from a store, whether or not a service runs on it. It needs no secret key."""
    with ExitStack() as resources:
        database = (
            open_postgres(url, resources, writes=False)
            if url
            else _open_sqlite(DataFolder(folder), resources)
        )
        with database.reading() as sql:
            if not (postgres_checks.holds_store(sql) if url else database.has_table(sql, schema.META.name)):
                raise CannotStart("That database holds no Timekept store.")
            schema.require_known_format(sql)
            head = log.head(sql)
            clauses = (
                f"FROM stored_events e WHERE e.{sql.position} > ? AND e.{sql.position} <= ? "
                f"AND substr(e.originator_id, 1, {len(workspace) + 1}) = ? ORDER BY 1"
            )
        for start in range(0, head, _PAGE):
            with database.reading() as sql:
                entries = log.select(sql, clauses, (start, min(start + _PAGE, head), f"{workspace}/"))
            yield from map(_stored_event, entries)


def replay(events: Iterable[AnyEvent], moment: datetime, most_runs: int) -> dict[str, Any]:
    try:
        standing = as_of(events, moment, most_runs)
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


def _open_sqlite(folder: DataFolder, resources: ExitStack) -> Database:
    if not folder.events.is_file():
        raise CannotStart(f"{folder.path} holds no Timekept store.")
    database = SQLite(folder.events)
    resources.callback(database.close)
    resources.enter_context(refusing_damage(folder.events))
    return database


def _stored_event(entry: log.Entry) -> AnyEvent:
    try:
        return entry.event()
    except Outdated:
        raise Problem(f"The event {event_id(entry)} is from a newer Timekept. Upgrade Timekept.") from None
    except ValueError:
        raise Problem(f"The event {event_id(entry)} cannot be read.") from None


def _schedule(schedule: Schedule) -> dict[str, Any]:
    state = {name: getattr(schedule, name) for name in _SCHEDULE_FIELDS}
    return {"id": schedule.id, **dict(schedule.terms), "description": schedule.timetable.describe(), **state}


def _run(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in _RUN_FIELDS}
