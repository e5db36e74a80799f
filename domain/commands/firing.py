"""The clock's decision about each occurrence."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import correcting, ending, following, occurrences, revocation
from timekept.domain.commands.declaring import Meter, declare
from timekept.domain.ids import occurrence_run_id
from timekept.domain.run import Run
from timekept.domain.schedule import PauseReason, Schedule, ScheduleFired, SchedulePaused, ScheduleSkipped
from timekept.domain.values import LATEST

LONGEST_QUESTION = timedelta(seconds=5)


@dataclass(frozen=True)
class Question:
    """An occurrence waits until the agent says whether the previous run is still going."""

    schedule: Schedule
    run: Run
    due_at: datetime
    next_due_at: datetime | None

    @property
    def key(self) -> str:
        """An answer holds only for the occurrence that it was asked for."""
        return occurrence_run_id(self.schedule.id, self.due_at)

    def time_left(self, now: datetime) -> timedelta:
        """Waiting into the next occurrence would turn this one into a miss."""
        return ((self.next_due_at or LATEST) - now) * 0.8


def decide_due(
    changes: Changes,
    workspace: str,
    schedule_ids: Iterable[str],
    asked: Collection[str] = (),
    jump: correcting.Jump | None = None,
) -> list[Question]:
    """Decide what is due among one workspace's schedules. `asked` holds the keys of questions already put."""
    meter = Meter(changes, workspace)
    questions = []
    for schedule_id in schedule_ids:
        schedule = changes.get(Schedule, workspace, schedule_id)
        if question := _decide(meter, schedule, asked, jump):
            questions.append(question)
        occurrences.complete_if_done(changes, schedule)
    meter.record()
    return questions


def set_aside(changes: Changes, schedule: Schedule, reason: PauseReason = "cannot_process") -> None:
    """Pause a schedule at the occurrence that could not be decided."""
    if schedule.status == "active":
        due_at = schedule.next_due_at
        came = due_at is not None and due_at <= changes.now
        changes.record(
            schedule,
            SchedulePaused,
            agent=schedule.terms.agent,
            reason=reason,
            due_at=due_at if came else None,
        )


def _decide(
    meter: Meter, schedule: Schedule, asked: Collection[str], jump: correcting.Jump | None
) -> Question | None:
    changes, timetable = meter.changes, schedule.timetable
    try:
        if jump and schedule.reopened_until:
            correcting.undo_if_jumped_over(changes, schedule, jump)
        due_at = occurrences.latest_due(changes, schedule)
        if due_at is None or (start_at := timetable.start_of(due_at)) > changes.now:
            return None
        next_due_at = schedule.next_after(due_at)
        excluded = timetable.excluded(due_at)
    except occurrences.UNUSABLE_CALENDAR:
        set_aside(changes, schedule, "calendar_unusable")
        return None
    if excluded:
        changes.record(
            schedule, ScheduleSkipped, due_at=due_at, next_due_at=next_due_at, **excluded._asdict()
        )
        return None

    agent = changes.get(Agent, schedule.workspace, schedule.terms.agent)
    if meter.workspace.has_revoked(agent):
        changes.record(
            schedule, ScheduleSkipped, due_at=due_at, next_due_at=next_due_at, reason="agent_key_revoked"
        )
        return None
    previous = changes.get(Run, schedule.workspace, schedule.last_run_id) if schedule.last_run_id else None
    if previous and previous.is_open:
        question = Question(schedule, previous, due_at, next_due_at)
        if meter.workspace.has_revoked(ending.agent_of(changes, previous)):
            revocation.settle(changes, previous)  # A predecessor's run may be another agent's.
        elif following.worth_asking(changes, previous) and question.key not in asked:
            return question
        if previous.is_open:
            changes.record(
                schedule,
                ScheduleSkipped,
                due_at=due_at,
                next_due_at=next_due_at,
                reason="previous_run_active",
                blocking_run_id=previous.id,
            )
            return None
    if schedule.status == "active":  # Settling the previous run may have paused it.
        _fire(meter, schedule, agent, previous, due_at, start_at, next_due_at)
    return None


def _fire(
    meter: Meter,
    schedule: Schedule,
    agent: Agent,
    previous: Run | None,
    due_at: datetime,
    start_at: datetime,
    next_due_at: datetime | None,
) -> None:
    changes, terms = meter.changes, schedule.terms
    allowed = agent.capabilities.scheduled_start
    if obstacle := (meter.obstacle(agent, terms.suite) if allowed else "capability_withdrawn"):
        changes.record(schedule, SchedulePaused, agent=agent.id, reason=obstacle, due_at=due_at)
        return
    run_id = occurrence_run_id(schedule.id, due_at)
    changes.record(
        schedule,
        ScheduleFired,
        due_at=due_at,
        next_due_at=next_due_at,
        run_id=run_id,
        unconfirmed_run_id=previous.id if previous and not previous.end_confirmed else None,
    )
    declare(
        meter,
        run_id,
        agent,
        mission_id=terms.mission_id,
        suite=terms.suite,
        timeout_seconds=terms.timeout_seconds,
        start_at=start_at,
        started_by="schedule",
        started_by_id=schedule.id,
        user_id=schedule.created_by.id,
        input_digest=schedule.input_digest,
        input_from=schedule.stream,
        schedule_id=schedule.id,
        due_at=due_at,
        previous_run_id=previous.id if previous else None,
    )
