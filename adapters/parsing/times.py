"""Parsers for typed dates and times. Each raises ValueError with the cause.

Client commands import this module at start-up, so it imports the domain only where it needs it.
"""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

from timekept.adapters.parsing import scalars

_MOMENT = re.compile(
    r"(?:(?P<day>.+?)(?:,? at |,? |(?<=\d)T))?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<fraction>\d+))?)?)? ?(?P<half>[ap]\.?m\.?)?"
    r"(?: ?(?P<utc>Z|UTC|GMT)| ?(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?"
    r"| (?P<zone>[a-z]+/[\w/+-]+))?",
    re.IGNORECASE | re.ASCII,
)
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_WRITTEN_OUT = re.compile(
    r"(?:on )?(?:(?P<weekday>[a-z]+),? )??(?P<date>(?:\d\d? [a-z]+|[a-z]+ \d\d?),? \d{4})"
)
_DATE_FORMATS = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_NEAR_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MAX_LENGTH = 100


def day(text: str) -> str:
    """An ISO date, from `2027-12-27` or `2027/12/27`."""
    if found := _DATE.fullmatch(scalars.words(text)):
        with suppress(ValueError):
            return date(*map(int, found.groups())).isoformat()
    raise ValueError(f"{text!r} is not a date with its year first, such as 2027-12-27")


def instant(text: str, *, zone_required: bool = True) -> str:
    """An RFC 3339 time, from a full date and time such as `2027-03-01 06:00 UTC`."""
    if (found := _match(text)) and _DATE.fullmatch(found["day"] or ""):
        if zone_required and not (found["utc"] or found["sign"] or found["zone"]):
            raise ValueError(f"{text!r} has no time zone; add Z for UTC, or an offset such as +01:00")
        with suppress(ValueError, OverflowError):
            moment = _in_utc(date.fromisoformat(day(found["day"])), _time_of_day(found), _zone(found))
            return moment.isoformat().replace("+00:00", "Z")
    raise ValueError(f"{text!r} is not a date and time with its zone, such as 2027-03-01T06:00Z")


def range_start(text: str) -> str:
    return _bound(text, time.min)


def range_end(text: str) -> str:
    return _bound(text, time.max)


def relative_to(text: str, now: datetime, zone_name: str = "UTC") -> datetime:
    """A time in UTC, which may also be typed relative to `now`, as in `yesterday 06:00`.

    A zone in the text overrides `zone_name`. A weekday or a bare time of day means its latest past occurrence.
    """
    from timekept.domain.values import EARLIEST, LATEST

    text = scalars.words(text)
    if text.lower() == "now":
        return now
    try:
        if found := _match(text):
            if _offset(found) > timedelta(hours=14):
                raise ValueError("no zone is more than 14 hours from UTC")
            zone = _zone(found, zone_name)
            moment = _resolve((found["day"] or "").lower(), _time_of_day(found), now, zone)
            if EARLIEST <= moment < LATEST:
                return moment
            raise ValueError(f"it must lie between the years {EARLIEST.year} and {LATEST.year}")
        cause = "it must end in a time of day, and then at most a zone such as UTC, +01:00 or Europe/Berlin"
    except (ValueError, OverflowError) as error:
        cause = str(error)
    examples = "'2027-03-02 06:00', 'tuesday 06:00' or '2027-03-02T06:00:00Z'"
    raise ValueError(f"{text[:_MAX_LENGTH]!r} is not a time such as {examples}: {cause}")


def _bound(text: str, time_of_day: time) -> str:
    """In a filter, a date stands for its whole day, and a time without a zone is in UTC."""
    with suppress(ValueError):
        return f"{day(text)}T{time_of_day}Z"
    return instant(text, zone_required=False)


def _match(text: str) -> re.Match[str] | None:
    """A bare number is not taken for an hour, since it may be the end of a date."""
    text = scalars.words(text)
    found = _MOMENT.fullmatch(text) if len(text) <= _MAX_LENGTH else None
    return found if found and (found["minute"] or found["half"]) else None


def _offset(found: re.Match[str]) -> timedelta:
    return timedelta(hours=int(found["hours"] or 0), minutes=int(found["minutes"] or 0))


def _zone(found: re.Match[str], default: str = "UTC") -> tzinfo:
    if found["sign"]:
        return timezone(_offset(found) if found["sign"] == "+" else -_offset(found))
    name = found["zone"] or default
    if found["utc"] or name == "UTC":
        return UTC
    from timekept.domain.calendar import zones

    return zones.zone(name)


def _time_of_day(found: re.Match[str]) -> time:
    hour = scalars.hour(found["hour"] + found["half"]) if found["half"] else int(found["hour"])
    microsecond = int((found["fraction"] or "")[:6].ljust(6, "0"))
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0), microsecond)


def _resolve(day_text: str, time_of_day: time, now: datetime, zone: tzinfo) -> datetime:
    today = now.astimezone(zone).date()
    if day_text in _NEAR_DAYS:
        return _in_utc(today + timedelta(days=_NEAR_DAYS[day_text]), time_of_day, zone)
    if written := _WRITTEN_OUT.fullmatch(day_text):
        return _in_utc(_written_out(written["date"], written["weekday"]), time_of_day, zone)
    if day_text[:1].isdigit():
        return _in_utc(date.fromisoformat(day(day_text)), time_of_day, zone)
    which, _, name = day_text.rpartition(" ")
    if which not in ("", "on", "last", "next"):
        raise ValueError(f"{day_text!r} is not a weekday, or a date such as 2027-03-02 or 2 March 2027")
    weekday = scalars.WEEKDAYS.index(scalars.weekday(name)) if name else None
    distances = {"next": range(1, 8), "last": range(-1, -8, -1)}.get(which, range(0, -8, -1))
    days = (today + timedelta(days=distance) for distance in distances)
    moments = (_in_utc(each, time_of_day, zone) for each in days if weekday in (None, each.weekday()))
    return next(moment for moment in moments if which == "next" or moment <= now)


def _written_out(text: str, weekday: str | None) -> date:
    """Parse a date such as `2 March 2027`, so that one from Timekept's own output can be pasted back."""
    for form in _DATE_FORMATS:
        with suppress(ValueError):
            day = datetime.strptime(text.replace(",", ""), form).replace(tzinfo=UTC).date()
            break
    else:
        raise ValueError(f"{text!r} is not a date such as 2 March 2027")
    if weekday and scalars.weekday(weekday) != scalars.WEEKDAYS[day.weekday()]:
        raise ValueError(f"{day} is a {day:%A}")
    return day


def _in_utc(day: date, time_of_day: time, zone: tzinfo) -> datetime:
    """As in calendars, a time in a daylight-saving gap means the gap's end, and a repeated time the first one."""
    local = datetime.combine(day, time_of_day, zone)
    while local.astimezone(UTC).astimezone(zone) != local:
        local = local.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return local.astimezone(UTC)
