"""Holds one schedule's recorded times against its calendar."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from timekept.domain.audit import zone_drift
from timekept.domain.audit.findings import Findings, Violation
from timekept.domain.timetable import Timetable
from timekept.domain.values import rfc3339
from timekept.domain.zones import UnknownZone


def named(moment: datetime | None) -> str:
    return rfc3339(moment) if moment else "none"


class DueTimes:
    """A difference that other zone or holiday data explains is a warning. Any other is a violation."""

    def __init__(self, schedule_id: str, timetable: Timetable, findings: Findings) -> None:
        self.timetable = timetable
        self.already_fired: tuple[datetime, ...] = ()
        self._id = schedule_id
        self._findings = findings
        self._shift = zone_drift.NO_SHIFT

    def check_next(self, after: datetime, recorded: datetime | None, *, was_due: bool) -> None:
        """`recorded` must be the first time after `after` that has not been fired."""
        if recorded and (recorded <= after or recorded in self.already_fired):
            raise Violation(f"it makes {named(recorded)} due, which has passed or has been decided already")
        try:
            passed, ours = self._next_unfired(after)
        except ValueError as error:
            return self._cannot_work_out(error)
        if ours == recorded:
            return None
        difference = f"the time after {named(after)} is {named(ours)} by the calendar, not {named(recorded)}"
        shift = zone_drift.shift_that_explains(
            self.timetable, passed, recorded, was_due=was_due or passed != after, known=self._shift
        )
        if shift is None:
            raise Violation(difference)
        self._shift = shift
        return self._warn_of_zone(difference)

    def check_is_due(self, moment: datetime) -> None:
        with self._working_out():
            if zone_drift.Shifted(self.timetable, zone_drift.NO_SHIFT).has(moment):
                return None
            difference = f"{named(moment)} is not a time of the calendar"
            for shift in zone_drift.shifts_of(self.timetable):
                if zone_drift.Shifted(self.timetable, shift).has(moment):
                    self._shift = shift
                    return self._warn_of_zone(difference)
            raise Violation(difference)

    def check_none_between(self, due_at: datetime, now: datetime) -> None:
        """Nothing else may have fallen due by the time that a command skipped `due_at`."""
        with self._working_out():
            _, following = self._next_unfired(due_at)
            if following is None or following > now:
                return None
            difference = f"the due time {named(following)} has no decision"
            for shift in zone_drift.shifts_of(self.timetable):
                shifted = zone_drift.Shifted(self.timetable, shift)
                if shifted.has(due_at) and shifted.next_after(due_at) > now:
                    return self._warn_of_zone(difference)
            raise Violation(difference)

    def check_spread(self, due_at: datetime, fired_at: datetime, next_due_at: datetime | None) -> None:
        if not self.timetable.offset_ms:
            return
        with self._working_out():
            if fired_at < (start_at := self.timetable.start_of(due_at)):
                difference = f"it fired at {named(fired_at)}, before its spread start, {named(start_at)}"
                # The spread depends on the gap to the next time, which zone data can change.
                if self.already_fired or next_due_at in (None, self.timetable.next_after(due_at)):
                    raise Violation(difference)
                self._warn_of_zone(difference)

    def check_exclusion(self, due_at: datetime, recorded: str | None) -> None:
        """`recorded` is the reason for which the day was excluded, if it was."""
        exclude = self.timetable.terms.exclude
        if exclude is None and recorded is None:
            return
        with self._working_out():
            if (ours := self._exclusion(due_at)) == recorded:
                return
            difference = (
                f"{named(due_at)} was treated as {_DAYS[recorded]}, but by the schedule it is {_DAYS[ours]}"
            )
            if exclude and exclude.holidays and {ours, recorded} == {None, "public_holiday"}:
                self._warn("holidays", f"{difference}. Other holiday data for {exclude.holidays} explains it")
            elif self._shift and self._exclusion(due_at - self._shift) == recorded:
                self._warn_of_zone(difference)
            else:
                raise Violation(difference)

    def start_of(self, due_at: datetime) -> datetime:
        with self._working_out():
            return self.timetable.start_of(due_at)
        return due_at

    def _next_unfired(self, after: datetime) -> tuple[datetime, datetime | None]:
        """The last fired time stepped over, or else `after`, and the time that follows it."""
        following = self.timetable.next_after(after)
        for fired_at in self.already_fired:
            if fired_at == following:
                after, following = fired_at, self.timetable.next_after(fired_at)
        return after, following

    def _exclusion(self, due_at: datetime) -> str | None:
        excluded = self.timetable.excluded(due_at)
        return excluded.reason if excluded else None

    @contextmanager
    def _working_out(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, NotImplementedError) as error:
            self._cannot_work_out(error)

    def _cannot_work_out(self, error: Exception) -> None:
        if isinstance(error, UnknownZone):
            zone = self.timetable.terms.calendar.zone_name
            self._warn("zone", f"the zone {zone} is not in this machine's data, so its times are not checked")
        elif isinstance(error, NotImplementedError):
            self._warn("holidays", "its holidays are not in this machine's data, so they are not checked")
        else:
            raise Violation(f"its calendar cannot be worked out: {error}") from None

    def _warn_of_zone(self, difference: str) -> None:
        zone = self.timetable.terms.calendar.zone_name
        self._warn("zone", f"{difference}. Other time zone data for {zone} explains it")

    def _warn(self, kind: str, message: str) -> None:
        self._findings.warn(self._id, kind, f"Schedule {self._id}: {message}.")


_DAYS = {None: "an ordinary day", "excluded_date": "an excluded date", "public_holiday": "a public holiday"}
