"""Checks an API request's key, then its workspace, then its role, and only then reads its body."""

import inspect
import re
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, ClassVar, cast
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import BaseModel, BeforeValidator
from starlette.requests import HTTPConnection

from timekept.adapters.supervaizer.repair import repaired_json
from timekept.adapters.web.bodies import MAX_BODY, parse_json, read_body
from timekept.adapters.web.problems import MEDIA_TYPE, Unauthenticated
from timekept.application.use_cases.access import Access, Service
from timekept.application.use_cases.idempotency import AlreadyDone, Idempotency
from timekept.application.use_cases.keys import caller_with_key
from timekept.application.use_cases.schemas import ID_PATTERN, MAX_PAGE
from timekept.domain.errors import Invalid, NotFound
from timekept.domain.values import Instant
from timekept.domain.workspace.keys import CallerRole
from timekept.projections.paging import POSITION_CURSOR

WORKSPACE = "/v1/workspaces/{workspace}"
_MAX_IDEMPOTENCY_KEY = 255
_ID = re.compile(ID_PATTERN)
_OFFSET_AFTER_A_SPACE = re.compile(r"(?<=\d) (?=\d\d:\d\d$)")


def _restore_plus(time: object) -> object:
    """A query reads the + of an offset as a space, unless it is sent as %2B."""
    return _OFFSET_AFTER_A_SPACE.sub("+", time) if isinstance(time, str) else time


QueryInstant = Annotated[Instant, BeforeValidator(_restore_plus)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str | None, Query(pattern=POSITION_CURSOR, description="The `next` of the page before.")]
Id = Annotated[str | None, Query(pattern=ID_PATTERN)]
Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class _ParsedRequest(Request):
    """A request whose body has been read and checked."""

    def __init__(self, request: Request, raw: bytes, parsed: Any) -> None:
        # A body is JSON whatever it claims, so `curl -d` works. Keys are not cookies, so no other site can use that.
        headers = [(name, value) for name, value in request.scope["headers"] if name != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        # A blank filter counts as absent. In a command it is refused, since it could widen the command's effect.
        if request.method == "GET":
            given = [(name, value) for name, value in request.query_params.items() if value]
            request.scope["query_string"] = urlencode(given).encode()
        super().__init__(request.scope, request.receive)
        self._raw, self._parsed = raw, parsed

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._parsed


class _AuthorizedRoute(APIRoute):
    roles: ClassVar[tuple[CallerRole, ...]] = ()
    max_body: ClassVar[int] = MAX_BODY
    repair_body: ClassVar[bool] = False

    def get_route_handler(self) -> Handler:
        handle, parameters = super().get_route_handler(), self._query_parameters()

        async def guarded(request: Request) -> Response:
            service: Service = request.app.state.service
            access = await self._authorize(service, request)
            raw = b"" if request.method in ("GET", "DELETE") else await read_body(request, self.max_body)
            if idempotency := _idempotency(access, request, raw):
                access = Access(service, access.caller, access.workspace, idempotency)
            request.scope["timekept.access"] = access
            body = _parse(raw, self.repair_body)
            # Ignoring a misplaced `agent` would pause a whole workspace, and a misspelt filter would list too much.
            _check_query(request, parameters)
            if self.body_field is None and body not in (None, {}):
                raise Invalid("body", "must be empty, since this call takes none")
            try:
                return await handle(_ParsedRequest(request, raw, body))
            except AlreadyDone as done:
                return Response(
                    done.body, self.status_code or 200, {"Idempotent-Replayed": "true"}, "application/json"
                )

        return guarded

    def _query_parameters(self) -> list[str]:
        names = []
        for parameter in self.dependant.query_params:
            model = parameter.field_info.annotation
            if isinstance(model, type) and issubclass(model, BaseModel):
                names += [field.alias or name for name, field in model.model_fields.items()]
            else:
                names.append(parameter.alias)
        return names

    async def _authorize(self, service: Service, request: Request) -> Access:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() not in ("bearer", "api-key") or not key.strip():
            raise Unauthenticated("Send a key in the header Authorization: Bearer <key>.")
        caller = await caller_with_key(service, _as_utf8(key).strip())
        if caller is None:
            raise Unauthenticated("The key is not known, or has been revoked.")
        for name, value in request.path_params.items():
            if name != "event_id" and not _ID.fullmatch(value):
                raise NotFound(name, value)
        workspace = request.path_params.get("workspace")
        access = await Access.to(service, caller, workspace) if workspace else Access(service, caller)
        caller.require(*self.roles)
        return access


class _AccessFromScope(HTTPBearer):
    """Gives a route the access that the middleware checked, and declares the bearer key in OpenAPI."""

    async def __call__(self, request: HTTPConnection) -> Any:
        return request.scope["timekept.access"]


Authorized = Annotated[Access, Security(_AccessFromScope(scheme_name="key"))]
_PROBLEM = {
    "description": "A problem, with a stable `code`.",
    "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


# What a use case's parameter of this name is in a request. Its others are the body and the path's parameters.
_PARAMETERS = {
    "access": Authorized,
    "limit": Limit,
    "count": Limit,
    "cursor": Cursor,
    "agent": Id,
    "replacing": Id,
}


class Router(APIRouter):
    def expose(
        self, route: str, name: str, use_case: Callable[..., Any], status: int = 200, **types: Any
    ) -> None:
        """Serve a use case at a route such as `GET /keys`. OpenAPI shows its docstring, and `types` over its own."""

        async def endpoint(**arguments: Any) -> Any:
            return await use_case(**arguments)

        own, types = inspect.signature(use_case), _PARAMETERS | types
        parameters = [
            each.replace(annotation=types.get(n, each.annotation)) for n, each in own.parameters.items()
        ]
        cast(Any, endpoint).__signature__ = own.replace(parameters=parameters)
        method, _, path = route.partition(" ")
        self.add_api_route(
            path, endpoint, methods=[method], name=name, status_code=status, description=use_case.__doc__
        )


def router(
    *roles: CallerRole, prefix: str = WORKSPACE, max_body: int = MAX_BODY, repair_body: bool = False
) -> Router:
    """Routes for these roles, and for the admin. With `repair_body`, broken characters are replaced, not refused."""
    settings = {"roles": roles, "max_body": max_body, "repair_body": repair_body}
    route = type("AuthorizedRoute", (_AuthorizedRoute,), settings)
    return Router(prefix=prefix, route_class=route, responses={"4XX": _PROBLEM, 503: _PROBLEM})


def _as_utf8(header: str) -> str:
    """Headers arrive read as Latin-1, and most clients send UTF-8."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeDecodeError:
        return header


def _parse(raw: bytes, repair_body: bool) -> Any:
    if not raw:
        return None
    if repair_body:  # A refusal would raise in the agent's code, which does not send again.
        return parse_json("body", repaired_json(raw), allow_nan=True)
    try:
        return parse_json("body", raw.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise Invalid("body", "is not UTF-8 text") from None


def _check_query(request: Request, known: list[str]) -> None:
    for name in request.query_params:
        if name not in known:
            raise Invalid(name[:100], f"is not a parameter; this call takes {', '.join(known) or 'none'}")
        if len(request.query_params.getlist(name)) > 1:
            raise Invalid(name, "is given more than once")


def _idempotency(access: Access, request: Request, body: bytes) -> Idempotency | None:
    key = request.headers.get("idempotency-key")
    if not key or request.method != "POST":
        return None
    if len(key) > _MAX_IDEMPOTENCY_KEY:
        raise Invalid("Idempotency-Key", f"is over the limit of {_MAX_IDEMPOTENCY_KEY} characters")
    fingerprint = access.service.vault.fingerprint
    target = request.scope["path"].encode() + b"?" + request.scope["query_string"]
    return Idempotency(
        fingerprint(f"{access.caller.key_id} {key}".encode()), fingerprint(target + b"\n" + body)
    )
