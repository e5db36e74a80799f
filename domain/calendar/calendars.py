"""The five calendars. Each gives the first of its times strictly after an instant.

The models validate only a calendar's shape, because a stored one must always load. `check` validates the rest, and is
called only for a new calendar.
"""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, get_args

from pydantic import Field, StrictInt

from timekept.domain.calendar import cron, cron_fields, zones
from timekept.domain.errors import Invalid
from timekept.domain.values import Instant, Value

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
Hour = Annotated[StrictInt, Field(ge=0, le=23)]

_A_MONDAY = datetime(1970, 1, 5, tzinfo=UTC)
_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_TEN_YEARS_IN_SECONDS = 3653 * 86400


def _next_on_grid(origin: datetime, step: timedelta, after: datetime) -> datetime:
    return origin + ((after - origin) // step + 1) * step


class _Calendar(Value):
    @property
    def zone_name(self) -> str:
        return "UTC"

    def check(self) -> None:
        """Refuse a calendar whose shape is right but whose meaning is not."""

    def meaning(self) -> object:
        """A value that is equal for two spellings of the same calendar."""
        return self


class Daily(_Calendar):
    kind: Literal["daily"]
    hour: Hour

    def next_after(self, after: datetime, anchor_at: datetime) -> datetime | None:
        return _next_on_grid(_A_MONDAY + timedelta(hours=self.hour), _DAY, after)

    def describe(self) -> str:
        return f"Every day at {self.hour:02}:00 UTC"


class Weekly(_Calendar):
    kind: Literal["weekly"]
    day: Weekday
    hour: Hour

    def next_after(self, after: datetime, anchor_at: datetime) -> datetime | None:
        origin = _A_MONDAY + timedelta(days=WEEKDAYS.index(self.day), hours=self.hour)
        return _next_on_grid(origin, _WEEK, after)

    def describe(self) -> str:
        return f"Every {self.day.title()} at {self.hour:02}:00 UTC"


class Cron(_Calendar):
    kind: Literal["cron"]
    expression: Annotated[str, Field(max_length=500)]
    timezone: Annotated[str, Field(max_length=100)] = "UTC"

    @property
    def zone_name(self) -> str:
        return self.timezone

    def check(self) -> None:
        try:
            zones.zone(self.timezone)
            cron.check(self.expression)
        except zones.UnknownZone as error:
            raise Invalid("calendar.timezone", str(error)) from None
        except cron.BadExpression as error:
            raise Invalid("calendar.expression", str(error)) from None

    def meaning(self) -> object:
        try:
            return cron_fields.parse(self.expression), self.timezone
        except cron.BadExpression:
            return self

    def next_after(self, after: datetime, anchor_at: datetime) -> datetime | None:
        return cron.next_after(self.expression, self.timezone, after)

    def describe(self) -> str:
        return f"{cron.describe(self.expression)} ({self.timezone})"


class Interval(_Calendar):
    kind: Literal["interval"]
    seconds: Annotated[StrictInt, Field(ge=1, le=_TEN_YEARS_IN_SECONDS)]

    def next_after(self, after: datetime, anchor_at: datetime) -> datetime | None:
        return _next_on_grid(anchor_at, timedelta(seconds=self.seconds), after)

    def describe(self) -> str:
        return f"Every {span_in_words(self.seconds).removeprefix('1 ')}"


class Once(_Calendar):
    kind: Literal["once"]
    at: Instant

    def next_after(self, after: datetime, anchor_at: datetime) -> datetime | None:
        return self.at if self.at > after else None

    def describe(self) -> str:
        return f"Once, on {in_words(self.at)}"


Calendar = Annotated[Daily | Weekly | Cron | Interval | Once, Field(discriminator="kind")]


def span_in_words(seconds: int) -> str:
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    unit, count = next((unit, seconds // size) for unit, size in units if seconds % size == 0)
    return f"1 {unit}" if count == 1 else f"{count} {unit}s"


def in_words(moment: datetime) -> str:
    time = f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"
    return f"{moment:%A} {moment.day} {moment:%B %Y} at {time} UTC"
