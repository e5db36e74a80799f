"""The clock's decision about each occurrence: fire, skip, pause, or first ask about the previous run."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.ids import occurrence_run_id
from timekept.domain.run import following
from timekept.domain.run.declaring import declare
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import ClockJump, DueTime, Schedule
from timekept.domain.schedule.timetable import UNUSABLE_CALENDAR
from timekept.domain.streams import workspace_of
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import LATEST
from timekept.domain.workspace.meter import Meter

MAX_OVERLAP_CHECK = timedelta(seconds=5)


class OverlapCheck(NamedTuple):
    """An occurrence waits until the agent says whether the previous run is still going."""

    schedule: Schedule
    occurrence: DueTime
    run: Run

    @property
    def key(self) -> str:
        """An answer holds only for the occurrence that it was asked for."""
        return occurrence_run_id(self.schedule.id, self.occurrence.due_at)

    def time_left(self, now: datetime) -> timedelta:
        """Waiting into the next occurrence would turn this one into a miss."""
        return ((self.occurrence.next_due_at or LATEST) - now) * 0.8


def decide_due(
    uow: UnitOfWork, streams: Sequence[str], checked: Collection[str] = (), jump: ClockJump | None = None
) -> list[OverlapCheck]:
    """Decide what is due among one workspace's schedules. `checked` holds the keys of checks that are done."""
    meter, checks = Meter(uow, workspace_of(streams[0])), []
    for stream in streams:
        schedule = uow.at(Schedule, stream)
        if check := _decide(meter, schedule, checked, jump):
            checks.append(check)
        schedule.complete_if_done(uow)
    meter.record()
    return checks


def _decide(
    meter: Meter, schedule: Schedule, checked: Collection[str], jump: ClockJump | None
) -> OverlapCheck | None:
    uow = meter.uow
    try:
        if jump:
            schedule.undo_correction(uow, jump)
        if (occurrence := schedule.due(uow)) is None:
            return None
        excluded = schedule.timetable.excluded(occurrence.due_at)
    except UNUSABLE_CALENDAR:
        schedule.set_aside(uow, "calendar_unusable")
        return None
    if excluded:
        schedule.skip(uow, occurrence, excluded.reason, holiday=excluded.holiday)
        return None
    agent = uow.get(Agent, schedule.workspace, schedule.spec.agent)
    if meter.workspace.has_revoked(agent):
        schedule.skip(uow, occurrence, "agent_key_revoked")
        return None
    previous = uow.get(Run, schedule.workspace, schedule.last_run_id) if schedule.last_run_id else None
    if previous and previous.is_open:
        check = OverlapCheck(schedule, occurrence, previous)
        if previous.get_agent(uow).is_revoked(uow):  # A predecessor's run may be another agent's.
            following.settle_revoked(uow, previous)
        elif following.worth_asking(uow, previous) and check.key not in checked:
            return check
    if previous and previous.is_open:
        schedule.skip(uow, occurrence, "previous_run_active", blocking_run_id=previous.id)
    elif schedule.status == "active":  # Settling the previous run may have paused it.
        _fire(meter, schedule, occurrence, agent, previous)
    return None


def _fire(meter: Meter, schedule: Schedule, occurrence: DueTime, agent: Agent, previous: Run | None) -> None:
    allowed = agent.capabilities.scheduled_start
    if obstacle := (meter.obstacle(agent, schedule.spec.suite) if allowed else "capability_withdrawn"):
        schedule.pause_at(meter.uow, occurrence.due_at, obstacle)
        return
    unconfirmed_run_id = previous.id if previous and not previous.end_confirmed else None
    declare(
        meter,
        schedule.fire(meter.uow, occurrence, unconfirmed_run_id),
        agent,
        schedule.spec,
        start_at=occurrence.start_at,
        started_by="schedule",
        started_by_id=schedule.id,
        user_id=schedule.created_by.id,
        input_digest=schedule.input_digest,
        input_from=schedule.stream,
        schedule_id=schedule.id,
        due_at=occurrence.due_at,
        previous_run_id=previous.id if previous else None,
    )
