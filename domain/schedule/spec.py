"""What a person asks of a schedule. A spec never changes: a replacement gets a new one."""

from typing import Annotated, Literal

from pydantic import Field, StrictInt

from timekept.domain.calendar.calendars import Calendar
from timekept.domain.calendar.exclusions import Exclude
from timekept.domain.values import Instant, Slug, SuiteRef, Text, Value

MAX_TIMEOUT_SECONDS = 366 * 86400


class Spec(Value):
    agent: Slug
    calendar: Calendar
    name: Text | None = None
    mission_id: Text | None = None
    suite: SuiteRef | None = None
    on_failure: Literal["continue", "pause"] = "continue"
    max_failures: Annotated[StrictInt, Field(ge=1, le=1_000_000)] = 1
    timeout_seconds: Annotated[StrictInt, Field(ge=1, le=MAX_TIMEOUT_SECONDS)] | None = None
    starts_at: Instant | None = Field(None, description="Inclusive. It also anchors an interval.")
    ends_at: Instant | None = Field(None, description="Inclusive: the last time that may fall due.")
    max_runs: Annotated[StrictInt, Field(ge=1, le=1_000_000_000)] | None = None
    exclude: Exclude | None = None
    spread_seconds: Annotated[StrictInt, Field(ge=0, le=7 * 86400)] | None = None

    def meaning(self) -> dict[str, object]:
        """Each field, in a form that is equal for all ways of writing the same thing."""
        exclude = self.exclude or Exclude()
        return {
            **dict(self),
            "calendar": self.calendar.meaning(),
            "exclude": (frozenset(exclude.dates), exclude.holidays),
            "spread_seconds": self.spread_seconds or 0,
        }
