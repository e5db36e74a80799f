"""Reading a request's body within limits, for the API and the pages."""

from typing import Any

from fastapi import Request
from pydantic_core import from_json
from starlette.requests import ClientDisconnect

from timekept.adapters.web.problems import TooLarge
from timekept.domain.errors import Invalid

MAX_BODY = 1 << 20
MAX_NESTING = 64
_UNSUPPORTED_JSON = {
    "recursion": f"is nested deeper than the limit of {MAX_NESTING} levels",
    "surrogate": "holds half of a surrogate pair, which is not text",
    "end of hex escape": "holds half of a surrogate pair, which is not text",
    "number out of range": "holds a number over the limit of 4,300 digits",
}


async def read_body(request: Request, limit: int) -> bytes:
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(limit)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise TooLarge(limit)
    except ClientDisconnect:
        raise Invalid("body", "was cut off") from None
    return bytes(body)


def parse_json(field: str, text: str, max_depth: int = MAX_NESTING, *, allow_nan: bool = False) -> Any:
    try:
        parsed = from_json(text, allow_inf_nan=allow_nan)
    except ValueError as error:
        cause, _, place = str(error).rpartition(" at ")
        known = (problem for sign, problem in _UNSUPPORTED_JSON.items() if sign in cause)
        raise Invalid(field, f"{next(known, f'is not JSON: {cause}')}, at {place}") from None
    level = [parsed]
    for _ in range(max_depth):
        containers = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        if not (level := [child for each in containers for child in each if isinstance(child, dict | list)]):
            return parsed
    raise Invalid(field, _UNSUPPORTED_JSON["recursion"])
