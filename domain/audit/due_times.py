"""Checks one schedule's recorded times against its calendar."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice

from timekept.domain.audit.findings import Findings, Violation
from timekept.domain.audit.zone_drift import OtherZoneData
from timekept.domain.calendar.exclusions import Excluded, UnknownCountry
from timekept.domain.calendar.zones import UnknownZone
from timekept.domain.schedule.timetable import TICK, Timetable
from timekept.domain.values import rfc3339

_DAYS = {None: "an ordinary day", "excluded_date": "an excluded date", "public_holiday": "a public holiday"}


def named(moment: datetime | None) -> str:
    return rfc3339(moment) if moment else "none"


class DueTimes:
    """A difference that other zone or holiday data explains is a warning. Any other is a violation."""

    def __init__(self, schedule_id: str, timetable: Timetable, findings: Findings) -> None:
        self.already_fired: tuple[datetime, ...] = ()
        self._timetable = timetable
        self._id = schedule_id
        self._findings = findings
        self._other_zone_data = OtherZoneData.of(timetable.spec)

    def check_next(self, after: datetime, recorded: datetime | None, *, was_due: bool) -> None:
        """`recorded` must be the first time after `after` that has not been fired."""
        if recorded and (recorded <= after or recorded in self.already_fired):
            raise Violation(f"it makes {named(recorded)} due, which has passed or has been decided already")
        with self._calendar_errors():
            passed, ours = self._next_unfired(after)
            if ours != recorded:
                self._differs(
                    f"the time after {named(after)} is {named(ours)} by the calendar, not {named(recorded)}",
                    self._other_zone_data
                    and self._other_zone_data.can_follow(
                        passed, recorded, was_due=was_due or passed != after
                    ),
                )

    def check_is_due(self, moment: datetime) -> None:
        with self._calendar_errors():
            if self._timetable.next_after(moment - TICK) != moment:
                explained = self._other_zone_data and self._other_zone_data.local_dates(moment)
                self._differs(f"{named(moment)} is not a time of the calendar", explained)

    def check_none_between(self, due_at: datetime, now: datetime) -> None:
        """Nothing else may have fallen due by the time that a pause or a cancel decided `due_at`."""
        with self._calendar_errors():
            passed, following = self._next_unfired(due_at)
            if following and following <= now:
                explained = self._other_zone_data and self._other_zone_data.can_wait_until(
                    passed, now, was_due=True
                )
                self._differs(f"the due time {named(following)} has no decision", explained)

    def check_spread(self, due_at: datetime, fired_at: datetime, next_due_at: datetime | None) -> None:
        if self._timetable.offset_ms and fired_at < (start_at := self.start_of(due_at)):
            # The next due time limits the spread, and other zone data may have moved that time.
            explained = self._other_zone_data and (
                next_due_at is None or next_due_at != self._next_unfired(due_at)[1]
            )
            self._differs(
                f"it fired at {named(fired_at)}, before its spread start, {named(start_at)}", explained
            )

    def check_exclusion(self, due_at: datetime, recorded: str | None) -> None:
        """`recorded` is the reason for which the day was excluded, if it was."""
        exclude = self._timetable.spec.exclude
        if exclude is None and recorded is None:
            return
        with self._calendar_errors():
            if (ours := _reason(self._timetable.excluded(due_at))) == recorded:
                return
            difference = (
                f"{named(due_at)} was treated as {_DAYS[recorded]}, but by the schedule it is {_DAYS[ours]}"
            )
            if exclude and exclude.holidays and {ours, recorded} == {None, "public_holiday"}:
                self._warn("holidays", f"{difference}. Other holiday data for {exclude.holidays} explains it")
            else:
                days = self._other_zone_data.local_dates(due_at) if self._other_zone_data else ()
                self._differs(
                    difference, exclude and any(_reason(exclude.why(day)) == recorded for day in days)
                )

    def start_of(self, due_at: datetime) -> datetime:
        with self._calendar_errors():
            return self._timetable.start_of(due_at)
        return due_at

    def _next_unfired(self, after: datetime) -> tuple[datetime, datetime | None]:
        """Returns the last fired time that was stepped over (or `after` if none was), and the due time after it."""
        following = self._timetable.next_after(after)
        for fired_at in islice(self.already_fired, bisect_left(self.already_fired, after), None):
            if following is None or fired_at > following:
                break
            if fired_at == following:
                after, following = fired_at, self._timetable.next_after(fired_at)
        return after, following

    @contextmanager
    def _calendar_errors(self) -> Iterator[None]:
        """Turns missing zone or holiday data into a warning, and any other calendar error into a violation."""
        try:
            yield
        except UnknownZone:
            zone = self._timetable.spec.calendar.zone_name
            self._warn("zone", f"the zone {zone} is not in this machine's data, so its times are not checked")
        except UnknownCountry:
            self._warn("holidays", "its holidays are not in this machine's data, so they are not checked")
        except ValueError as error:
            raise Violation(f"its calendar cannot be worked out: {error}") from None

    def _differs(self, difference: str, explained_by_zone_data: object) -> None:
        if not explained_by_zone_data:
            raise Violation(difference)
        zone = self._timetable.spec.calendar.zone_name
        self._warn("zone", f"{difference}. Other time zone data for {zone} explains it")

    def _warn(self, kind: str, message: str) -> None:
        self._findings.warn(self._id, kind, f"Schedule {self._id}: {message}.")


def _reason(excluded: Excluded | None) -> str | None:
    return excluded.reason if excluded else None
