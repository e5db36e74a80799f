"""Why a schedule did or did not run at a time."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from eventsourcing.persistence import StoredEvent
from pydantic import Field

from timekept.application.store.public_form import cloud_event
from timekept.application.store.timekept import Timekept
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import Resource
from timekept.domain.run import events as runs
from timekept.domain.run.run import Run
from timekept.domain.schedule import events as schedules
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.timetable import UNUSABLE_CALENDAR
from timekept.domain.values import Actor
from timekept.domain.workspace.keys import READERS
from timekept.projections import why_answers as answers
from timekept.projections.why import TimeRecord, due_times_around, look_up

Outcome = Literal[
    "fired",
    "skipped",
    "missed",
    "paused",
    "during_pause",
    "before_creation",
    "after_end",
    "not_due",
    "undecided",
    "upcoming",
]
_MILESTONES = tuple(
    event.TOPIC
    for event in (runs.RunDeclared, runs.RunStarted, runs.RunOverdue, runs.RunFinished, runs.RunGivenBack)
)


class Explanation(Resource):
    schedule_id: str
    at: datetime = Field(description="The time that was asked about.")
    answer: str = Field(description="One sentence.")
    outcome: Outcome
    reason: str | None = None
    due_at: datetime | None = Field(None, description="The due time that `at` stands for.")
    run_id: str | None = Field(None, description="The run that it started, or that was in its way.")
    previous_due_at: datetime | None = Field(None, description="Given when `at` is not a due time.")
    next_due_at: datetime | None = Field(None, description="Given when `at` is not a due time.")
    see_schedule_id: str | None = Field(None, description="The predecessor or successor to ask instead.")
    caused_by: Actor | None = None
    events: list[dict[str, Any]] = Field(description="CloudEvents, the deciding one first.")


async def why(access: Access, schedule_id: str, at: datetime) -> Explanation:
    """A time given to the minute or second also stands for a due time, or a spread start, within it."""
    access.caller.require(*READERS)
    schedule = await access.get(Schedule, schedule_id)
    record = await access.view(lambda sql: look_up(sql, schedule, at))
    return await access.app.read(_Inquiry(access.app, schedule, at, record).explain)


class _Inquiry:
    def __init__(self, app: Timekept, schedule: Schedule, at: datetime, record: TimeRecord) -> None:
        self._app, self._schedule, self._at, self._record = app, schedule, at, record
        self._uow, self._now = app.unit_of_work(), app.clock()
        self._position, self._event = app.event_at, app.mapper.to_domain_event

    def explain(self) -> Explanation:
        schedule, record = self._schedule, self._record
        moment = record.due_at or self._at
        if record.decision:
            return self._decided(moment)
        if record.due_at and moment > record.began_at and self._was_inherited(moment):
            answer, created = answers.inherited(moment, schedule), self._version(1)
            return self._say("before_creation", answer, [created], see_schedule_id=schedule.replaces)
        if moment <= record.began_at:
            answer, created = answers.before_creation(moment, schedule), self._version(1)
            return self._say("before_creation", answer, [created], see_schedule_id=schedule.replaces)
        ended_at = None if schedule.is_live else self._event(self._version(schedule.version)).at
        if ended_at and (moment > ended_at or (record.due_at and not record.pause)):
            return self._after_end(moment)
        if record.due_at is None:
            return self._not_due(ended_at)
        if record.pause:
            return self._during_pause(moment)
        return self._open(moment)

    def _was_inherited(self, due_at: datetime) -> bool:
        """For a time that this schedule has not decided itself."""
        schedule, created = self._schedule, self._event(self._version(1))
        assert isinstance(created, schedules.ScheduleCreated)
        reopened = self._record.began_at < schedule.created_at
        decided = not reopened and created.decided_until is not None and due_at <= created.decided_until
        return decided or due_at in schedule.already_fired

    def _decided(self, due_at: datetime) -> Explanation:
        entry = self._position(self._record.decision)
        match event := self._event(entry):
            case schedules.ScheduleFired():
                run = self._uow.get(Run, event.workspace, event.run_id)
                corrected = self._record.correction > entry.id
                answer = answers.fired(event, run, by_wrong_clock=corrected or due_at > self._now)
                correction = [self._position(self._record.correction)] if corrected else []
                entries = [entry, *self._milestones(run), *correction]
                reason = "previous_run_unconfirmed" if event.unconfirmed_run_id else "due"
                return self._say("fired", answer, entries, reason=reason, run_id=run.id)
            case schedules.ScheduleSkipped():
                return self._skipped(entry, event)
            case schedules.ScheduleMissed():
                return self._say(
                    "missed", answers.missed(due_at, event, self._now), [entry], reason="clock_away"
                )
            case _:
                assert isinstance(event, schedules.SchedulePaused)
                return self._say("paused", answers.paused_itself(due_at, event), [entry], reason=event.reason)

    def _skipped(self, entry: StoredEvent, event: schedules.ScheduleSkipped) -> Explanation:
        entries, blocker = [entry], None
        if event.blocking_run_id:
            blocker = self._uow.get(Run, event.workspace, event.blocking_run_id)
            entries += self._milestones(blocker)
        elif event.reason.startswith("schedule_"):
            entries.append(self._version(entry.originator_version + 1))
        answer = answers.skipped(event, blocker, self._now)
        return self._say("skipped", answer, entries, reason=event.reason, run_id=event.blocking_run_id)

    def _after_end(self, moment: datetime) -> Explanation:
        entry = self._version(self._schedule.version)
        event = self._event(entry)
        assert isinstance(event, schedules.ScheduleCancelled | schedules.ScheduleCompleted)
        successor = self._schedule.replaced_by
        reason = getattr(event, "reason", "replaced" if successor else "cancelled")
        answer = answers.after_end(moment, event, self._schedule.spec, self._now)
        return self._say("after_end", answer, [entry], reason=reason, see_schedule_id=successor)

    def _not_due(self, ended_at: datetime | None) -> Explanation:
        try:
            previous, following = due_times_around(self._schedule, self._record.began_at, self._at)
        except UNUSABLE_CALENDAR:
            answer = answers.calendar_unusable(self._at)
            return self._say("not_due", answer, [self._version(1)], reason="calendar_unusable")
        if following and ended_at and following > ended_at:
            following = None
        answer = answers.not_due(self._at, self._schedule.spec, previous, following)
        return self._say(
            "not_due", answer, [self._version(1)], previous_due_at=previous, next_due_at=following
        )

    def _during_pause(self, due_at: datetime) -> Explanation:
        record = self._record
        entries = [self._position(each) for each in (record.pause, record.resume, record.correction) if each]
        pause, resume = self._event(entries[0]), self._event(entries[1]) if record.resume else None
        assert isinstance(pause, schedules.SchedulePaused)
        answer = answers.during_pause(due_at, pause, resume, self._now)
        return self._say("during_pause", answer, entries, reason=pause.reason, caused_by=pause.paused_by)

    def _open(self, due_at: datetime) -> Explanation:
        timetable, correction = self._schedule.timetable, self._record.correction
        entries = [self._position(correction) if correction else self._version(1)]
        try:
            start_at, excluded = timetable.start_of(due_at), timetable.excluded(due_at)
        except UNUSABLE_CALENDAR:
            return self._say(
                "undecided", answers.calendar_unusable(due_at), entries, reason="calendar_unusable"
            )
        if start_at <= self._now:
            return self._say(
                "undecided",
                answers.undecided(due_at, is_backup=self._app.backed_up_at() is not None),
                entries,
            )
        answer = answers.upcoming(due_at, start_at, excluded, self._schedule)
        return self._say("upcoming", answer, entries, reason=excluded and excluded.reason)

    def _say(
        self,
        outcome: Outcome,
        answer: str,
        entries: Sequence[StoredEvent],
        caused_by: Actor | None = None,
        **more: Any,
    ) -> Explanation:
        return Explanation(
            schedule_id=self._schedule.id,
            at=self._at,
            due_at=self._record.due_at,
            outcome=outcome,
            answer=answer,
            caused_by=caused_by or self._event(entries[0]).actor,
            events=[cloud_event(entry) for entry in entries],
            **more,
        )

    def _version(self, version: int) -> StoredEvent:
        return self._app.recorder.select_at([(self._schedule.stream, version)])[0]

    def _milestones(self, run: Run) -> list[StoredEvent]:
        return [each for each in self._app.recorder.select_events(run.stream) if each.topic in _MILESTONES]
