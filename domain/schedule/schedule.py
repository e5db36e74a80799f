"""A schedule, and the rules of its life."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import filterfalse, islice
from typing import ClassVar, Literal, NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.aggregate import Aggregate
from timekept.domain.errors import Refusal
from timekept.domain.ids import occurrence_run_id
from timekept.domain.reasons import PAUSES
from timekept.domain.schedule import events
from timekept.domain.schedule.events import PauseReason, SkipReason
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import TICK, UNUSABLE_CALENDAR, Timetable
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import CLOCK_SKEW, Actor
from timekept.domain.workspace.meter import Meter
from timekept.domain.workspace.workspace import Workspace

ScheduleStatus = Literal["active", "paused", "cancelled", "completed"]


class DueTime(NamedTuple):
    """An occurrence that awaits its decision."""

    due_at: datetime
    start_at: datetime  # The due time plus any spread.
    next_due_at: datetime | None


class ClockJump(NamedTuple):
    """A step forward that a running node saw its clock make. An outage is not one."""

    before: datetime
    after: datetime


@dataclass(slots=True)
class Schedule(Aggregate):
    KIND: ClassVar[str] = "schedule"

    timetable: Timetable
    input_digest: str
    input_fingerprint: str | None
    created_at: datetime
    created_by: Actor
    next_due_at: datetime | None
    planned_at: datetime  # What the clock read when it last decided a time or set the next one.
    replaces: str | None
    last_run_id: str | None
    decided_until: datetime | None
    runs_fired: int
    already_fired: tuple[datetime, ...]  # Times that a wrong clock fired before they came.
    status: ScheduleStatus = "active"
    pause_reason: PauseReason | None = None
    paused_at: datetime | None = None
    paused_by: Actor | None = None
    replaced_by: str | None = None
    failures: int = 0
    reopened_until: tuple[datetime, ...] = ()  # What the clock had read before each correction, in order.

    @property
    def spec(self) -> Spec:
        return self.timetable.spec

    @property
    def is_live(self) -> bool:
        return self.status in ("active", "paused")

    @property
    def runs_left(self) -> int | None:
        return self.spec.max_runs and self.spec.max_runs - self.runs_fired

    @property
    def planned_until(self) -> datetime:
        return max(self.planned_at, self.decided_until or self.planned_at)

    def next_after(self, after: datetime) -> datetime | None:
        return self.timetable.next_except(after, self.already_fired)

    def next_starts(self, now: datetime, count: int) -> list[datetime]:
        """When its next runs would start if it were active."""
        after = max(now, self.decided_until or now)
        times = filterfalse(self.already_fired.__contains__, self.timetable.runnable_after(after))
        left = count if self.runs_left is None else min(count, self.runs_left)
        return [self.timetable.start_of(due_at) for due_at in islice(times, left)]

    def latest_successor(self, uow: UnitOfWork) -> "Schedule":
        """The schedule itself, unless it was replaced."""
        schedule = self
        while schedule.replaced_by:
            schedule = uow.get(Schedule, self.workspace, schedule.replaced_by)
        return schedule

    def require_not_replaced(self, uow: UnitOfWork) -> None:
        """Whoever commands a replaced schedule has not seen the replacement, and means the one that fires now."""
        if successor := self.replaced_by:
            last = self.latest_successor(uow).id
            since = "" if last == successor else f", and since then by {last}"
            message = f"The schedule was replaced by {successor}{since}. Nothing was changed: use that one."
            raise Refusal("schedule_replaced", message, replaced_by=successor)

    def require_live(self, uow: UnitOfWork) -> None:
        self.require_not_replaced(uow)
        if not self.is_live:
            raise Refusal(f"schedule_{self.status}", f"The schedule is {self.status}, which is permanent.")

    def pause(self, uow: UnitOfWork, reason: PauseReason = "manual") -> None:
        """Any other reason replaces maintenance, so that resuming all schedules leaves this one paused."""
        if reason == "manual":
            self.require_live(uow)
        if self.status == "active" or self.pause_reason == "maintenance" != reason:
            if reason != "too_many_failures":  # For that it pauses itself, at the occurrence that is due.
                self._skip_undecided(uow, "schedule_paused")
            self.pause_at(uow, self._undecided(uow), reason)

    def pause_at(self, uow: UnitOfWork, due_at: datetime | None, reason: PauseReason) -> None:
        """Given a due time, the pause is that occurrence's decision."""
        uow.record(self, events.SchedulePaused, agent=self.spec.agent, reason=reason, due_at=due_at)

    def resume(self, uow: UnitOfWork) -> None:
        """Go on from the next time after now. Refused while the cause of the pause stands."""
        self.require_live(uow)
        if self.status != "paused":
            return
        agent = uow.get(Agent, self.workspace, self.spec.agent)
        agent.require_schedulable("capability_withdrawn")
        had_obstacle = self.pause_reason in ("no_policy", "no_runs_left")
        if had_obstacle and (obstacle := Meter(uow, self.workspace).obstacle(agent, self.spec.suite)):
            raise Refusal(obstacle, " ".join(PAUSES[obstacle]))
        try:
            next(self.timetable.runnable_after(uow.now), None)
        except UNUSABLE_CALENDAR:
            raise Refusal("calendar_unusable", " ".join(PAUSES["calendar_unusable"])) from None
        after = max(uow.now, self.decided_until or uow.now)
        uow.record(self, events.ScheduleResumed, next_due_at=self.next_after(after))
        self.complete_if_done(uow)

    def cancel(self, uow: UnitOfWork, replaced_by: str | None = None) -> None:
        """End it for good. A successor takes over its slot."""
        if self.status == "cancelled" and not self.replaced_by:
            return
        self.require_live(uow)
        self._skip_undecided(uow, "schedule_replaced" if replaced_by else "schedule_cancelled")
        uow.record(self, events.ScheduleCancelled, replaced_by=replaced_by)
        if not replaced_by:
            Workspace.get(uow, self.workspace).free_slot(uow, self.id)

    def due(self, uow: UnitOfWork) -> DueTime | None:
        """The occurrence to decide now, if any. Earlier ones are recorded as missed."""
        due_at = self._latest_due(uow)
        if due_at is None or (start_at := self.timetable.start_of(due_at)) > uow.now:
            return None
        return DueTime(due_at, start_at, self.next_after(due_at))

    def fire(self, uow: UnitOfWork, occurrence: DueTime, unconfirmed_run_id: str | None = None) -> str:
        """Returns the id of the run, which the same command must declare."""
        due_at, _, next_due_at = occurrence
        run_id = occurrence_run_id(self.id, due_at)
        uow.record(
            self,
            events.ScheduleFired,
            due_at=due_at,
            next_due_at=next_due_at,
            run_id=run_id,
            unconfirmed_run_id=unconfirmed_run_id,
        )
        return run_id

    def skip(self, uow: UnitOfWork, occurrence: DueTime, reason: SkipReason, **more: str | None) -> None:
        due_at, _, next_due_at = occurrence
        uow.record(
            self, events.ScheduleSkipped, due_at=due_at, next_due_at=next_due_at, reason=reason, **more
        )

    def set_aside(self, uow: UnitOfWork, reason: PauseReason = "cannot_process") -> None:
        """Pause at the occurrence that could not be decided."""
        if self.status == "active":
            has_come = self.next_due_at and self.next_due_at <= uow.now
            self.pause_at(uow, self.next_due_at if has_come else None, reason)

    def complete_if_done(self, uow: UnitOfWork) -> None:
        out_of_runs = self.runs_left == 0
        if self.status == "active" and (out_of_runs or self.next_due_at is None):
            uow.record(
                self, events.ScheduleCompleted, reason="max_runs_reached" if out_of_runs else "no_time_left"
            )
            Workspace.get(uow, self.workspace).free_slot(uow, self.id)

    def count_run(self, uow: UnitOfWork, run_id: str, *, failed: bool) -> None:
        """Pause after too many failed runs in a row, if the spec asks for that."""
        failures = self.failures + 1 if failed else 0
        if self.is_live and self.spec.on_failure == "pause" and failures != self.failures:
            uow.record(self, events.FailuresCounted, run_id=run_id, failures=failures)
            if failures >= self.spec.max_failures:
                self.pause(uow, "too_many_failures")

    def needs_correction(self, now: datetime) -> bool:
        """Whether a clock that was ahead of this one has put off its next time."""
        is_ahead = self.planned_until > now + CLOCK_SKEW and not (
            self.next_due_at and self.next_due_at <= now
        )
        return is_ahead and self.status != "cancelled" and self.runs_left != 0

    def correct(self, uow: UnitOfWork, fired_ahead: Iterable[datetime]) -> bool:
        """Reopen the times that a wrong clock decided, except those that it fired.

        Returns False if the schedule was completed, and its workspace has no slot to take it back.
        """
        fired = tuple(
            sorted({*self.already_fired, *fired_ahead})
        )  # Past ones stay: the clock may step back again.
        try:
            next_due_at = None if self.status == "paused" else self.timetable.next_except(uow.now, fired)
        except UNUSABLE_CALENDAR:
            next_due_at = self.next_due_at
        if was_completed := self.status == "completed":
            if next_due_at is None:
                return True
            workspace = Workspace.get(uow, self.workspace)
            if not workspace.slots_left:
                return False
            workspace.take_slot(uow, self.id)
        decided_until = self.decided_until or uow.now
        uow.record(
            self,
            events.ScheduleCorrected,
            was_decided_until=decided_until if decided_until > uow.now else self.planned_at,
            already_fired=fired,
            next_due_at=next_due_at,
            agent=self.spec.agent,
        )
        if was_completed:  # People were told that it had ended for good, and may have acted on that.
            self.pause_at(uow, None, "completed_by_wrong_clock")
        return True

    def undo_correction(self, uow: UnitOfWork, jump: ClockJump) -> None:
        """A jump back to where the clock was before a correction shows that it had been behind, not ahead.

        The reopened times are closed again, or a run would be made up for one that had passed or was skipped.
        """
        reached = min(uow.now, jump.after + CLOCK_SKEW)
        until = max((each for each in self.reopened_until if jump.before < each <= reached), default=None)
        if until and (due_at := self.next_due_at) and due_at <= until:
            next_due_at = self.next_after(until)
            uow.record(
                self, events.CorrectionUndone, due_at=due_at, decided_until=until, next_due_at=next_due_at
            )

    def _latest_due(self, uow: UnitOfWork) -> datetime | None:
        """The one time that is due and undecided, after recording any earlier ones as missed."""
        if self.next_due_at is None or self.next_due_at > uow.now:
            return None
        # Times read from the log have a tzinfo of pydantic's, with which every comparison is slow.
        first, timetable = self.next_due_at.astimezone(UTC), self.timetable
        latest = timetable.last_due(first, uow.now)
        while latest > first and latest in self.already_fired:
            latest = timetable.last_due(first, latest - TICK)
        if latest > first:
            until = timetable.last_due(first, latest - TICK)
            uow.record(self, events.ScheduleMissed, due_at=first, until=until, next_due_at=latest)
        return latest

    def _undecided(self, uow: UnitOfWork) -> datetime | None:
        """As `_latest_due`, for commands that must work even when the calendar does not."""
        try:
            return self._latest_due(uow)
        except UNUSABLE_CALENDAR:
            return self.next_due_at

    def _skip_undecided(self, uow: UnitOfWork, reason: SkipReason) -> None:
        """Every due time gets a decision, even one that a command reaches before the clock does."""
        if due_at := self._undecided(uow):
            uow.record(self, events.ScheduleSkipped, due_at=due_at, reason=reason)
