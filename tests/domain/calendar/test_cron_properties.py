"""Holds cron against a plain walk through time that shares neither its parser nor its search."""

import random
from calendar import monthrange
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from timekept.domain.calendar.cron import describe, next_after
from timekept.domain.calendar.cron_fields import BadExpression
from timekept.domain.calendar.zones import zone

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)

ZONE_YEARS = [
    ("Europe/Berlin", 2027),
    ("America/New_York", 2028),
    ("Australia/Lord_Howe", 2027),  # Changes by half an hour.
    ("America/Santiago", 2027),  # Changes at midnight.
    ("Africa/Cairo", 2027),
    ("Pacific/Chatham", 2027),  # Changes at 02:45.
    ("Antarctica/Troll", 2027),  # Changes by two hours.
    ("Europe/Dublin", 2027),  # Its saving is negative.
    ("Pacific/Apia", 2011),  # Skipped 30 December.
]


@dataclass
class Field:
    """A field's text and its meaning, drawn together so that the walk needs no parser."""

    text: str
    values: set

    @property
    def starred(self):
        return self.text.startswith("*")


def star(low, high, step=1):
    return Field("*" if step == 1 else f"*/{step}", set(range(low, high + 1, step)))


def random_field(rng, low, high, likely=()):
    if rng.random() < 0.35:
        return star(low, high, rng.choice([1, rng.randint(2, high)]))
    texts, values = [], set()
    for _ in range(rng.randint(1, 3)):
        first = rng.choice(likely) if likely and rng.random() < 0.7 else rng.randint(low, high)
        last, step = rng.randint(first, high), rng.randint(1, 4)
        text, span = rng.choice(
            [
                (f"{first}", [first]),
                (f"{first}-{last}", range(first, last + 1)),
                (f"{first}-{last}/{step}", range(first, last + 1, step)),
            ]
        )
        texts.append(text)
        values.update(span)
    return Field(",".join(texts), values)


@dataclass
class Calendar:
    minute: Field
    hour: Field
    day: Field
    month: Field
    weekday: Field

    def __str__(self):
        return " ".join(field.text for field in vars(self).values())

    def matches(self, wall):
        return wall.minute in self.minute.values and wall.hour in self.hour.values and self.matches_date(wall)

    def matches_date(self, date):
        is_last = date.day == monthrange(date.year, date.month)[1]
        by_day = date.day in self.day.values or (is_last and "L" in self.day.values)
        numbers = {date.isoweekday(), date.isoweekday() % 7}
        by_weekday = bool((numbers | {(n, (date.day + 6) // 7) for n in numbers}) & self.weekday.values)
        both = self.day.starred or self.weekday.starred
        return date.month in self.month.values and (
            (by_day and by_weekday) if both else (by_day or by_weekday)
        )


def walk(calendar, clock):
    """Fires as a daemon would that looks at the wall clock once a minute."""
    latest = clock[0][1]
    for instant, wall in clock[1:]:
        if calendar.minute.starred or calendar.hour.starred:
            due = calendar.matches(wall)
        else:
            due = False
            while latest < wall:
                latest += MINUTE
                due = due or calendar.matches(latest)
        if due:
            yield instant


def clock_changes(local, year):
    hours = [datetime(year, 1, 1, tzinfo=UTC) + n * HOUR for n in range(365 * 24)]
    return [
        b for a, b in pairwise(hours) if a.astimezone(local).utcoffset() != b.astimezone(local).utcoffset()
    ]


@pytest.mark.parametrize(("zone_name", "year"), ZONE_YEARS)
def test_firings_around_a_clock_change_match_a_minute_by_minute_walk(zone_name, year):
    rng, local, compared = random.Random(zone_name), zone(zone_name), 0
    for change in clock_changes(local, year):
        instants = [change + n * MINUTE for n in range(-26 * 60, 26 * 60)]
        clock = [(instant, instant.astimezone(local).replace(tzinfo=None)) for instant in instants]
        near = [(change + n * HOUR).astimezone(local) for n in range(-2, 2)]
        hours = [(time.hour + n) % 24 for time in near for n in (0, 1)]
        for _ in range(30):
            day = rng.choice([star(1, 31), random_field(rng, 1, 31, [time.day for time in near])])
            calendar = Calendar(
                random_field(rng, 0, 59), random_field(rng, 0, 23, hours), day, star(1, 12), star(0, 7)
            )
            expected = list(walk(calendar, clock))
            starts = [change + timedelta(seconds=rng.uniform(-4, 3) * 3600) for _ in range(12)]
            starts += [instants[0], *rng.sample(expected, min(len(expected), 8))]
            for start in starts:
                found = next_after(str(calendar), zone_name, start)
                walked = next((instant for instant in expected if instant > start), None)
                assert (found if found <= instants[-1] else None) == walked, f"{calendar} after {start}"
                compared += walked is not None
    assert compared > 500


def random_dates(rng):
    day, weekday = random_field(rng, 1, 31, [28, 29, 30, 31]), random_field(rng, 0, 7)
    extension = rng.random()
    if extension < 0.2:
        day = rng.choice(
            [Field("L", {"L"}), Field(f"{day.text},L".replace("*,", "*/1,"), day.values | {"L"})]
        )
    elif extension < 0.4:
        number, n, other = rng.randint(0, 7), rng.randint(1, 5), rng.randint(0, 7)
        alone = Field(f"{number}#{n}", {(number, n)})
        day, weekday = star(1, 31), rng.choice([alone, Field(f"{other},{alone.text}", {other, (number, n)})])
    return Calendar(Field("0", {0}), Field("0", {0}), day, random_field(rng, 1, 12, [2]), weekday)


@pytest.mark.parametrize("seed", range(4))
def test_dates_match_a_day_by_day_walk(seed):
    rng = random.Random(seed)
    for _ in range(150):
        calendar = random_dates(rng)
        after = datetime(2027, 1, 1, tzinfo=UTC) + rng.randrange(1500) * DAY
        dates = filter(calendar.matches_date, (after + n * DAY for n in range(1, 41 * 366)))
        expected = [date for _, date in zip(range(15), dates, strict=False)]
        if not expected:
            with pytest.raises(BadExpression, match="never fires"):
                next_after(str(calendar), "UTC", after)
            continue
        found = [after := next_after(str(calendar), "UTC", after) for _ in expected]
        assert found == expected, str(calendar)


PIECES = ["*", "/", "-", ",", "#", "L", "0", "1", "2", "5", "7", "31", "sun", "feb", "?", "\0", "²"]
FIELD = st.sampled_from(["*", "1", "*/2"]) | st.lists(st.sampled_from(PIECES), max_size=5).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.tuples(*[FIELD] * 5).map(" ".join) | st.text())
def test_any_text_is_either_refused_or_fires_and_has_a_description(text):
    after = datetime(2027, 1, 1, tzinfo=UTC)
    with suppress(BadExpression):
        assert next_after(text, "UTC", after) > after
        assert describe(text).startswith(("At ", "Every "))
