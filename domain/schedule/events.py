"""What can happen to a schedule."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from timekept.domain.aggregate import Event
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import Timetable
from timekept.domain.values import Actor, StoredInput

if TYPE_CHECKING:
    from timekept.domain.schedule.schedule import Schedule

PauseReason = Literal[
    "manual",
    "maintenance",
    "capability_withdrawn",
    "no_runs_left",
    "no_policy",
    "too_many_failures",
    "calendar_unusable",
    "cannot_process",
    "completed_by_wrong_clock",
]
SkipReason = Literal[
    "previous_run_active",
    "excluded_date",
    "public_holiday",
    "agent_key_revoked",
    "schedule_paused",
    "schedule_cancelled",
    "schedule_replaced",
]
PAUSES_BY_PEOPLE = ("manual", "maintenance")


class ScheduleCreated(Event["Schedule"]):
    """A schedule was made. A successor names the one it replaces.

    It takes over that one's last run, the times decided, and the count of runs toward an unchanged `max_runs`.
    """

    TOPIC = "schedule.created"
    terms: Spec  # Published under this name.
    anchor_at: datetime
    offset_ms: int
    input_digest: str
    next_due_at: datetime
    replaces: str | None = None
    last_run_id: str | None = None
    decided_until: datetime | None = None
    already_fired: tuple[datetime, ...] | None = None
    runs_fired: int | None = None
    private: StoredInput | None = None

    def derived(self) -> dict[str, Any]:
        return {
            "timetable": Timetable(self.terms, self.anchor_at, self.offset_ms),
            "input_fingerprint": self.private.fingerprint if self.private else None,
            "created_at": self.at,
            "created_by": self.actor,
            "planned_at": self.at,
            "runs_fired": self.runs_fired or 0,
            "already_fired": self.already_fired or (),
        }


class OccurrenceDecided(Event["Schedule"]):
    due_at: datetime
    next_due_at: datetime | None = None

    def apply(self, schedule: "Schedule") -> None:
        schedule.planned_at = self.at
        schedule.decided_until = self.due_at
        schedule.next_due_at = self.next_due_at


class ScheduleFired(OccurrenceDecided):
    """An occurrence became a run. `unconfirmed_run_id` is a previous run whose end the agent never confirmed."""

    TOPIC = "schedule.fired"
    run_id: str
    unconfirmed_run_id: str | None = None

    def apply(self, schedule: "Schedule") -> None:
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

    def apply(self, schedule: "Schedule") -> None:
        super().apply(schedule)
        schedule.decided_until = self.until


class SchedulePaused(Event["Schedule"]):
    """Firing stopped, or stays stopped for a new reason. `due_at` is the occurrence at which it paused itself.

    A successor that takes over a pause has `paused_at` and `paused_by`, which tell of the original.
    """

    TOPIC = "schedule.paused"
    agent: str
    reason: PauseReason
    due_at: datetime | None = None
    paused_at: datetime | None = None
    paused_by: Actor | None = None

    def apply(self, schedule: "Schedule") -> None:
        schedule.status = "paused"
        schedule.pause_reason = self.reason
        schedule.paused_at, schedule.paused_by = self.paused_at or self.at, self.paused_by or self.actor
        schedule.next_due_at = None
        if self.due_at:
            schedule.planned_at, schedule.decided_until = self.at, self.due_at


class ScheduleResumed(Event["Schedule"]):
    """Firing goes on from the next time after now."""

    TOPIC = "schedule.resumed"
    next_due_at: datetime | None = None

    def apply(self, schedule: "Schedule") -> None:
        if schedule.pause_reason == "too_many_failures":
            schedule.failures = 0
        schedule.status = "active"
        schedule.pause_reason = schedule.paused_at = schedule.paused_by = None
        schedule.planned_at = self.at
        schedule.next_due_at = self.next_due_at


class ScheduleCorrected(Event["Schedule"]):
    """A clock that ran ahead had decided times that are still to come. They are open again, unless fired.

    With `next_due_at` the schedule is active, and without it paused. One that was completed is paused next.
    """

    TOPIC = "schedule.corrected"
    was_decided_until: datetime
    already_fired: tuple[datetime, ...]
    next_due_at: datetime | None = None
    agent: str | None = None

    def apply(self, schedule: "Schedule") -> None:
        readings = (*schedule.reopened_until, schedule.planned_until)
        schedule.reopened_until = tuple(sorted(each for each in readings if each > self.at))
        schedule.planned_at = schedule.decided_until = self.at
        schedule.already_fired = self.already_fired
        if self.next_due_at:
            schedule.status, schedule.next_due_at = "active", self.next_due_at


class CorrectionUndone(Event["Schedule"]):
    """The clock jumped forward to where it was before a correction, so it had been behind and not ahead.

    The reopened times from `due_at` to `decided_until` stand as they did before.
    """

    TOPIC = "schedule.correction_undone"
    due_at: datetime
    decided_until: datetime
    next_due_at: datetime | None = None

    def apply(self, schedule: "Schedule") -> None:
        schedule.reopened_until = tuple(each for each in schedule.reopened_until if each > self.decided_until)
        schedule.planned_at, schedule.decided_until = self.at, self.decided_until
        schedule.next_due_at = self.next_due_at


class FailuresCounted(Event["Schedule"]):
    """The count of failed runs in a row changed, on a schedule that pauses on failure."""

    TOPIC = "schedule.failures_counted"
    run_id: str
    failures: int

    def apply(self, schedule: "Schedule") -> None:
        schedule.failures = self.failures


class ScheduleCancelled(Event["Schedule"]):
    """The schedule was ended for good, or replaced."""

    TOPIC = "schedule.cancelled"
    replaced_by: str | None = None

    def apply(self, schedule: "Schedule") -> None:
        schedule.status = "cancelled"
        schedule.pause_reason = schedule.paused_at = schedule.paused_by = schedule.next_due_at = None
        schedule.replaced_by = self.replaced_by


class ScheduleCompleted(Event["Schedule"]):
    """The schedule has no time, or no run, left."""

    TOPIC = "schedule.completed"
    reason: Literal["no_time_left", "max_runs_reached"]

    def apply(self, schedule: "Schedule") -> None:
        schedule.status = "completed"
        schedule.next_due_at = None
