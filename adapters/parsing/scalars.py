"""Parsers for values typed in options, files and forms. Each raises ValueError with the cause."""

import re
from contextlib import suppress
from decimal import Decimal

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 7 * 86400),
}
_HOUR = re.compile(r"(\d\d?)(?:[:.h](\d\d)(?::00)?|h)? ?(?:([ap])\.?m\.?)? ?(?:utc|z)?")
_AMOUNT = r"(\d{1,12}(?:\.\d\d?)?) ?([A-Za-z]+) ?"


def words(text: str) -> str:
    """Collapse whitespace to single spaces, and strip it from the ends."""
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
    for day in WEEKDAYS:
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
