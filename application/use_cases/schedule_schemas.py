"""Schedules as callers send and see them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import Field, create_model

from timekept.application.store.inputs import read_inputs
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import JobInput, Resource
from timekept.domain.reasons import OCCURRENCES, PAUSES
from timekept.domain.schedule.events import PauseReason
from timekept.domain.schedule.schedule import Schedule, ScheduleStatus
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import TICK, UNUSABLE_CALENDAR, Timetable
from timekept.domain.values import Value

_COPIED = (
    *("id", "status", "pause_reason", "paused_at", "paused_by", "last_run_id"),
    *("replaces", "replaced_by", "created_at", "created_by"),
)


class ScheduleBody(Spec):
    input: JobInput = Field(default_factory=dict)

    @property
    def spec(self) -> Spec:
        return Spec(**{name: value for name, value in self if name != "input"})


def _optional_fields() -> dict[str, Any]:
    return {
        name: (field.rebuild_annotation(), Field(None, discriminator=field.discriminator))
        for name, field in ScheduleBody.model_fields.items()
    }


ScheduleChange = create_model(
    "ScheduleChange", __base__=Value, __doc__="The fields that change. Null clears one.", **_optional_fields()
)


class ScheduleResource(Spec, Resource):
    id: str
    input: dict[str, Any] | None = Field(description="Null for a viewer.")
    description: str
    status: ScheduleStatus
    pause_reason: PauseReason | None
    pause_message: str | None
    pause_fix: str | None
    paused_at: datetime | None
    paused_by: str | None
    warnings: list[str] = Field(description="What may not go as its settings suggest.")
    next_due_at: datetime | None = Field(description="The next time that is not excluded.")
    next_start_at: datetime | None = Field(description="The same, plus any spread.")
    runs_used: int | None = Field(description="How many of `max_runs` have fired. Null without that limit.")
    last_run_id: str | None
    replaces: str | None
    replaced_by: str | None
    created_at: datetime
    created_by: str


class Occurrence(Resource):
    schedule_id: str
    due_at: datetime
    until: datetime | None = Field(description="The last time of a missed span.")
    outcome: Literal["fired", "skipped", "paused", "missed"]
    reason: str
    message: str
    run_id: str | None = Field(description="The run that it became, or the one that it was skipped for.")
    decided_at: datetime


def occurrence(row: dict[str, Any]) -> Occurrence:
    message = OCCURRENCES[row["reason"]]
    if row["reason"] == "previous_run_active":
        message = f"The previous run, {row['run_id']}, was still going."
    elif row["holiday"]:
        message = f"The day is a public holiday: {row['holiday']}."
    return Occurrence.model_validate({**row, "message": message})


def visible_inputs(access: Access, streams: Sequence[str]) -> dict[str, dict[str, Any]]:
    found = read_inputs(access.app, streams) if access.caller.manages else {}
    return {stream: json.loads(text) for stream, text in found.items()}


def of_aggregate(schedule: Schedule, input: dict[str, Any] | None, now: datetime) -> ScheduleResource:
    paused_by = schedule.paused_by and str(schedule.paused_by)
    state = {**schedule.state(), "created_by": str(schedule.created_by), "paused_by": paused_by}
    return _resource(schedule.timetable, state, input, now)


async def of_rows(access: Access, rows: list[dict[str, Any]]) -> list[ScheduleResource]:
    timetables = {row["stream"]: timetable_of(row) for row in rows}
    # The view keeps no count, so that a fold never has to read. Few schedules need one.
    limited = [stream for stream, timetable in timetables.items() if timetable.spec.max_runs]
    found, loaded = await access.app.read(
        lambda: (visible_inputs(access, list(timetables)), access.app.repository.readable(Schedule, limited))
    )
    fired = {each.stream: each.runs_fired for each in loaded}
    now = access.app.clock()
    return [
        _resource(timetables[stream], {**row, "runs_fired": fired.get(stream)}, found.get(stream), now)
        for stream, row in zip(timetables, rows, strict=True)
    ]


def timetable_of(row: dict[str, Any]) -> Timetable:
    return Timetable(Spec.model_validate_json(row["terms"]), row["anchor_at"], row["offset_ms"])


def _resource(
    timetable: Timetable, state: dict[str, Any], input: dict[str, Any] | None, now: datetime
) -> ScheduleResource:
    description, due_at, start_at = "A calendar that can no longer be worked out", state["next_due_at"], None
    warnings = []
    with suppress(*UNUSABLE_CALENDAR):
        description = timetable.describe()
        if due_at and timetable.excluded(due_at):
            due_at = next(timetable.runnable_after(due_at - TICK), None)
        start_at = due_at and timetable.start_of(due_at)
        if state["status"] in ("active", "paused"):
            warnings = timetable.warnings(now)
    message, fix = PAUSES.get(state["pause_reason"], (None, None))
    return ScheduleResource(
        **vars(timetable.spec),
        **{name: state[name] for name in _COPIED},
        input=input,
        description=description,
        pause_message=message,
        pause_fix=fix,
        warnings=warnings,
        next_due_at=due_at,
        next_start_at=start_at,
        runs_used=state["runs_fired"] if timetable.spec.max_runs else None,
    )
