"""A schedule, and the events of its life."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import ClassVar, Literal

from timekept.domain.base import Aggregate, Event
from timekept.domain.terms import Terms
from timekept.domain.timetable import Timetable
from timekept.domain.values import Actor, Value

ScheduleStatus = Literal["active", "paused", "cancelled", "completed"]
PauseReason = Literal[
    "manual",
    "maintenance",
    "capability_withdrawn",
    "no_runs_left",
    "no_policy",
    "too_many_failures",
    "calendar_unusable",
    "cannot_process",
]
SkipReason = Literal[
    "previous_run_active",
    "excluded_date",
    "public_holiday",
    "schedule_paused",
    "schedule_cancelled",
    "schedule_replaced",
]
PAUSES_BY_PEOPLE = ("manual", "maintenance")


@dataclass(slots=True)
class Schedule(Aggregate):
    KIND: ClassVar[str] = "schedule"

    terms: Terms
    anchor_at: datetime
    offset_ms: int
    input_digest: str
    input_fingerprint: str | None
    created_at: datetime
    created_by: Actor
    next_due_at: datetime | None
    replaces: str | None
    last_run_id: str | None
    status: ScheduleStatus = "active"
    pause_reason: PauseReason | None = None
    replaced_by: str | None = None
    decided_until: datetime | None = None
    runs_fired: int = 0
    failures: int = 0
    already_fired: tuple[datetime, ...] = ()  # Times that a wrong clock fired before they came.

    @property
    def timetable(self) -> Timetable:
        return Timetable(self.terms, self.anchor_at, self.offset_ms)

    @property
    def is_live(self) -> bool:
        return self.status in ("active", "paused")

    def next_after(self, after: datetime) -> datetime | None:
        timetable = self.timetable
        due_at = timetable.next_after(after)
        for fired_at in self.already_fired:  # They are in order, so one pass steps over them all.
            if fired_at == due_at:
                due_at = timetable.next_after(fired_at)
        return due_at


@lru_cache(maxsize=4096)
def _shared(actor: Actor) -> Actor:
    """A few keys make most schedules, and a burst holds them all in memory."""
    return actor


class StoredInput(Value):
    ciphertext: str
    fingerprint: str


class ScheduleCreated(Event[Schedule]):
    """A schedule was made. A successor names the one it replaces, and takes over its last run."""

    TOPIC = "schedule.created"
    terms: Terms
    anchor_at: datetime
    offset_ms: int
    input_digest: str
    next_due_at: datetime
    replaces: str | None = None
    last_run_id: str | None = None
    private: StoredInput | None = None

    def create(self, workspace: str, id: str) -> Schedule:
        return Schedule(
            workspace=workspace,
            id=id,
            terms=self.terms,
            anchor_at=self.anchor_at,
            offset_ms=self.offset_ms,
            input_digest=self.input_digest,
            input_fingerprint=self.private.fingerprint if self.private else None,
            created_at=self.at,
            created_by=_shared(self.actor),
            next_due_at=self.next_due_at,
            replaces=self.replaces,
            last_run_id=self.last_run_id,
        )


class OccurrenceDecided(Event[Schedule]):
    due_at: datetime
    next_due_at: datetime | None = None

    def apply(self, schedule: Schedule) -> None:
        schedule.decided_until = self.due_at
        schedule.next_due_at = self.next_due_at


class ScheduleFired(OccurrenceDecided):
    """An occurrence became a run. `unconfirmed_run_id` is a previous run whose end the agent never confirmed."""

    TOPIC = "schedule.fired"
    run_id: str
    unconfirmed_run_id: str | None = None

    def apply(self, schedule: Schedule) -> None:
        super().apply(schedule)
        schedule.last_run_id = self.run_id
        schedule.runs_fired += 1


class ScheduleSkipped(OccurrenceDecided):
    """An occurrence was passed over on purpose."""

    TOPIC = "schedule.skipped"
    reason: SkipReason
    blocking_run_id: str | None = None
    holiday: str | None = None


class ScheduleMissed(OccurrenceDecided):
    """No clock reached the occurrences from `due_at` to `until`, both included, in time."""

    TOPIC = "schedule.missed"
    until: datetime

    def apply(self, schedule: Schedule) -> None:
        super().apply(schedule)
        schedule.decided_until = self.until


class SchedulePaused(Event[Schedule]):
    """Firing stopped, or stays stopped for a new reason. `due_at` is the occurrence at which it paused itself."""

    TOPIC = "schedule.paused"
    agent: str
    reason: PauseReason
    due_at: datetime | None = None

    def apply(self, schedule: Schedule) -> None:
        schedule.status = "paused"
        schedule.pause_reason = self.reason
        schedule.next_due_at = None
        schedule.decided_until = self.due_at or schedule.decided_until


class ScheduleResumed(Event[Schedule]):
    """Firing goes on from the next time after now."""

    TOPIC = "schedule.resumed"
    next_due_at: datetime | None = None

    def apply(self, schedule: Schedule) -> None:
        if schedule.pause_reason == "too_many_failures":
            schedule.failures = 0
        schedule.status = "active"
        schedule.pause_reason = None
        schedule.next_due_at = self.next_due_at


class ScheduleCorrected(Event[Schedule]):
    """A clock that ran ahead had decided times that are still to come. They are open again, unless fired."""

    TOPIC = "schedule.corrected"
    was_decided_until: datetime
    already_fired: tuple[datetime, ...]

    def apply(self, schedule: Schedule) -> None:
        schedule.decided_until = self.at
        schedule.already_fired = self.already_fired


class FailuresCounted(Event[Schedule]):
    """The count of failed runs in a row changed, on a schedule that pauses on failure."""

    TOPIC = "schedule.failures_counted"
    run_id: str
    failures: int

    def apply(self, schedule: Schedule) -> None:
        schedule.failures = self.failures


class ScheduleCancelled(Event[Schedule]):
    """The schedule was ended for good, or replaced."""

    TOPIC = "schedule.cancelled"
    replaced_by: str | None = None

    def apply(self, schedule: Schedule) -> None:
        schedule.status = "cancelled"
        schedule.pause_reason = schedule.next_due_at = None
        schedule.replaced_by = self.replaced_by


class ScheduleCompleted(Event[Schedule]):
    """The schedule has no time, or no run, left."""

    TOPIC = "schedule.completed"
    reason: Literal["no_time_left", "max_runs_reached"]

    def apply(self, schedule: Schedule) -> None:
        schedule.status = "completed"
        schedule.next_due_at = None
