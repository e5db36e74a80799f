"""Checks that each due time of one live schedule is decided exactly once."""

from datetime import datetime, timedelta

from timekept.domain.audit.due_times import DueTimes, named
from timekept.domain.audit.findings import Findings, Violation
from timekept.domain.schedule import events
from timekept.domain.schedule.timetable import Timetable

_FIRINGS_REMEMBERED = 100
_SMALL_STEP = timedelta(minutes=1)
# These pauses name the first undecided time and not the latest, because the later ones could not be worked out.
_SET_ASIDE = ("cannot_process", "calendar_unusable")
_COMMAND_SKIPS = {
    "schedule_paused": events.SchedulePaused.TOPIC,
    "schedule_cancelled": events.ScheduleCancelled.TOPIC,
    "schedule_replaced": events.ScheduleCancelled.TOPIC,
}


class ScheduleAccount:
    def __init__(
        self, created: events.ScheduleCreated, predecessor: "ScheduleAccount | None", findings: Findings
    ) -> None:
        self.spec = created.terms
        self.version = 1
        self.last_run_id: str | None = predecessor.last_run_id if predecessor else None
        self.expected_topic: str | None = (
            None  # After a skip for a pause or a cancel, that event must come next.
        )
        timetable = Timetable(created.terms, created.anchor_at, created.offset_ms)
        self.times = DueTimes(created.aggregate_id, timetable, findings)
        self.next_due_at: datetime | None = created.next_due_at
        self._id = created.aggregate_id
        self._findings = findings
        self._tally = findings.tally
        self._is_paused = False
        self._created_at = self._planned_at = created.at
        self._decided_until: datetime | None = None
        self._runs = 0
        self._has_fired = False
        self._reopened_until: set[datetime] = set()
        self._latest_fired: list[datetime] = []
        self._has_forgotten_firings = False
        self._not_inherited: frozenset[datetime] = frozenset()
        if not 0 <= created.offset_ms < max((self.spec.spread_seconds or 0) * 1000, 1):
            raise Violation(f"its offset of {created.offset_ms} ms lies outside its spread")
        if predecessor:
            self._take_over(created, predecessor)
        claimed = (created.decided_until, created.already_fired or (), created.runs_fired or 0)
        if claimed != (self._decided_until, self.times.already_fired, self._runs):
            raise Violation("the decided times or the runs that it takes over are not its predecessor's")
        self._plan(created.at, created.next_due_at)

    @property
    def can_be_reopened(self) -> bool:
        """Whether a correction could find a time for it once it is completed."""
        return self._runs != self.spec.max_runs and not (
            self.spec.calendar.kind == "once" and self._has_fired
        )

    def fired(self, event: events.ScheduleFired) -> None:
        self._decide(event.due_at, event.at)
        if event.due_at in self._not_inherited:
            self._fired_twice(event.due_at)
        if self._runs == self.spec.max_runs:
            raise Violation(f"it fired more than its max_runs of {self._runs}")
        self.times.check_exclusion(event.due_at, None)
        self._move_on(event.due_at, event.next_due_at)
        self.times.check_spread(event.due_at, event.at, event.next_due_at)
        if event.next_due_at and event.next_due_at <= event.at:
            raise Violation(
                f"it caught up on {named(event.due_at)}, though {named(event.next_due_at)} had come"
            )
        self._runs += 1
        self._has_fired = True
        self._tally.fired += 1
        self._latest_fired.append(event.due_at)
        if len(self._latest_fired) > _FIRINGS_REMEMBERED:
            del self._latest_fired[0]
            self._has_forgotten_firings = True
        self.last_run_id = event.run_id

    def skipped(self, event: events.ScheduleSkipped) -> None:
        self._decide(event.due_at, event.at)
        self._tally.skipped += 1
        if topic := _COMMAND_SKIPS.get(event.reason):
            self.times.check_none_between(event.due_at, event.at)
            self.expected_topic, self.next_due_at = topic, None
            return
        if event.reason in ("excluded_date", "public_holiday"):
            self.times.check_exclusion(event.due_at, event.reason)
        self._move_on(event.due_at, event.next_due_at)

    def missed(self, event: events.ScheduleMissed) -> None:
        self._decide(event.due_at, event.at)
        if not event.due_at <= event.until < event.at:
            raise Violation(
                f"its missed span ends at {named(event.until)}, which is not between its start and now"
            )
        if event.until != event.due_at:
            self.times.check_is_due(event.until)
        self._move_on(event.until, event.next_due_at)
        if event.next_due_at is None or event.next_due_at > event.at:
            raise Violation(
                f"{named(event.until)} was the latest due time, so it had to be decided, not missed"
            )
        self._tally.missed_spans += 1

    def paused(self, event: events.SchedulePaused) -> None:
        if event.due_at:
            self._decide(event.due_at, event.at)
            if event.reason not in _SET_ASIDE:
                self.times.check_none_between(event.due_at, event.at)
            self._tally.paused += 1
        else:
            self.require_nothing_due(event.at)
        self._is_paused, self.next_due_at = True, None

    def resumed(self, event: events.ScheduleResumed) -> None:
        if not self._is_paused:
            raise Violation("it resumes a schedule that was not paused")
        self._plan(event.at, event.next_due_at)
        self._is_paused = False

    def corrected(self, event: events.ScheduleCorrected) -> None:
        was = event.was_decided_until
        if not (event.at < was and was in (self._decided_until, self._planned_at)):
            raise Violation("it corrects the clock of a schedule that has no decisions in the future")
        self.require_nothing_due(event.at)
        known = {*self._latest_fired, *self.times.already_fired}
        if reopened := {moment for moment in known if moment > event.at}.difference(event.already_fired):
            raise Violation(f"it reopens {named(min(reopened))}, which has fired")
        for moment in set(event.already_fired) - known - self._not_inherited:
            if not (self._has_forgotten_firings and moment < max(known | self._not_inherited)):
                raise Violation(f"it passes {named(moment)} off as fired")
        self.times.already_fired = tuple(sorted(event.already_fired))
        self._reopened_until.add(max(self._planned_at, self._decided_until or was))
        self._decided_until = self._planned_at = event.at
        if self._is_paused != (event.next_due_at is None):
            raise Violation("its correction must give a next time, unless it is paused")
        if not self._is_paused:
            self._plan(event.at, event.next_due_at)
        self._tally.corrections += 1

    def correction_undone(self, event: events.CorrectionUndone) -> None:
        until = event.decided_until
        if not (until in self._reopened_until and self.next_due_at == event.due_at <= until <= event.at):
            raise Violation("it passes over times that no correction had reopened")
        self._reopened_until.remove(until)
        self.times.check_next(until, event.next_due_at, was_due=False)
        self._planned_at, self._decided_until, self.next_due_at = event.at, until, event.next_due_at

    def completed(self, event: events.ScheduleCompleted) -> None:
        if event.reason == "max_runs_reached":
            if self._runs != self.spec.max_runs:
                raise Violation(f"it completed after {self._runs} runs, which is not its max_runs")
        elif self._is_paused or self.next_due_at:
            raise Violation("it completed while its calendar had a time left")

    def require_nothing_due(self, now: datetime) -> None:
        if self.next_due_at and self.next_due_at <= now:
            raise Violation(f"the due time {named(self.next_due_at)} has no decision")

    def _take_over(self, created: events.ScheduleCreated, old: "ScheduleAccount") -> None:
        """In store format 1 a successor took over neither decided times nor a count of runs, so both are optional."""
        self._has_forgotten_firings, self._not_inherited = old._has_forgotten_firings, old._not_inherited
        if created.decided_until:
            self._decided_until, self._latest_fired = old._decided_until, old._latest_fired
            self.times.already_fired = old.times.already_fired
        else:
            self._not_inherited |= {*old._latest_fired, *old.times.already_fired}
        if created.runs_fired is not None and old.spec.max_runs == self.spec.max_runs:
            self._runs = old._runs

    def _fired_twice(self, due_at: datetime) -> None:
        twice = f"it fires {named(due_at)}, which a schedule that it replaced had fired"
        if due_at <= self._created_at + _SMALL_STEP:
            raise Violation(twice)
        self._findings.warn(self._id, "twice", f"Schedule {self._id}: {twice} by a clock that ran ahead.")

    def _plan(self, now: datetime, next_due_at: datetime | None) -> None:
        self.times.check_next(max(now, self._decided_until or now), next_due_at, was_due=False)
        self._planned_at, self.next_due_at = now, next_due_at

    def _decide(self, due_at: datetime, now: datetime) -> None:
        if self._is_paused:
            raise Violation(f"it decides {named(due_at)} while the schedule is paused")
        if due_at != self.next_due_at:
            if self._decided_until and due_at <= self._decided_until:
                raise Violation(f"it decides {named(due_at)}, though all up to then is decided already")
            self.require_nothing_due(due_at)
            raise Violation(f"it decides {named(due_at)}, but the next due time is {named(self.next_due_at)}")
        if now < due_at:
            raise Violation(f"it decides {named(due_at)} early, at {named(now)}")
        self._decided_until, self._planned_at = due_at, now

    def _move_on(self, decided_until: datetime, next_due_at: datetime | None) -> None:
        self.times.check_next(decided_until, next_due_at, was_due=True)
        self._decided_until, self.next_due_at = decided_until, next_due_at
