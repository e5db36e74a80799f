"""Checks a page request's session, then its workspace, then its form's CSRF token. Errors become pages."""

import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar
from urllib.parse import parse_qsl, urlencode

import structlog
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BeforeValidator

from timekept.adapters.pages.context import Context
from timekept.adapters.pages.cookies import Cookie
from timekept.adapters.web import problems
from timekept.adapters.web.bodies import MAX_BODY, read_body
from timekept.application.errors import Unavailable, Unreadable
from timekept.application.use_cases import sessions
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import ID_PATTERN
from timekept.domain.errors import Forbidden, Invalid, NotFound, Refusal
from timekept.projections.paging import POSITION_CURSOR

WORKSPACE = "/workspaces/{workspace}"
_MAX_FIELDS = 100
_TITLES = {
    403: "That is not allowed",
    404: "Nothing here",
    413: "That is too large",
    422: "That could not be read",
    500: "Something went wrong",
    503: "Not available just now",
}
log = structlog.get_logger()

BlankIsNone = BeforeValidator(lambda value: value or None)  # A filter's "any" is sent as an empty value.
Cursor = Annotated[str | None, Query(pattern=POSITION_CURSOR)]
Id = Annotated[Annotated[str, Query(pattern=ID_PATTERN)] | None, BlankIsNone]


class PublicRoute(APIRoute):
    """Needs no session. Its forms are tied to a cookie that the sign-in page sets."""

    csrf_cookie: ClassVar[Cookie] = "visitor"

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            context = request.scope["timekept.context"] = Context(request)
            try:
                if redirect := await self._authenticate(context):
                    return redirect
                if request.method == "POST":
                    await self._read_form(context)
                return await handle(request)
            except Exception as error:
                return await self._handle_error(context, error)

        return guarded

    async def _authenticate(self, context: Context) -> Response | None:
        return None

    async def _handle_error(self, context: Context, error: Exception) -> Response:
        return await error_page(context, *_status_and_message(error))

    async def _read_form(self, context: Context) -> None:
        raw = await read_body(context.request, MAX_BODY)
        try:
            context.form = dict(parse_qsl(raw.decode(), keep_blank_values=True, max_num_fields=_MAX_FIELDS))
        except ValueError:
            raise Invalid("form", "is not what a browser sends") from None
        from_here = context.request.headers.get("sec-fetch-site", "none") in ("same-origin", "none")
        token = context.cookies[self.csrf_cookie]
        if not from_here or not sessions.is_csrf_token(context.service, token, context.form.get("csrf", "")):
            raise Forbidden(
                "The form is out of date, or came from another site, so nothing was done. "
                "Go back, reload the page and try again. Cookies must be allowed."
            )


class SignedInRoute(PublicRoute):
    csrf_cookie = "session"

    async def _authenticate(self, context: Context) -> Response | None:
        request = context.request
        context.caller = await sessions.caller_of(context.service, context.cookies["session"])
        if context.caller is None:
            if request.method == "POST":
                return context.redirect("/sign-in", "Your session had ended, so nothing was done.", "bad")
            return context.redirect(f"/sign-in?{urlencode({'next': context.here})}")
        for name, value in request.path_params.items():
            if not re.fullmatch(ID_PATTERN, value):
                raise NotFound(name, value)
        if workspace := request.path_params.get("workspace"):
            context.workspace = (await Access.to(context.service, context.caller, workspace)).workspace
        return None


class ButtonRoute(SignedInRoute):
    """Handles a button. If the current state forbids the action, the button's page shows the reason."""

    async def _handle_error(self, context: Context, error: Exception) -> Response:
        if type(error) is Refusal:
            return context.back(error.message, "bad")
        return await super()._handle_error(context, error)


def router(prefix: str = WORKSPACE, route: type[PublicRoute] = SignedInRoute) -> APIRouter:
    return APIRouter(prefix=prefix, route_class=route, include_in_schema=False)


async def _context(request: Request) -> Context:
    context: Context = request.scope["timekept.context"]
    return context


PageContext = Annotated[Context, Depends(_context)]


async def error_page(context: Context, status: int, message: str) -> Response:
    title = _TITLES.get(status, "That cannot be done")
    return await context.render("error.html", status, status=status, title=title, message=message)


def _status_and_message(error: Exception) -> tuple[int, str]:
    if isinstance(error, Refusal):
        return problems.status_of(error), error.message
    if isinstance(error, RequestValidationError):
        return 422, f"The address has a {error.errors()[0]['loc'][1]} that is not valid."
    if isinstance(error, Unreadable):
        return 500, f"{error} Everything else goes on. Have an admin look at the service’s log."
    if isinstance(error, Unavailable):
        log.warning("page not served", problem=str(error))
        return 503, "The store cannot answer now. Reload in a moment: a form sent again does nothing twice."
    log.error("page failed", exc_info=error)
    return 500, "The service met a fault of its own. Its log has the details."
