"""Says in plain words when a cron expression fires.

cron-descriptor is used only for the time of day, because it gets two things wrong. It joins the two day fields with
"and" where cron means "or", and it describes a step that restarts each hour or month as evenly spaced.
"""

from collections.abc import Callable, Iterable
from itertools import groupby

from timekept.domain.calendar.cron_fields import MONTHS, WEEKDAYS, Fields

_MAX_TIMES_LISTED = 6
_ORDINALS = ("first", "second", "third", "fourth", "fifth")


def in_words(fields: Fields) -> str:
    return ", ".join(filter(None, (_times(fields), _days(fields), _months(fields))))


def _times(fields: Fields) -> str:
    minutes, hours = sorted(fields.minutes), sorted(fields.hours)
    if len(minutes) * len(hours) <= _MAX_TIMES_LISTED:
        return "At " + _listed(f"{hour:02}:{minute:02}" for hour in hours for minute in minutes)
    minute_field = _even_step(minutes, 60) or ",".join(_spans(minutes, str, "-"))
    if minutes == [0] and (hour_field := _even_step(hours, 24)):
        return _time_of_day(minute_field, hour_field)
    each_hour = _time_of_day(minute_field, "*")
    if len(hours) == 24:
        return each_hour
    if len(minutes) == 1 and len(_runs(hours)) > 1:
        return "At " + _listed(f"{hour:02}:{minutes[0]:02}" for hour in hours)
    windows = (f"{run[0]:02}:{minutes[0]:02} to {run[-1]:02}:{minutes[-1]:02}" for run in _runs(hours))
    return f"{each_hour} from {_listed(windows)}"


def _time_of_day(minute_field: str, hour_field: str) -> str:
    from cron_descriptor import Options, get_description  # It is slow to import, and seldom needed.

    options = Options(use_24hour_time_format=True, locale_code="en_US")
    return get_description(f"{minute_field} {hour_field} * * *", options)


def _even_step(values: list[int], size: int) -> str | None:
    step = size // len(values)
    if len(values) == 1 or size % step or values != list(range(0, size, step)):
        return None
    return "*" if step == 1 else f"*/{step}"


def _days(fields: Fields) -> str:
    any_day, any_weekday = len(fields.days) == 31, len(fields.weekdays) == 7
    if (any_day or any_weekday) if fields.either_day else (any_day and any_weekday):
        return "every day"
    if any_day:
        return f"on {_listed(_weekdays(fields))}"
    if any_weekday:
        return f"on {_days_of_month(fields)}"
    if fields.either_day:
        return f"on {_days_of_month(fields)} and also on every {_listed(_weekdays(fields))}"
    return f"on {_days_of_month(fields)}, but only if it falls on {_listed(_weekdays(fields), 'or')}"


def _days_of_month(fields: Fields) -> str:
    days = _spans(fields.days, str)
    if days:
        days[0] = f"day {days[0]}" if len(fields.days) == 1 else f"days {days[0]}"
    return _listed([*days, "the last day"] if fields.last_day else days) + " of the month"


def _weekdays(fields: Fields) -> list[str]:
    from_monday = (day or 7 for day in fields.weekdays)
    return _spans(from_monday, lambda day: WEEKDAYS[day % 7]) + [
        f"the {_ORDINALS[n - 1]} {WEEKDAYS[day]} of the month" for day, n in sorted(fields.nth_weekdays)
    ]


def _months(fields: Fields) -> str:
    if len(fields.months) == len(MONTHS):
        return ""
    return "only in " + _listed(_spans(fields.months, lambda month: MONTHS[month - 1]))


def _spans(values: Iterable[int], name: Callable[[int], str], link: str = " through ") -> list[str]:
    spans: list[str] = []
    for run in _runs(values):
        spans += [name(run[0]) + link + name(run[-1])] if len(run) > 2 else map(name, run)
    return spans


def _runs(values: Iterable[int]) -> list[list[int]]:
    """Groups consecutive numbers."""
    groups = groupby(enumerate(sorted(values)), lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last
