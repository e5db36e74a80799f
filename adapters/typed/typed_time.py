"""A moment as a person types it when looking something up."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from timekept.adapters.typed import typed
from timekept.domain.calendar import zones
from timekept.domain.calendar.calendars import WEEKDAYS
from timekept.domain.errors import Invalid
from timekept.domain.values import EARLIEST, LATEST

_MOMENT = re.compile(
    r"(?:(?P<day>.+?)(?:,? at |,? |(?<=\d)T))?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)? ?(?P<half>[ap]\.?m\.?)?"
    r"(?: ?(?P<utc>Z|UTC|GMT)| ?(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?"
    r"| (?P<zone>[a-z]+/[\w/+-]+))?",
    re.IGNORECASE | re.ASCII,
)
_WRITTEN_OUT = re.compile(
    r"(?:on )?(?:(?P<weekday>[a-z]+),? )??(?P<date>(?:\d\d? [a-z]+|[a-z]+ \d\d?),? \d{4})"
)
_DATE_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MAX_LENGTH = 100


def parse(text: str, now: datetime, zone_name: str = "UTC") -> datetime:
    """In UTC. A zone in the text outranks `zone_name`. A weekday or a bare time means the latest that has come."""
    text = typed.words(text)
    if text.lower() == "now":
        return now
    found = _MOMENT.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    try:
        if found and (found["minute"] or found["half"]):
            zone = _zone(found, zone_name)
            moment = _resolve((found["day"] or "").lower(), _time_of_day(found), now, zone)
            if EARLIEST <= moment < LATEST:
                return moment
            raise ValueError(f"it must lie between the years {EARLIEST.year} and {LATEST.year}")
        cause = "it must end in a time of day, and then at most a zone such as UTC, +01:00 or Europe/Berlin"
    except (ValueError, OverflowError) as error:
        cause = str(error)
    examples = "'2027-03-02 06:00', 'tuesday 06:00' or '2027-03-02T06:00:00Z'"
    raise Invalid("time", f"{text[:_MAX_LENGTH]!r} is not a time such as {examples}: {cause}")


def _zone(found: re.Match[str], default: str) -> tzinfo:
    if found["sign"]:
        offset = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
        if offset > timedelta(hours=14):
            raise ValueError("no zone is more than 14 hours from UTC")
        return timezone(offset if found["sign"] == "+" else -offset)
    return UTC if found["utc"] else zones.zone(found["zone"] or default)


def _time_of_day(found: re.Match[str]) -> time:
    hour = typed.hour(found["hour"] + found["half"]) if found["half"] else int(found["hour"])
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0), microsecond)


def _resolve(day: str, time_of_day: time, now: datetime, zone: tzinfo) -> datetime:
    today = now.astimezone(zone).date()
    if day in _NEAR_DAYS:
        return _instant(today + timedelta(days=_NEAR_DAYS[day]), time_of_day, zone)
    if written := _WRITTEN_OUT.fullmatch(day):
        return _instant(_written_out(written["date"], written["weekday"]), time_of_day, zone)
    if day[:1].isdigit():
        return _instant(date.fromisoformat(typed.day(day)), time_of_day, zone)
    which, _, name = day.rpartition(" ")
    if which not in ("", "on", "last", "next"):
        raise ValueError(f"{day!r} is not a weekday, or a date such as 2027-03-02 or 2 March 2027")
    weekday = WEEKDAYS.index(typed.weekday(name)) if name else None
    distances = {"next": range(1, 8), "last": range(-1, -8, -1)}.get(which, range(0, -8, -1))
    days = (today + timedelta(days=distance) for distance in distances)
    moments = (_instant(each, time_of_day, zone) for each in days if weekday in (None, each.weekday()))
    return next(moment for moment in moments if which == "next" or moment <= now)


def _written_out(text: str, weekday: str | None) -> date:
    """As Timekept's own answers give a date, so that one can be pasted back."""
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            day = datetime.strptime(text.replace(",", ""), form).replace(tzinfo=UTC).date()
            break
    else:
        raise ValueError(f"{text!r} is not a date such as 2 March 2027")
    if weekday and typed.weekday(weekday) != WEEKDAYS[day.weekday()]:
        raise ValueError(f"{day} is a {day:%A}")
    return day


def _instant(day: date, time_of_day: time, zone: tzinfo) -> datetime:
    """As a calendar reads it: a time in a daylight-saving gap is the gap's end, and a repeated one the first."""
    local = datetime.combine(day, time_of_day, zone)
    while local.astimezone(UTC).astimezone(zone) != local:
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return local.astimezone(UTC)
