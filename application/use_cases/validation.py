"""pydantic's errors in words that say what would be accepted, without its patterns and our class names."""

from collections.abc import Mapping
from typing import Any

from timekept.application.use_cases.schemas import API_KEY_PATTERN, ID_PATTERN, URL_PATTERN, VERSION_PATTERN
from timekept.domain.calendar.exclusions import HOLIDAYS_PATTERN
from timekept.domain.values import SLUG_PATTERN, WORKSPACE_ID_PATTERN
from timekept.projections import occurrences, paging

_MAX_LENGTH = 300
_A_CURSOR = "must be the `next` of an earlier page of this list"
_BY_PATTERN = {
    SLUG_PATTERN: "must be 1 to 128 characters of A-Z, a-z, 0-9, _ and -",
    WORKSPACE_ID_PATTERN: "must be 1 to 64 characters of A-Z, a-z, 0-9, _ and -",
    ID_PATTERN: "must be 1 to 200 characters of A-Z, a-z, 0-9, _, . and -",
    HOLIDAYS_PATTERN: "must be a country's code in capitals, such as DE, or a subdivision's, such as DE-BY",
    URL_PATTERN: "must be a URL, without spaces",
    VERSION_PATTERN: "must be one line, without control characters",
    API_KEY_PATTERN: "must be one or more printable ASCII characters",
    paging.POSITION_CURSOR: _A_CURSOR,
    occurrences.CURSOR: _A_CURSOR,
}


def in_words(error: Mapping[str, Any]) -> str:
    context, message = error.get("ctx", {}), str(error["msg"])
    match error["type"]:
        case "extra_forbidden":
            return "is not a known field"
        case "model_type" | "model_attributes_type" | "dict_type":
            return "must be a JSON object"
        case "tuple_type" | "list_type":
            return "must be a list"
        case "union_tag_invalid":
            return f"its kind must be one of {context['expected_tags']}"
        case "union_tag_not_found":
            return "must have a kind, such as 'daily'"
        case "string_pattern_mismatch":
            return _BY_PATTERN.get(context["pattern"], message)
    return message.removeprefix("Value error, ")[:_MAX_LENGTH]
