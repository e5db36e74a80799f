"""Values as people type them, in options and in files. Each reader raises ValueError with the cause."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_HOUR = re.compile(r"(\d\d?)(?:[:.h](\d\d)(?::00)?|h)? ?(?:([ap])\.?m\.?)? ?(?:utc|z)?")
_AMOUNT = r"(\d{1,12}(?:\.\d\d?)?) ?([A-Za-z]+) ?"
_DATE = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_DATE_AND_TIME = re.compile(rf"{_DATE}[T ](\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?")


def words(text: str) -> str:
    """With single plain spaces, and none at the ends."""
    return " ".join(text.split())


def keyword(text: str) -> str:
    return words(text).lower()


def whole_number(text: str) -> int:
    if not re.fullmatch(r"\+?\d{1,18}(\.0)?", text := words(text)):
        raise ValueError(f"{text!r} is not a whole number; write plain digits, such as 1000")
    return int(text.removesuffix(".0"))


def hour(text: str) -> int:
    """`6`, `06:00` or `6am`."""
    found = _HOUR.fullmatch(keyword(text).removesuffix(".0"))
    if not found or int(found[1]) not in (range(1, 13) if found[3] else range(24)) or int(found[2] or 0) > 59:
        raise ValueError(f"{text!r} is not an hour of the day in UTC; write 0 to 23, or 06:00")
    value = int(found[1]) % 12 + (12 if found[3] == "p" else 0) if found[3] else int(found[1])
    if minute := int(found[2] or 0):
        raise ValueError(
            f"{text!r} is not a whole hour; use a cron calendar, such as '{minute} {value} * * *' for every day"
        )
    return value


def weekday(text: str) -> str:
    """`monday`, `Monday` or `mon`."""
    start = keyword(text).removesuffix(".")
    for day in _WEEKDAYS:
        if len(start) > 1 and f"{day}s".startswith(start):
            return day
    raise ValueError(f"{text!r} is not one day of the week, such as monday or mon; for several, use cron")


def seconds(text: str) -> int:
    """`900`, `15m`, `1h30m` or `2 days`."""
    with suppress(ValueError):
        return whole_number(text)
    if len(text) < 100 and re.fullmatch(f"({_AMOUNT})+", text := words(text)):
        amounts = re.findall(_AMOUNT, text)
        # A capital M may mean months.
        if all(unit.lower() in _UNITS and unit != "M" for _, unit in amounts):
            total = sum(Decimal(amount) * _UNITS[unit.lower()] for amount, unit in amounts)
            if total == int(total):
                return int(total)
    raise ValueError(f"{text!r} is not a duration in whole seconds, such as 90s, 15m, 1h30m or 2d")


def day(text: str) -> str:
    if found := re.fullmatch(_DATE, words(text)):
        with suppress(ValueError):
            return date(*map(int, found.groups())).isoformat()
    raise ValueError(f"{text!r} is not a date with its year first, such as 2027-12-27")


def instant(text: str, *, zone_required: bool = True) -> str:
    """RFC 3339, from such as `2027-03-01 06:00 UTC` or `2027-03-01T07:00+01:00`."""
    found = _DATE_AND_TIME.fullmatch(words(text).upper())
    if found and zone_required and not found[6]:
        raise ValueError(f"{text!r} has no time zone; add Z for UTC, or an offset such as +01:00")
    if found:
        year, month, day_of_month, hours, rest, zone = found.groups("Z")
        written = f"{year}-{month:0>2}-{day_of_month:0>2}T{hours:0>2}{rest}{zone.replace('UTC', 'Z')}"
        with suppress(ValueError, OverflowError):
            return _rfc3339(datetime.fromisoformat(written))
    raise ValueError(f"{text!r} is not a date and time with its zone, such as 2027-03-01T06:00Z")


def range_start(text: str) -> str:
    return _bound(text, time.min)


def range_end(text: str) -> str:
    return _bound(text, time.max)


def country(text: str) -> str:
    """`DE` or `de-by`. Some subdivisions are named, not coded, and keep their case."""
    code, dash, subdivision = words(text).partition("-")
    if not re.fullmatch(r"[A-Za-z]{2}(-[\w ]{1,30})?", words(text), re.ASCII):
        raise ValueError(f"{text!r} is not a country code such as DE, or one with a region such as DE-BY")
    return code.upper() + dash + (subdivision.upper() if len(subdivision) <= 3 else subdivision)


def suite(text: str) -> dict[str, str]:
    name, _, version = text.rpartition("@")
    if not name or not version:
        raise ValueError(f"{text!r} is not a suite and its version, such as smoke@1.0")
    return {"name": name, "version": version}


def _bound(text: str, time_of_day: time) -> str:
    """For looking things up, a date stands for its whole day and a time with no zone is in UTC, as in tables."""
    with suppress(ValueError):
        return _rfc3339(datetime.combine(date.fromisoformat(day(text)), time_of_day, UTC))
    return instant(text, zone_required=False)


def _rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
