"""When a schedule falls due. The preview, the clock and the audit all ask this module."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time, timedelta
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from timekept.domain.calendar import zones
from timekept.domain.calendar.calendars import Once, in_words, span_in_words
from timekept.domain.calendar.cron_fields import BadExpression
from timekept.domain.calendar.exclusions import Excluded, UnknownCountry
from timekept.domain.calendar.zones import UnknownZone
from timekept.domain.errors import Invalid
from timekept.domain.schedule.spec import Spec
from timekept.domain.values import LATEST, rfc3339

TICK = timedelta(microseconds=1)
# Holidays are known only up to 2100. A later time that only looks free for that reason does not count as a run.
_MAX_EXCLUDED_STRETCH = timedelta(days=30 * 366)
# What a calendar raises when its zone, expression or country is no longer known.
UNUSABLE_CALENDAR = (UnknownZone, BadExpression, UnknownCountry)


class Timetable(NamedTuple):
    spec: Spec
    anchor_at: datetime
    offset_ms: int = 0

    @classmethod
    def new(
        cls, spec: Spec, now: datetime, spread_seed: str = "", replacing: "Timetable | None" = None
    ) -> "Timetable":
        """The timetable of a schedule made now. Refuses a spec that would never run."""
        spec.calendar.check()
        if spec.exclude:
            spec.exclude.check()
        anchor_at = spec.starts_at or now.replace(microsecond=now.microsecond // 1000 * 1000)
        offset_ms = _offset_ms(spec, spread_seed)
        if old := replacing:  # An edit shifts neither an interval nor a spread that it leaves alone.
            if (old.spec.calendar, old.spec.starts_at) == (spec.calendar, spec.starts_at):
                anchor_at = old.anchor_at
            if old.spec.spread_seconds == spec.spread_seconds:
                offset_ms = old.offset_ms
        timetable = cls(spec, anchor_at, offset_ms)
        if next(timetable.runnable_after(now), None) is None:
            raise timetable._why_it_never_runs(now)
        return timetable

    def next_after(self, after: datetime) -> datetime | None:
        """The next due time, excluded or not."""
        spec = self.spec
        if spec.starts_at and after < spec.starts_at:
            after = spec.starts_at - TICK
        due_at = spec.calendar.next_after(after, self.anchor_at)
        return due_at if due_at and due_at <= (spec.ends_at or LATEST) else None

    def next_except(self, after: datetime, fired: tuple[datetime, ...]) -> datetime | None:
        """The next due time that is not in `fired`, which must be sorted."""
        due_at = self.next_after(after)
        for fired_at in islice(fired, bisect_left(fired, after), None) if fired else ():
            if due_at is None or fired_at > due_at:
                break
            if fired_at == due_at:
                due_at = self.next_after(fired_at)
        return due_at

    def last_due(self, first: datetime, until: datetime) -> datetime:
        """The latest due time from `first` to `until`. Bisects, so ten million missed times cost little."""
        latest, bound = first, until
        while (following := self.next_after(latest)) and following <= bound:
            middle = following + (bound - following) / 2
            later = self.next_after(middle)
            latest, bound = (later, bound) if later and later <= bound else (following, middle)
        return latest

    def start_of(self, due_at: datetime) -> datetime:
        """The due time plus the spread, which stays clear of the next due time."""
        if not self.offset_ms:
            return due_at
        offset = timedelta(milliseconds=self.offset_ms)
        if following := self.spec.calendar.next_after(due_at, self.anchor_at):
            offset %= (following - due_at) * 9 // 10
        return due_at + offset

    def excluded(self, due_at: datetime) -> Excluded | None:
        exclude = self.spec.exclude
        return exclude.why(self._local(due_at).date()) if exclude else None

    def runnable_after(self, after: datetime) -> Iterator[datetime]:
        """The due times that are not excluded."""
        excluded_since: datetime | None = None
        while due_at := self.next_after(after):
            if not self.excluded(due_at):
                excluded_since, after = None, due_at
                yield due_at
            elif due_at - (excluded_since := excluded_since or due_at) < _MAX_EXCLUDED_STRETCH:
                after = max(due_at, self._end_of_day(due_at))
            else:
                return

    def starts_after(self, after: datetime, count: int) -> list[datetime]:
        """When the first runs of a new schedule would start."""
        count = min(count, self.spec.max_runs or count)
        return [self.start_of(due_at) for due_at in islice(self.runnable_after(after), count)]

    def warnings(self, after: datetime, shown: Iterable[datetime] = ()) -> list[str]:
        """About the year of the next due time, the year after it, and the years of the times `shown`."""
        exclude = self.spec.exclude
        if not (exclude and exclude.holidays and (first := self.next_after(after))):
            return []
        last_day = self._local(first).replace(month=12, day=31, hour=12)
        times = (first, self.next_after(self._end_of_day(last_day)), *shown)
        years = sorted({self._local(each).year for each in times if each})
        if not (unlisted := [str(year) for year in years if exclude.lists_no_holiday_in(year)]):
            return []
        which = " or ".join(unlisted) if len(unlisted) < 3 else f"{unlisted[0]} and later years"
        return [
            f"No public holidays are listed for {exclude.holidays} in {which}, so none is excluded then. "
            "Exclude those days by date."
        ]

    def describe(self) -> str:
        spec = self.spec
        parts = [
            spec.calendar.describe(),
            spec.starts_at and f"from {in_words(spec.starts_at)}",
            spec.ends_at and f"until {in_words(spec.ends_at)}",
            spec.max_runs and ("for one run" if spec.max_runs == 1 else f"for {spec.max_runs} runs"),
            spec.exclude and spec.exclude.describe(),
            spec.spread_seconds and f"spread over {span_in_words(spec.spread_seconds)}",
        ]
        return ", ".join(part for part in parts if part)

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(zones.zone(self.spec.calendar.zone_name))

    def _end_of_day(self, moment: datetime) -> datetime:
        local = self._local(moment)
        midnight = datetime.combine(local.date() + timedelta(days=1), time(), local.tzinfo)
        return midnight.astimezone(UTC) - TICK

    def _why_it_never_runs(self, now: datetime) -> Invalid:
        spec = self.spec
        if isinstance(spec.calendar, Once) and spec.calendar.at <= now:
            return Invalid("calendar.at", f"is in the past; it is now {rfc3339(now)}")
        if self.next_after(now):
            return Invalid("exclude", "leaves out every time of the calendar")
        if spec.ends_at:
            return Invalid("ends_at", "comes before the first time of the calendar")
        if spec.starts_at:
            return Invalid("starts_at", "comes after the last time of the calendar")
        return Invalid("calendar", "has no time left")


def _offset_ms(spec: Spec, seed: str) -> int:
    # Drawn from what the schedule does rather than from its id, so that a preview can show it.
    if not spec.spread_seconds:
        return 0
    digest = sha256(f"{seed}/{spec.agent}/{spec.name}/{spec.suite}".encode()).digest()
    return int.from_bytes(digest[:8]) % (spec.spread_seconds * 1000)
