"""What a calendar's times could have been under other time zone data than ours.

Other data gives a zone another offset, near ours, which changes at most once between two due times. It does not
drop a day's run, or give a day two. Wall-clock times are written here as if they were in UTC.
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
        """None for a calendar that no data can move."""
        calendar = spec.calendar
        if not isinstance(calendar, Cron) or calendar.timezone.startswith(_FIXED_ZONES):
            return None
        follows_real_time = any(field.startswith("*") for field in calendar.expression.split()[:2])
        return cls(spec, Cron(kind="cron", expression=calendar.expression), follows_real_time)

    def local_dates(self, due_at: datetime) -> set[date]:
        """The dates on which it would fall, if it is a due time at all."""
        return {(due_at + offset).date() for offset in self._offsets_when_due(due_at)}

    def can_follow(self, after: datetime, following: datetime | None, *, was_due: bool) -> bool:
        """`was_due` says that `after` is a due time itself."""
        ends_at = self.spec.ends_at or LATEST
        if following is None:
            return self.can_wait_until(after, ends_at, was_due=was_due)
        if not (self.spec.starts_at or following) <= following <= ends_at:
            return False
        for wall, old, new in self._changes(after, was_due):
            if self.follows_real_time:  # The change comes no later than the next time under the old offset.
                if self._next(min(wall - old, following) + new - TICK) == following + new:
                    return True
            elif wall == following + new or (_is_round(following) and old <= wall - following < new):
                return True
        return False

    def can_wait_until(self, after: datetime, until: datetime, *, was_due: bool) -> bool:
        """Whether nothing need fall due after `after` and up to `until`."""
        for wall, old, new in self._changes(after, was_due):
            following = (self._next(wall - old + new - TICK) if self.follows_real_time else wall) - new
            if following > min(until, self.spec.ends_at or until):
                return True
        return False

    def _changes(self, after: datetime, was_due: bool) -> Iterator[tuple[datetime, timedelta, timedelta]]:
        """The next wall-clock time under each possible offset, with that offset and each that might follow it."""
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
        reach = _MAX_GAP if _is_round(moment) and not self.follows_real_time else timedelta()
        return [
            each
            for each in self._offsets(moment)
            if self._next(moment + each - reach - TICK) <= moment + each
        ]

    def _next(self, wall: datetime) -> datetime:
        return self.wall_clock.next_after(wall, wall) or LATEST


def _is_round(moment: datetime) -> bool:
    """Whether an offset could change then."""
    return moment.timestamp() % _QUARTER.total_seconds() == 0
