"""When a schedule's terms fall due. The preview, the clock and the audit all ask this module."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, time, timedelta
from hashlib import sha256
from itertools import islice
from typing import NamedTuple

from timekept.domain import zones
from timekept.domain.calendars import Once, in_words, span_in_words
from timekept.domain.errors import Invalid
from timekept.domain.exclusions import Excluded
from timekept.domain.terms import Terms
from timekept.domain.values import LATEST, rfc3339

TICK = timedelta(microseconds=1)
# Holidays are known only up to 2100. A time that gets through for that reason alone is no run.
_LONGEST_EXCLUDED_STRETCH = timedelta(days=30 * 366)


class Timetable(NamedTuple):
    terms: Terms
    anchor_at: datetime
    offset_ms: int = 0

    @classmethod
    def new(
        cls, terms: Terms, now: datetime, spread_seed: str = "", replacing: "Timetable | None" = None
    ) -> "Timetable":
        """The timetable of a schedule made now. Refuses terms that would never run."""
        terms.calendar.check()
        if terms.exclude:
            terms.exclude.check()
        anchor_at = terms.starts_at or now.replace(microsecond=now.microsecond // 1000 * 1000)
        offset_ms = _offset_ms(terms, spread_seed)
        if old := replacing:  # An edit shifts neither an interval nor a spread that it leaves alone.
            if (old.terms.calendar, old.terms.starts_at) == (terms.calendar, terms.starts_at):
                anchor_at = old.anchor_at
            if old.terms.spread_seconds == terms.spread_seconds:
                offset_ms = old.offset_ms
        timetable = cls(terms, anchor_at, offset_ms)
        if next(timetable.runnable_after(now), None) is None:
            raise timetable._why_it_never_runs(now)
        return timetable

    def next_after(self, after: datetime) -> datetime | None:
        """The next due time, excluded or not."""
        terms = self.terms
        if terms.starts_at and after < terms.starts_at:
            after = terms.starts_at - TICK
        due_at = terms.calendar.next_after(after, self.anchor_at)
        return due_at if due_at and due_at <= (terms.ends_at or LATEST) else None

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
        if following := self.terms.calendar.next_after(due_at, self.anchor_at):
            offset %= (following - due_at) * 9 // 10
        return due_at + offset

    def excluded(self, due_at: datetime) -> Excluded | None:
        exclude = self.terms.exclude
        return exclude.why(self._local(due_at).date()) if exclude else None

    def runnable_after(self, after: datetime) -> Iterator[datetime]:
        """The due times that are not excluded."""
        excluded_since: datetime | None = None
        while due_at := self.next_after(after):
            if not self.excluded(due_at):
                excluded_since, after = None, due_at
                yield due_at
            elif due_at - (excluded_since := excluded_since or due_at) < _LONGEST_EXCLUDED_STRETCH:
                after = max(due_at, self._end_of_day(due_at))
            else:
                return

    def starts_after(self, after: datetime, count: int) -> list[datetime]:
        """When the first runs of a new schedule would start."""
        count = min(count, self.terms.max_runs or count)
        return [self.start_of(due_at) for due_at in islice(self.runnable_after(after), count)]

    def warnings(self, after: datetime, shown: Iterable[datetime] = ()) -> list[str]:
        """About the year of the next due time, the year after it, and the years of the times `shown`."""
        exclude = self.terms.exclude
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
        terms = self.terms
        parts = [
            terms.calendar.describe(),
            terms.starts_at and f"from {in_words(terms.starts_at)}",
            terms.ends_at and f"until {in_words(terms.ends_at)}",
            terms.max_runs and ("for one run" if terms.max_runs == 1 else f"for {terms.max_runs} runs"),
            terms.exclude and terms.exclude.describe(),
            terms.spread_seconds and f"spread over {span_in_words(terms.spread_seconds)}",
        ]
        return ", ".join(part for part in parts if part)

    def _local(self, moment: datetime) -> datetime:
        return moment.astimezone(zones.zone(self.terms.calendar.zone_name))

    def _end_of_day(self, moment: datetime) -> datetime:
        local = self._local(moment)
        midnight = datetime.combine(local.date() + timedelta(days=1), time(), local.tzinfo)
        return midnight.astimezone(UTC) - TICK

    def _why_it_never_runs(self, now: datetime) -> Invalid:
        terms = self.terms
        if isinstance(terms.calendar, Once) and terms.calendar.at <= now:
            return Invalid("calendar.at", f"is in the past; it is now {rfc3339(now)}")
        if self.next_after(now):
            return Invalid("exclude", "leaves out every time of the calendar")
        if terms.ends_at:
            return Invalid("ends_at", "comes before the first time of the calendar")
        if terms.starts_at:
            return Invalid("starts_at", "comes after the last time of the calendar")
        return Invalid("calendar", "has no time left")


def _offset_ms(terms: Terms, seed: str) -> int:
    # Drawn from what the schedule does rather than from its id, so that a preview can show it.
    if not terms.spread_seconds:
        return 0
    digest = sha256(f"{seed}/{terms.agent}/{terms.name}/{terms.suite}".encode()).digest()
    return int.from_bytes(digest[:8]) % (terms.spread_seconds * 1000)
