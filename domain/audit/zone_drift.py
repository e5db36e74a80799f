"""What a calendar's times could have been under other time zone data than ours.

A history may have been written with another version of the zone database. We assume that its offset for the zone is
within two hours of ours, and changes at most once between two due times. Such a difference can move a run, but cannot
drop or double one. Wall-clock times are written here as if they were in UTC.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from timekept.domain.calendar import zones
from timekept.domain.calendar.calendars import Cron
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import TICK
from timekept.domain.values import LATEST

_QUARTER = timedelta(minutes=15)
_MAX_GAP = timedelta(hours=1)
_DIFFERENCES = sorted((quarters * _QUARTER for quarters in range(-8, 9)), key=abs)
_FIXED_ZONES = ("Etc/", "UTC", "UCT", "GMT", "Greenwich", "Universal", "Zulu")


@dataclass(frozen=True)
class OtherZoneData:
    spec: Spec
    wall_clock: Cron
    follows_real_time: bool

    @classmethod
    def of(cls, spec: Spec) -> "OtherZoneData | None":
        """Returns None if the calendar's times do not depend on zone data."""
        calendar = spec.calendar
        if not isinstance(calendar, Cron) or calendar.timezone.startswith(_FIXED_ZONES):
            return None
        follows_real_time = any(field.startswith("*") for field in calendar.expression.split()[:2])
        return cls(spec, Cron(kind="cron", expression=calendar.expression), follows_real_time)

    def local_dates(self, due_at: datetime) -> set[date]:
        """The local dates of `due_at` under each offset that makes it a due time. It is empty if none does."""
        return {(due_at + offset).date() for offset in self._offsets_when_due(due_at)}

    def can_follow(self, after: datetime, following: datetime | None, *, was_due: bool) -> bool:
        """Whether `following` could be the first due time after `after`. `was_due` says that `after` was one too."""
        ends_at = self.spec.ends_at or LATEST
        if following is None:
            return self.can_wait_until(after, ends_at, was_due=was_due)
        if not (self.spec.starts_at or following) <= following <= ends_at:
            return False
        for wall, old, new in self._changes(after, was_due):
            if self.follows_real_time:
                # The offset must have changed by the time that would have been due under the old one.
                if self._next(min(wall - old, following) + new - TICK) == following + new:
                    return True
            elif wall == following + new or (_is_quarter_hour(following) and old <= wall - following < new):
                return True
        return False

    def can_wait_until(self, after: datetime, until: datetime, *, was_due: bool) -> bool:
        """Whether some zone data would have no due time after `after` and up to `until`."""
        for wall, old, new in self._changes(after, was_due):
            following = (self._next(wall - old + new - TICK) if self.follows_real_time else wall) - new
            if following > min(until, self.spec.ends_at or until):
                return True
        return False

    def _changes(self, after: datetime, was_due: bool) -> Iterator[tuple[datetime, timedelta, timedelta]]:
        """Yields the next due wall-clock time, the old offset and the new offset, for each possible pair of offsets."""
        if self.spec.starts_at:
            after = max(after, self.spec.starts_at - TICK)
        offsets = self._offsets(after)
        for old in self._offsets_when_due(after) if was_due else offsets:
            wall = self._next(after + old)
            yield from ((wall, old, new) for new in offsets)

    def _offsets(self, moment: datetime) -> list[timedelta]:
        ours = moment.astimezone(zones.zone(self.spec.calendar.zone_name)).utcoffset() or timedelta()
        return [ours + difference for difference in _DIFFERENCES]

    def _offsets_when_due(self, moment: datetime) -> list[timedelta]:
        # A fixed time in a daylight-saving gap falls due at the gap's end.
        reach = _MAX_GAP if _is_quarter_hour(moment) and not self.follows_real_time else timedelta()
        return [
            each
            for each in self._offsets(moment)
            if self._next(moment + each - reach - TICK) <= moment + each
        ]

    def _next(self, wall: datetime) -> datetime:
        return self.wall_clock.next_after(wall, wall) or LATEST


def _is_quarter_hour(moment: datetime) -> bool:
    """Zones change their offset only on a quarter of an hour."""
    return moment.timestamp() % _QUARTER.total_seconds() == 0
