"""People's commands that involve more than one schedule, or its agent, suite and runs."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.grading.suite import scenarios_of
from timekept.domain.reasons import KEY_REVOKED, PAUSES
from timekept.domain.run.run import Run
from timekept.domain.schedule.events import ScheduleCreated, SchedulePaused
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import Timetable
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import EncryptedInput
from timekept.domain.workspace.events import ChargedTo, ModelKey
from timekept.domain.workspace.meter import Meter
from timekept.domain.workspace.workspace import Workspace


class Preview(NamedTuple):
    times: list[datetime]
    description: str
    charged_to: ChargedTo | None
    model_key: ModelKey
    runs_left: int | None
    slots_left: int
    warnings: list[str]


def create(uow: UnitOfWork, workspace_id: str, id: str, spec: Spec, input: EncryptedInput) -> Schedule:
    workspace = Workspace.get(uow, workspace_id)
    timetable, agent = _plan(uow, workspace_id, spec, input, None)
    agent.require_schedulable()
    schedule = _create(uow, workspace_id, id, timetable, input, None)
    workspace.take_slot(uow, id)
    return schedule


def replace(uow: UnitOfWork, old: Schedule, id: str, spec: Spec, input: EncryptedInput) -> Schedule:
    old.require_live(uow)
    timetable, agent = _plan(uow, old.workspace, spec, input, old)
    pause_reason, pause = old.pause_reason, {"paused_at": old.paused_at, "paused_by": old.paused_by}
    if not (pause_reason and spec.agent == old.spec.agent):
        agent.require_schedulable()
    correct(uow, old)
    old.cancel(uow, replaced_by=id)
    successor = _create(uow, old.workspace, id, timetable, input, old)
    if pause_reason:
        uow.record(successor, SchedulePaused, agent=spec.agent, reason=pause_reason, **pause)
    return successor


def preview(
    uow: UnitOfWork, workspace_id: str, spec: Spec, input: EncryptedInput, count: int, old: Schedule | None
) -> Preview:
    """For a dry run only: it makes the schedule, or the successor of `old`, in order to ask it for its times."""
    meter = Meter(uow, workspace_id)
    workspace = meter.workspace
    if old:
        old.require_live(uow)
        correct(uow, old)
    timetable, agent = _plan(uow, workspace_id, spec, input, old)
    times = _create(uow, workspace_id, "preview", timetable, input, old).next_starts(uow.now, count)
    warnings = [agent.why_not_schedulable, *timetable.warnings(uow.now, times)]
    if workspace.has_revoked(agent):
        warnings.append(" ".join(KEY_REVOKED))
    for obstacle in filter(
        None, dict.fromkeys((meter.obstacle(agent, spec.suite), meter.obstacle(agent, None)))
    ):
        warnings.append(f"{PAUSES[obstacle][0]} Unless that changes, the schedule pauses at its first time.")
    if not old:
        warnings.append(workspace.why_no_slot)
    return Preview(
        times=times,
        description=timetable.describe(),
        charged_to=workspace.next_charge(),
        model_key=workspace.model_key,
        runs_left=workspace.runs_left,
        slots_left=workspace.slots_left,
        warnings=[warning for warning in warnings if warning],
    )


def resume(uow: UnitOfWork, schedule: Schedule) -> None:
    """It must not go on from a time that a clock which ran ahead had reached."""
    if schedule.status == "paused":
        correct(uow, schedule)
    schedule.resume(uow)


def pause_all(uow: UnitOfWork, schedules: Iterable[Schedule]) -> list[Schedule]:
    active = [schedule for schedule in schedules if schedule.status == "active"]
    for schedule in active:
        schedule.pause(uow, "maintenance")
    return active


def resume_all(uow: UnitOfWork, schedules: Iterable[Schedule]) -> list[Schedule]:
    resumed = []
    for schedule in schedules:
        if schedule.pause_reason == "maintenance":
            try:
                resume(uow, schedule)
                resumed.append(schedule)
            except Refusal as refusal:
                unusable = refusal.code == "calendar_unusable"
                schedule.pause(uow, "calendar_unusable" if unusable else "capability_withdrawn")
    return resumed


def correct(uow: UnitOfWork, schedule: Schedule, max_firings: int | None = None) -> bool:
    """Bring a schedule back from a clock that ran ahead. Returns False if that is needed but was not done.

    It is not done if more than `max_firings` of the times that it has fired are still to come.
    """
    if not schedule.needs_correction(uow.now):
        return True
    ahead = list(islice(_fired_ahead(uow, schedule), max_firings and max_firings + 1))
    return not (max_firings and len(ahead) > max_firings) and schedule.correct(uow, ahead)


def _fired_ahead(uow: UnitOfWork, schedule: Schedule) -> Iterator[datetime]:
    """The due times of its latest runs, and its predecessors', as far back as they are still to come."""
    run_id = schedule.last_run_id
    while run_id:
        run = uow.get(Run, schedule.workspace, run_id)
        if run.due_at is None or run.due_at <= uow.now:
            return
        yield run.due_at
        run_id = run.previous_run_id


def _plan(
    uow: UnitOfWork, workspace: str, spec: Spec, input: EncryptedInput, old: Schedule | None
) -> tuple[Timetable, Agent]:
    timetable = Timetable.new(
        spec, uow.now, f"{workspace}/{input.fingerprint}", old.timetable if old else None
    )
    agent = Agent.named(uow, workspace, spec.agent)
    scenarios_of(uow, workspace, spec.suite)
    return timetable, agent


def _create(
    uow: UnitOfWork,
    workspace: str,
    id: str,
    timetable: Timetable,
    input: EncryptedInput,
    old: Schedule | None,
) -> Schedule:
    decided_until, fired = (old.decided_until, old.already_fired) if old else (None, ())
    next_due_at = timetable.next_except(max(uow.now, decided_until or uow.now), fired)
    if next_due_at is None:
        raise Invalid("calendar", "has only times that the schedule has already decided")
    keeps_count = old and old.spec.max_runs and old.spec.max_runs == timetable.spec.max_runs
    return uow.create(
        Schedule,
        workspace,
        id,
        ScheduleCreated,
        terms=timetable.spec,
        anchor_at=timetable.anchor_at,
        offset_ms=timetable.offset_ms,
        input_digest=input.digest,
        next_due_at=next_due_at,
        replaces=old and old.id,
        last_run_id=old and old.last_run_id,
        decided_until=decided_until,
        already_fired=fired or None,
        runs_fired=old.runs_fired if old and keeps_count else None,
        private=input.stored,
    )
