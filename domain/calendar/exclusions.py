"""Days on which a schedule does not run."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from timekept.domain.errors import Invalid
from timekept.domain.values import Value

HOLIDAYS_PATTERN = r"^[A-Z]{2}(-[A-Za-z0-9 ]{1,30})?$"


def _written_as_a_date(value: object) -> object:
    is_text = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    if is_text or (isinstance(value, date) and not isinstance(value, datetime)):
        return value
    raise ValueError("must be a date such as 2027-12-27")


class UnknownCountry(ValueError):
    """The holidays package does not know the country or the subdivision."""


class Excluded(NamedTuple):
    reason: Literal["excluded_date", "public_holiday"]
    holiday: str | None = None


class Exclude(Value):
    dates: Annotated[
        tuple[Annotated[date, BeforeValidator(_written_as_a_date)], ...],
        Field(max_length=1000, fail_fast=True),
    ] = ()
    holidays: Annotated[str, Field(pattern=HOLIDAYS_PATTERN)] | None = None

    def check(self) -> None:
        try:
            if self.holidays:
                _public_holidays(self.holidays, 2000)
        except UnknownCountry:
            problem = f"no holidays are known for {self.holidays!r}; give a code such as 'DE' or 'DE-BY'"
            raise Invalid("exclude.holidays", problem) from None

    def lists_no_holiday_in(self, year: int) -> bool:
        return self.holidays is not None and not _public_holidays(self.holidays, year)

    def why(self, day: date) -> Excluded | None:
        if day in self.dates:
            return Excluded("excluded_date")
        if self.holidays and (name := _public_holidays(self.holidays, day.year).get(day)):
            return Excluded("public_holiday", name)
        return None

    def describe(self) -> str:
        dates = f"{len(self.dates)} listed dates" if len(self.dates) > 3 else ", ".join(map(str, self.dates))
        parts = [part for part in (dates, self.holidays and f"public holidays in {self.holidays}") if part]
        return f"except on {' and '.join(parts)}" if parts else ""


@lru_cache(maxsize=1024)
def _public_holidays(code: str, year: int) -> Mapping[date, str]:
    import holidays  # It is slow to import, and few schedules need it.

    country, _, subdivision = code.partition("-")
    try:
        # The language is fixed so that the recorded name does not depend on a node's locale.
        return dict(holidays.country_holidays(country, subdivision or None, years=year, language="en_US"))
    except NotImplementedError:
        raise UnknownCountry(code) from None
