"""Whether other time zone data than ours could explain a recorded due time.

Other data moves a calendar's times by a small shift. It does not drop a day's run, or give a day two.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from timekept.domain import zones
from timekept.domain.calendars import Cron
from timekept.domain.timetable import TICK, Timetable
from timekept.domain.values import LATEST

NO_SHIFT = timedelta()
_QUARTER = timedelta(minutes=15)
_SHIFTS = sorted((quarters * _QUARTER for quarters in range(-8, 9)), key=abs)
_FIXED_ZONES = ("Etc/", "UTC", "UCT", "GMT", "Greenwich", "Universal", "Zulu")


def can_drift(timetable: Timetable) -> bool:
    return not timetable.terms.calendar.zone_name.startswith(_FIXED_ZONES)


def shifts_of(timetable: Timetable) -> list[timedelta]:
    return _SHIFTS if can_drift(timetable) else [NO_SHIFT]


@dataclass(frozen=True)
class Shifted:
    """A timetable as it would be if its zone's offset were different."""

    timetable: Timetable
    shift: timedelta

    def next_after(self, after: datetime) -> datetime:
        """`LATEST` stands for none."""
        terms = self.timetable.terms
        after = max(after, terms.starts_at - TICK) if terms.starts_at else after
        unshifted = terms.calendar.next_after(after - self.shift, self.timetable.anchor_at)
        due_at = unshifted + self.shift if unshifted else LATEST
        return due_at if due_at <= (terms.ends_at or LATEST) else LATEST

    def has(self, moment: datetime) -> bool:
        return self.next_after(moment - TICK) == moment


def shift_that_explains(
    timetable: Timetable, after: datetime, recorded: datetime | None, *, was_due: bool, known: timedelta
) -> timedelta | None:
    """The shift under which `recorded` follows `after`. `was_due` says that `after` is a due time itself."""
    if not can_drift(timetable):
        return None
    following = recorded or LATEST
    for shift in (known, *_SHIFTS, *_gap_shifts(timetable, after, recorded)):
        new = Shifted(timetable, shift)
        for old in (Shifted(timetable, each) for each in {shift, known, NO_SHIFT}):
            if was_due and (not old.has(after) or _repeats(old, after, new, following)):
                continue
            # The offset changes once at most, and no later than the next time under the old one.
            if (
                following > after
                and new.next_after(min(old.next_after(after), following) - TICK) == following
            ):
                return shift
    return None


def _gap_shifts(timetable: Timetable, after: datetime, recorded: datetime | None) -> Iterator[timedelta]:
    """A time in a daylight-saving gap, theirs or ours, moves to the gap's end: any number of minutes."""
    ours, zone = timetable.next_after(after), zones.zone(timetable.terms.calendar.zone_name)
    if ours and recorded and abs(recorded - ours) < 4 * _QUARTER:
        ends_our_gap = ours.astimezone(zone).utcoffset() != (ours - TICK).astimezone(zone).utcoffset()
        if ends_our_gap or recorded.timestamp() % _QUARTER.total_seconds() == 0:
            yield recorded - ours


def _repeats(old: Shifted, first: datetime, new: Shifted, second: datetime) -> bool:
    """Whether both are the same fixed local time, which fires once."""
    calendar = old.timetable.terms.calendar
    assert isinstance(calendar, Cron)  # No other calendar has a zone.
    follows_real_time = any(field.startswith("*") for field in calendar.expression.split()[:2])
    return not follows_real_time and first - old.shift == second - new.shift
