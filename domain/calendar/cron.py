"""When a cron expression fires: Debian cron's meaning, plus `L` and `d#n`.

croniter finds the matching wall-clock times, from plain lists of values and with no zone. Placing them in
real time is done here, because croniter doubles and drops runs when the clocks change:

- A fixed time fires once: at the first instant after a gap, and in the first pass of a repeated hour.
- If the minute or hour starts with `*`, it fires at every real minute whose wall clock matches.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from croniter import CroniterBadDateError, croniter

from timekept.domain.calendar.cron_fields import BadExpression, Fields, parse
from timekept.domain.calendar.cron_words import in_words
from timekept.domain.calendar.zones import zone

__all__ = ["BadExpression", "check", "describe", "next_after"]

# The rarest date, 29 February on a given weekday, can be 40 years away.
_YEARS_SEARCHED = 50
_ANY_WALL_TIME = datetime(2000, 1, 1)  # noqa: DTZ001
_FIRST_INSTANT_IN_EVERY_ZONE = datetime(1, 1, 2, tzinfo=UTC)


def check(expression: str) -> None:
    """Raises BadExpression unless the expression is unambiguous and names a date that exists."""
    _compile(expression)


@lru_cache(maxsize=4096)
def describe(expression: str) -> str:
    return in_words(_compile(expression).fields)


def next_after(expression: str, zone_name: str, after: datetime) -> datetime | None:
    """The first firing strictly after `after`, in UTC.

    Returns None if that would be after the year 9999, or if every match lies in one of the zone's daylight-saving gaps.
    """
    if after.tzinfo is None:
        raise ValueError("`after` needs a time zone")
    try:
        # The cache is keyed in UTC, because both passes of a repeated local hour compare equal.
        if after.tzinfo is not UTC or after.year == 1:
            after = max(after, _FIRST_INSTANT_IN_EVERY_ZONE).astimezone(UTC)
        minute = after.replace(second=0, microsecond=0) if after.second or after.microsecond else after
        found = _search(expression, zone_name, minute)
        if found and found <= after:  # Until 1972, some offsets were not whole minutes.
            return _search(expression, zone_name, found)
    except OverflowError:
        return None
    return found


@dataclass(frozen=True, slots=True)
class _Cron:
    fields: Fields
    alternatives: tuple[croniter, ...]

    def wall_time_after(self, wall: datetime) -> datetime | None:
        found: list[datetime] = []
        for alternative in self.alternatives:
            with suppress(CroniterBadDateError):
                # A croniter keeps its position, so threads must not share one.
                found.append(copy(alternative).get_next(datetime, wall))
        return min(found, default=None)


@lru_cache(maxsize=4096)
def _compile(expression: str) -> _Cron:
    fields = parse(expression)
    minutes, hours = _field(fields.minutes, 60), _field(fields.hours, 24)
    candidates = (
        croniter(
            f"{minutes} {hours} {days} {_field(fields.months, 12)} {weekdays}",
            _ANY_WALL_TIME,
            day_or=False,
            max_years_between_matches=_YEARS_SEARCHED,
        )
        for days, weekdays in _day_alternatives(fields)
    )
    alternatives = tuple(one for one in candidates if _Cron(fields, (one,)).wall_time_after(_ANY_WALL_TIME))
    if not alternatives:
        raise BadExpression(
            "cron day-of-month field: the expression never fires, because none of its months has such a day; "
            "for a month's last day, use L"
        )
    return _Cron(fields, alternatives)


def _day_alternatives(fields: Fields) -> Iterator[tuple[str, str]]:
    """Yields pairs of day-of-month and day-of-week fields. A date fires if it matches both fields of any pair."""
    days = _field(fields.days, 31)
    if fields.last_day and days != "*":
        days = f"{days},L".lstrip(",")
    weekdays = _field(fields.weekdays, 7)
    if fields.either_day:
        yield from ((days, "*"), ("*", weekdays))
    elif weekdays:
        yield days, weekdays
    for weekday, n in fields.nth_weekdays:
        yield "*", f"{weekday}#{n}"


def _field(values: frozenset[int], size: int) -> str:
    return "*" if len(values) == size else ",".join(map(str, sorted(values)))


@lru_cache(maxsize=65536)
def _search(expression: str, zone_name: str, after: datetime) -> datetime | None:
    cron, local = _compile(expression), zone(zone_name)
    follows_real_time = cron.fields.follows_real_time
    start = _wall_time(after, local)
    if follows_real_time:  # In the first pass of a repeated hour, earlier wall times are still to come.
        start -= _both_readings(start, local)[1] - after

    found: list[datetime] = []
    for wall in _wall_times(cron, start):
        instants = _instants(wall, local, follows_real_time)
        found += (instant for instant in instants if instant > after)
        if instants and instants[0] > after:  # No later wall time can come sooner than this one.
            break
    return min(found, default=None)


def _wall_times(cron: _Cron, start: datetime) -> Iterable[datetime]:
    wall = cron.wall_time_after(start)
    while wall and wall.year <= start.year + _YEARS_SEARCHED:
        yield wall
        wall = cron.wall_time_after(wall)


def _instants(wall: datetime, local: ZoneInfo, follows_real_time: bool) -> tuple[datetime, ...]:
    first, second = _both_readings(wall, local)
    if first > second:  # The clocks skip this wall time.
        return () if follows_real_time else (_end_of_gap(second, first, local),)
    return (first, second) if follows_real_time else (first,)


def _both_readings(wall: datetime, local: ZoneInfo) -> tuple[datetime, datetime]:
    """The wall time in UTC, under the offsets before and after a clock change. Away from one, both are equal."""
    return wall.replace(tzinfo=local).astimezone(UTC), wall.replace(tzinfo=local, fold=1).astimezone(UTC)


def _end_of_gap(before: datetime, after: datetime, local: ZoneInfo) -> datetime:
    def has_changed(seconds: int) -> bool:
        return (before + timedelta(seconds=seconds)).astimezone(local).utcoffset() != old_offset

    old_offset = before.astimezone(local).utcoffset()
    gap = range(int((after - before).total_seconds()))
    return before + timedelta(seconds=bisect_left(gap, True, key=has_changed))


def _wall_time(instant: datetime, local: ZoneInfo) -> datetime:
    return instant.astimezone(local).replace(tzinfo=None, fold=0)
