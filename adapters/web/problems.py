"""Every error as an RFC 9457 problem with a stable `code`."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from timekept.application.errors import NodeUnfit, Outdated, Unavailable, Unreadable
from timekept.application.use_cases.validation import in_words
from timekept.domain.errors import Forbidden, Invalid, NotFound, Refusal

MEDIA_TYPE = "application/problem+json"
_MAX_ERRORS = 20
_CALENDAR_KINDS = ("daily", "weekly", "cron", "interval", "once")
log = structlog.get_logger()


class FieldError(BaseModel):
    field: str
    message: str


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    code: str
    detail: str
    errors: list[FieldError] | None = None
    replaced_by: str | None = Field(None, description="The successor, with the code `schedule_replaced`.")


class Unauthenticated(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__("unauthenticated", message)


class TooLarge(Refusal):
    def __init__(self, limit: int) -> None:
        super().__init__("body_too_large", f"The request body is over the limit of {limit >> 20} MiB.")


_STATUSES: dict[type[Refusal], int] = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    TooLarge: 413,
    Invalid: 422,
}


def status_of(refusal: Refusal) -> int:
    return _STATUSES.get(type(refusal), 409)


def field_errors(errors: Sequence[Mapping[str, Any]]) -> list[FieldError]:
    """pydantic's errors, with the names that the caller used and without the values, which may be secret."""
    found = []
    for error in errors[:_MAX_ERRORS]:
        path = [str(part)[:100] for part in error["loc"]]
        path = [
            part
            for before, part in zip(["", *path], path, strict=False)
            if not (before == "calendar" and part in _CALENDAR_KINDS)
        ]
        found.append(FieldError(field=".".join(path) or "body", message=in_words(error)))
    return found


def response(
    status: int,
    code: str,
    detail: str,
    errors: list[FieldError] | None = None,
    headers: Mapping[str, str] | None = None,
    **details: str,
) -> JSONResponse:
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, code=code, detail=detail, errors=errors, **details
    )
    return JSONResponse(problem.model_dump(exclude_none=True), status, headers, MEDIA_TYPE)


async def handle(_: Request, error: Exception) -> JSONResponse:
    match error:
        case Invalid():
            errors = [FieldError(field=error.field, message=error.problem)]
            return response(status_of(error), error.code, error.message, errors)
        case Refusal():
            headers = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else None
            return response(status_of(error), error.code, error.message, None, headers, **error.details)
        case RequestValidationError():
            errors = field_errors([{**each, "loc": each["loc"][1:]} for each in error.errors()[:_MAX_ERRORS]])
            detail = "; ".join(f"{each.field}: {each.message}" for each in errors)
            return response(422, "invalid_input", detail, errors)
        case HTTPException():
            code = HTTPStatus(error.status_code).name.lower()
            return response(error.status_code, code, str(error.detail), headers=error.headers)
        case Outdated() | NodeUnfit():
            return response(503, "unavailable", str(error), headers={"Retry-After": "1"})
        case Unavailable():
            log.warning("request not served", problem=str(error))
            detail = (
                "The store cannot serve this now. A command may or may not have been carried out: "
                "repeat it with the same Idempotency-Key."
            )
            return response(503, "unavailable", detail, headers={"Retry-After": "1"})
        case Unreadable():
            return response(500, "unreadable", str(error))
    return response(500, "internal_error", "The service met a fault of its own. Its log has the details.")


def install(app: FastAPI) -> None:
    # Starlette raises an error again, for the log, if only the handler of `Exception` takes it.
    for kind in (Refusal, RequestValidationError, HTTPException, Unavailable, Unreadable, Exception):
        app.add_exception_handler(kind, handle)
