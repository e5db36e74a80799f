"""What falls due in the next 24 hours, by hour."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise

from timekept.application.store.timekept import Timekept
from timekept.domain.calendar.calendars import Interval
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.timetable import TICK, UNUSABLE_CALENDAR
from timekept.domain.values import EARLIEST, LATEST
from timekept.projections import summaries
from timekept.projections.tables import moment

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
_MAX_CALENDARS, _MAX_STEPS = 200, 3000
_MAX_IN_A_WORKSPACE, _MAX_IN_AN_HOUR = 20_000, 100_000

Due = tuple[datetime, int]


@dataclass(frozen=True)
class Forecast:
    hours: list[Due]  # 25 of them, since the first and the last are parts of an hour.
    next_only: bool = False  # Too much to work out, so each schedule counts once, at its next time.
    at_least: bool = False  # Too much even to count.

    @property
    def total(self) -> int:
        return sum(count for _, count in self.hours)


def of(app: Timekept, workspace: str | None) -> Forecast:
    """Within a read. A workspace of None stands for all."""
    sql, now = app.database.sql, app.clock()
    until = now + DAY
    hours = [_hour_of(now) + HOUR * number for number in range(25)]
    found = summaries.wake_times(sql, workspace, _MAX_IN_A_WORKSPACE if workspace else _MAX_CALENDARS + 1)
    soon = {stream: wakes_at for stream, wakes_at in found if wakes_at and wakes_at < until.timestamp()}
    cut_short = len(found) == _MAX_IN_A_WORKSPACE if workspace else len(found) > _MAX_CALENDARS
    if not cut_short and len(soon) <= _MAX_CALENDARS:
        loaded = app.repository.readable(Schedule, soon)
        steps = list(islice((due for each in loaded for due in _walk(each, now, until)), _MAX_STEPS))
        if len(steps) < _MAX_STEPS:
            return Forecast(_by_hour(hours, steps))
    if workspace:
        next_times = ((moment(wakes_at), count) for wakes_at, count in Counter(soon.values()).items())
        return Forecast(_by_hour(hours, next_times), next_only=True, at_least=cut_short)
    spans = pairwise([EARLIEST, *hours[1:], until])
    counts = [summaries.waking_between(sql, *span, _MAX_IN_AN_HOUR) for span in spans]
    return Forecast(list(zip(hours, counts, strict=True)), next_only=True, at_least=_MAX_IN_AN_HOUR in counts)


def _walk(schedule: Schedule, now: datetime, until: datetime) -> Iterator[Due]:
    """An interval is counted an hour at a time, since it may fall due every second."""
    spec, timetable = schedule.spec, schedule.timetable
    left, after = schedule.runs_left, now
    with suppress(*UNUSABLE_CALENDAR):
        while left != 0 and (due_at := next(timetable.runnable_after(after), None)) and due_at <= until:
            after, count = due_at, 1
            if isinstance(spec.calendar, Interval):
                after = min(_hour_of(due_at) + HOUR - TICK, until, spec.ends_at or LATEST)
                count += (after - due_at) // timedelta(seconds=spec.calendar.seconds)
            if left is not None:
                count = min(count, left)
                left -= count
            yield due_at, count


def _by_hour(hours: list[datetime], dues: Iterable[Due]) -> list[Due]:
    counts = dict.fromkeys(hours, 0)
    for due_at, count in dues:
        counts[max(_hour_of(due_at), hours[0])] += count
    return list(counts.items())


def _hour_of(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)
