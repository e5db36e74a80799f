"""Reading what people type into forms. Each problem is kept under the name of its field."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from timekept.adapters.pages.wording import UNITS, count
from timekept.adapters.parsing import scalars, times
from timekept.adapters.web.bodies import MAX_NESTING, parse_json
from timekept.adapters.web.problems import field_errors
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.values import SuiteRef

T = TypeVar("T")
M = TypeVar("M", bound=BaseModel)
WHOLE_FORM = ""


class Form:
    """Fields are named as the API's are, such as `calendar.hour`, so that its errors map to them."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = values
        self.errors: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def has_any(self, names: Iterable[str]) -> bool:
        return any(self[name] or name in self.errors for name in names)

    def read(self, name: str, parse: Callable[[str], T]) -> T | None:
        """None when the field is blank or wrong."""
        try:
            return parse(text) if (text := self[name].strip()) else None
        except Invalid as error:
            self.reject(name, error.problem)
        except ValueError as error:
            self.reject(name, str(error))
        return None

    def seconds(self, name: str) -> int | None:
        """A number, with its unit in a field beside it."""
        amount, unit = self.read(name, scalars.whole_number), UNITS.get(self[f"{name}_unit"])
        if amount is not None and unit is None:
            self.reject(name, "needs a unit")
        return None if amount is None or unit is None else amount * unit

    def build(self, model: type[M], **values: Any) -> M | None:
        """None if any field is wrong. Values of None are left out."""
        try:
            built = model(**without_blanks(values))
        except ValidationError as error:
            for each in field_errors(error.errors()):
                self.reject(
                    each.field, _in_larger_units(each.message) if "seconds" in each.field else each.message
                )
            return None
        return None if self.errors else built

    def refuse(self, refusal: Refusal) -> None:
        if isinstance(refusal, Invalid):
            self.reject(refusal.field, refusal.problem)
        else:
            self.errors[WHOLE_FORM] = refusal.message

    def reject(self, field: str, problem: str) -> None:
        """Record a problem under the form's nearest field, such as `exclude.dates` for `exclude.dates.2`."""
        problem = re.sub(r"^(Input|String|Tuple) should", "must", problem)
        problem = problem.replace("Field required", "is needed")
        problem = problem.replace("greater than or equal to", "at least")
        problem = problem.replace("less than or equal to", "at most")
        related = (
            name for name in self.values if f"{field}.".startswith(f"{name}.") or name.startswith(f"{field}.")
        )
        name = next(related, WHOLE_FORM)
        sentence = (
            re.sub(r"^(?=is |comes |leaves |needs )", "this ", problem) if name else f"{field}: {problem}"
        )
        self.errors.setdefault(name, sentence[:1].upper() + sentence[1:] + "." * (sentence[-1:] not in ".?"))


def _in_larger_units(problem: str) -> str:
    """Limits are in seconds, which is seldom the unit that was chosen."""

    def in_words(seconds: re.Match[str]) -> str:
        amount, unit = _in_largest_unit(int(seconds[0]))
        return count(amount, unit.removesuffix("s"))

    return re.sub(r"\b[1-9]\d*$", in_words, problem)


def _in_largest_unit(seconds: int) -> tuple[int, str]:
    return next((seconds // size, unit) for unit, size in UNITS.items() if seconds % size == 0)


def without_blanks(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def instant(text: str) -> datetime:
    """A browser's date and time field names no zone, so the labels say UTC."""
    return datetime.fromisoformat(times.instant(text, zone_required=False))


def instant_text(moment: datetime | None) -> str:
    return "" if moment is None else f"{moment:%Y-%m-%dT%H:%M:%S}".removesuffix(":00")


def seconds_text(name: str, seconds: int | None) -> dict[str, str]:
    if not seconds:
        return {name: "", f"{name}_unit": "minutes"}
    amount, unit = _in_largest_unit(seconds)
    return {name: str(amount), f"{name}_unit": unit}


def json_object(text: str) -> dict[str, Any]:
    max_depth = MAX_NESTING - 1  # In the API, the body around the input takes one level.
    parsed = parse_json("input", text.removeprefix("\ufeff"), max_depth)
    if not isinstance(parsed, dict):
        raise ValueError('must be a JSON object, such as {"topic": "refunds"}')
    return parsed


def suite_text(suite: SuiteRef | None) -> str:
    return suite.model_dump_json() if suite else ""


def suite(text: str) -> SuiteRef:
    try:
        return SuiteRef.model_validate_json(text)
    except ValidationError:
        raise ValueError("must be one of the published suites") from None
