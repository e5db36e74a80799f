"""Why a schedule did or did not run at a time. A few lookups by index, however long its history."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from timekept.adapters.audit import answers
from timekept.adapters.operations.access import READERS, Access
from timekept.adapters.operations.shapes import Resource
from timekept.adapters.store import log, restore
from timekept.adapters.store.log import Entry
from timekept.adapters.store.public_form import cloud_event
from timekept.domain import run as runs
from timekept.domain import schedule as schedules
from timekept.domain.commands.occurrences import UNUSABLE_CALENDAR
from timekept.domain.run import Run
from timekept.domain.schedule import Schedule
from timekept.domain.timetable import TICK
from timekept.domain.values import LATEST, Actor
from timekept.projections import occurrences, pauses
from timekept.projections.tables import Sql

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
Decision = dict[str, Any]  # A row of the occurrences view.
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


@dataclass(frozen=True)
class _Record:
    """What the views know of a due time, as positions in the log."""

    began_at: datetime  # The schedule's creation, or its correction if a clock that ran ahead created it.
    due_at: datetime | None
    decision: int = 0
    correction: int = 0  # One that reopened this time, or kept it fired.
    pause: int = 0
    resume: int = 0


async def why(access: Access, schedule_id: str, at: datetime) -> Explanation:
    """A time given to the minute or second also stands for a due time, or a spread start, within it."""
    access.caller.require(*READERS)
    store = access.service.store
    schedule = await store.get(Schedule, access.workspace, schedule_id)
    # Even during a burst: "not decided yet" must not be said of what is.
    record = await access.view(lambda sql: _look_up(sql, schedule, at), latest=True)

    def explain(sql: Sql) -> Explanation:
        return _Inquiry(access, sql, schedule, at, record).explain()

    return await access.read(explain)


def _look_up(sql: Sql, schedule: Schedule, at: datetime) -> _Record:
    began_at = min(schedule.created_at, pauses.earliest(sql, schedule.stream, "corrected") or LATEST)
    due_at = _meant(sql, schedule, began_at, at)
    if due_at is None:
        return _Record(began_at, None)
    stream, row = schedule.stream, _decision_about(sql, schedule, due_at)
    decision, correction = 0, pauses.standing_correction(sql, stream, due_at)
    if not correction:
        began_at = schedule.created_at
    if row and (row["position"] > correction or row["outcome"] == "fired"):
        decision = row["position"]
    pause = pauses.last_before(sql, stream, "paused", due_at)
    resume = pauses.first_from(sql, stream, "resumed", due_at)
    # A resume by a clock that ran ahead bears a later time, but took effect with the correction that followed it.
    was_resumed = pause < resume < correction
    if was_resumed or pause <= pauses.last_before(sql, stream, "resumed", due_at):
        return _Record(began_at, due_at, decision, correction)
    return _Record(began_at, due_at, decision, correction, pause, resume if resume > pause else 0)


def _meant(sql: Sql, schedule: Schedule, began_at: datetime, at: datetime) -> datetime | None:
    precision = TICK if at.microsecond else timedelta(seconds=1 if at.second else 60)
    until = at + precision - TICK
    # The record comes first, since zone data may have changed since it was made.
    recorded = _last_decision(sql, schedule, until)
    if recorded and recorded["due_at"] == at:
        return at
    try:
        previous, following = _around(schedule, began_at, at)
        if following and following <= until:
            return following
        if previous and at <= schedule.timetable.start_of(previous) <= until:
            return previous
    except UNUSABLE_CALENDAR:
        pass
    moved: datetime | None = recorded["due_at"] if recorded else None
    return moved if moved and moved > at else None


def _around(schedule: Schedule, began_at: datetime, at: datetime) -> tuple[datetime | None, datetime | None]:
    """The schedule's last due time before a moment, and its first from then on."""
    timetable = schedule.timetable
    first = timetable.next_after(began_at)
    if first is None or at <= first:
        return None, first
    return timetable.last_due(first, at - TICK), timetable.next_after(at - TICK)


def _decision_about(sql: Sql, schedule: Schedule, due_at: datetime) -> Decision | None:
    """After a clock correction a time can have two. A firing stands, and otherwise the later one does."""
    rows = (_last_decision(sql, schedule, due_at, outcome) for outcome in (None, "missed"))
    covering = [row for row in rows if row and due_at <= (row["until"] or row["due_at"])]
    return max(covering, key=lambda row: (row["outcome"] == "fired", row["position"]), default=None)


def _last_decision(
    sql: Sql, schedule: Schedule, until: datetime, outcome: str | None = None
) -> Decision | None:
    page = occurrences.page(
        sql, schedule.workspace, schedule=schedule.id, outcome=outcome, until=until, limit=1
    )
    return page.rows[0] if page.rows else None


class _Inquiry:
    def __init__(self, access: Access, sql: Sql, schedule: Schedule, at: datetime, record: _Record) -> None:
        self._sql, self._schedule, self._at, self._record = sql, schedule, at, record
        self._changes = access.service.store.changes_on(sql)
        self._now = self._changes.now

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
        ended_at = None if schedule.is_live else self._version(schedule.version).event().at
        if ended_at and (moment > ended_at or (record.due_at and not record.pause)):
            return self._after_end(moment)
        if record.due_at is None:
            return self._not_due(ended_at)
        if record.pause:
            return self._during_pause(moment)
        return self._open(moment)

    def _was_inherited(self, due_at: datetime) -> bool:
        """For a time that this schedule has not decided itself."""
        schedule, created = self._schedule, self._version(1).event()
        assert isinstance(created, schedules.ScheduleCreated)
        reopened = self._record.began_at < schedule.created_at
        decided = not reopened and created.decided_until is not None and due_at <= created.decided_until
        return decided or due_at in schedule.already_fired

    def _decided(self, due_at: datetime) -> Explanation:
        entry = self._position(self._record.decision)
        match event := entry.event():
            case schedules.ScheduleFired():
                run = self._changes.get(Run, event.workspace, event.run_id)
                corrected = self._record.correction > entry.position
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

    def _skipped(self, entry: Entry, event: schedules.ScheduleSkipped) -> Explanation:
        entries, blocker = [entry], None
        if event.blocking_run_id:
            blocker = self._changes.get(Run, event.workspace, event.blocking_run_id)
            entries += self._milestones(blocker)
        elif event.reason.startswith("schedule_"):
            entries.append(self._version(entry.version + 1))
        answer = answers.skipped(event, blocker, self._now)
        return self._say("skipped", answer, entries, reason=event.reason, run_id=event.blocking_run_id)

    def _after_end(self, moment: datetime) -> Explanation:
        entry = self._version(self._schedule.version)
        event = entry.event()
        assert isinstance(event, schedules.ScheduleCancelled | schedules.ScheduleCompleted)
        successor = self._schedule.replaced_by
        reason = getattr(event, "reason", "replaced" if successor else "cancelled")
        answer = answers.after_end(moment, event, self._schedule.terms, self._now)
        return self._say("after_end", answer, [entry], reason=reason, see_schedule_id=successor)

    def _not_due(self, ended_at: datetime | None) -> Explanation:
        try:
            previous, following = _around(self._schedule, self._record.began_at, self._at)
        except UNUSABLE_CALENDAR:
            answer = answers.calendar_unusable(self._at)
            return self._say("not_due", answer, [self._version(1)], reason="calendar_unusable")
        if following and ended_at and following > ended_at:
            following = None
        answer = answers.not_due(self._at, self._schedule.terms, previous, following)
        return self._say(
            "not_due", answer, [self._version(1)], previous_due_at=previous, next_due_at=following
        )

    def _during_pause(self, due_at: datetime) -> Explanation:
        record = self._record
        entries = [self._position(each) for each in (record.pause, record.resume, record.correction) if each]
        pause, resume = entries[0].event(), entries[1].event() if record.resume else None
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
                answers.undecided(due_at, is_backup=restore.backed_up_at(self._sql) is not None),
                entries,
            )
        answer = answers.upcoming(due_at, start_at, excluded, self._schedule)
        return self._say("upcoming", answer, entries, reason=excluded and excluded.reason)

    def _say(
        self, outcome: Outcome, answer: str, entries: list[Entry], caused_by: Actor | None = None, **more: Any
    ) -> Explanation:
        return Explanation(
            schedule_id=self._schedule.id,
            at=self._at,
            due_at=self._record.due_at,
            outcome=outcome,
            answer=answer,
            caused_by=caused_by or entries[0].event().actor,
            events=[cloud_event(entry) for entry in entries],
            **more,
        )

    def _position(self, position: int) -> Entry:
        return log.after(self._sql, position - 1, 1)[0]

    def _version(self, version: int) -> Entry:
        clauses = "FROM stored_events e WHERE e.originator_id = ? AND e.originator_version = ?"
        return log.select(self._sql, clauses, (self._schedule.stream, version))[0]

    def _milestones(self, run: Run) -> list[Entry]:
        clauses = (
            f"FROM stored_events e WHERE e.originator_id = ? AND e.topic IN ({', '.join('?' * len(_MILESTONES))}) "
            "ORDER BY e.originator_version"
        )
        return log.select(self._sql, clauses, (run.stream, *_MILESTONES))
