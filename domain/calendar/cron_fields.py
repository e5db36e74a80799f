"""Reads a cron expression into the values that it allows, or refuses it by field.

Cron libraries disagree on equal ranges, reversed ranges, steps and more, so the text is parsed here and they get only
lists of values.
"""

import re
from dataclasses import dataclass

MAX_EXPRESSION = 500

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d+))?", re.ASCII)


class BadExpression(ValueError):
    """The expression is malformed, might be misread, or never fires."""


@dataclass(frozen=True, slots=True)
class Fields:
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    last_day: bool
    months: frozenset[int]
    weekdays: frozenset[int]  # Sunday is 0.
    nth_weekdays: frozenset[tuple[int, int]]  # (weekday, n)
    either_day: bool  # One of the two day fields is enough; otherwise both must match.
    follows_real_time: bool  # If false, it names fixed local times, each of which fires once a day.


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    low: int
    high: int
    max_step: int
    accepts: str
    names: tuple[str, ...] = ()

    def values(self, terms: list[str]) -> frozenset[int]:
        return frozenset(value for term in terms for value in self._span(term))

    def number(self, word: str) -> int:
        if word.isascii() and word.isdigit() and self.low <= int(word) <= self.high:
            return int(word)
        for number, name in enumerate(self.names, self.low):
            if word in (name.lower(), name[:3].lower()):
                return number
        raise self._unreadable(word)

    def refusal(self, reason: str) -> BadExpression:
        return BadExpression(f"cron {self.name} field: {reason}")

    def _unreadable(self, text: str) -> BadExpression:
        return self.refusal(f"{text!r} is not accepted; use {self.accepts}, with *, a-b, a,b or */n")

    def _span(self, term: str) -> range:
        if not (match := _TERM.fullmatch(term)):
            raise self._unreadable(term)
        first, last = self._ends(match["first"], match["last"])
        step = int(match["step"] or 1)
        if first > last:
            instead = f"{first}-{self.high},{self.low}-{last}"
            raise self.refusal(f"the range {term!r} runs backwards; to wrap around, write {instead}")
        if not 1 <= step <= self.max_step:
            raise self.refusal(
                f"the step in {term!r} must be 1-{self.max_step}; for a longer period, use an interval"
            )
        if match["step"] and match["first"] and not match["last"]:
            instead = f"{first}-{self.high}/{step}"
            raise self.refusal(f"the step in {term!r} needs * or a range before it, as in {instead}")
        return range(first, last + 1, step)

    def _ends(self, first: str | None, last: str | None) -> tuple[int, int]:
        if first is None:
            return self.low, self.high
        start, end = self.number(first), self.number(last or first)
        return start, 7 if last in ("sun", "sunday") and start > 0 else end


_MINUTE = _Field("minute", 0, 59, 60, "0-59")
_HOUR = _Field("hour", 0, 23, 24, "0-23")
_DAY = _Field("day-of-month", 1, 31, 31, "1-31 or L (the last day)")
_MONTH = _Field("month", 1, 12, 12, "1-12 or jan-dec", MONTHS)
_WEEKDAY = _Field("day-of-week", 0, 7, 7, "0-7 (0 and 7 are Sunday), sun-sat or d#n", WEEKDAYS)
_FIELDS = (_MINUTE, _HOUR, _DAY, _MONTH, _WEEKDAY)


def parse(expression: str) -> Fields:
    minute, hour, day, month, weekday = map(_terms, _FIELDS, _five_texts(expression))
    nth = [term for term in weekday if "#" in term]
    if nth and day != ["*"]:
        raise _DAY.refusal("must be * beside d#n, because crons differ on whether both must match")
    return Fields(
        minutes=_MINUTE.values(minute),
        hours=_HOUR.values(hour),
        days=_DAY.values([term for term in day if term != "l"]),
        last_day="l" in day,
        months=_MONTH.values(month),
        weekdays=frozenset(n % 7 for n in _WEEKDAY.values([term for term in weekday if "#" not in term])),
        nth_weekdays=frozenset(map(_nth_weekday, nth)),
        either_day=not _starred(day, weekday),
        follows_real_time=_starred(minute, hour),
    )


def _five_texts(expression: str) -> list[str]:
    if len(expression) > MAX_EXPRESSION:
        raise BadExpression(f"a cron expression has at most {MAX_EXPRESSION} characters")
    text = expression.strip().lower()
    if text.startswith("@") and text not in _SHORTHANDS:
        raise BadExpression(f"{text!r} is not accepted; use five cron fields or {', '.join(_SHORTHANDS)}")
    texts = _SHORTHANDS.get(text, text).split()
    if len(texts) != len(_FIELDS):
        names = ", ".join(field.name for field in _FIELDS)
        raise BadExpression(f"a cron expression has five fields ({names}), not {len(texts)}")
    return texts


def _terms(field: _Field, text: str) -> list[str]:
    terms = text.split(",")
    if "*" in terms and len(terms) > 1:
        raise field.refusal(f"* cannot be part of the list {text!r}; write * alone, or list the values")
    return terms


def _starred(*fields: list[str]) -> bool:
    """Debian cron looks only at a field's first character, so */2 counts and 1-31 does not."""
    return any(terms[0].startswith("*") for terms in fields)


def _nth_weekday(term: str) -> tuple[int, int]:
    weekday, _, n = term.partition("#")
    if n not in ("1", "2", "3", "4", "5"):
        raise _WEEKDAY.refusal(f"the number after # in {term!r} must be 1-5, as in fri#3")
    return _WEEKDAY.number(weekday) % 7, int(n)
