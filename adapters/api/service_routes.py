"""Health, public keys, schemas, metrics and the admin's upkeep. Only the upkeep needs a node with the api role."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from timekept.adapters.api import event_schemas
from timekept.adapters.api.middleware import Authorized, router
from timekept.adapters.web import problems
from timekept.application.ports.secrets import Purpose
from timekept.application.use_cases import keys, restoring, status
from timekept.application.use_cases.access import Service
from timekept.domain.errors import NotFound
from timekept.domain.workspace.keys import READERS

public, scrapers = APIRouter(), router("monitor", prefix="")
admins, monitors = router(prefix="/v1"), router("monitor", prefix="/v1")
anybody = router(*READERS, "agent", "monitor", prefix="/v1")
ON_EVERY_NODE = (public, scrapers)
ROUTERS = (admins, monitors, anybody)

admins.expose("POST /keys", "issue_monitor_key", keys.issue, 201, body=keys.NewMonitorKey)
admins.expose("GET /keys", "list_monitor_keys", keys.page)
admins.expose("DELETE /keys/{id}", "revoke_monitor_key", keys.revoke, 204)
admins.expose("POST /audit-keys", "rotate_seal_key", status.rotate_seal_key, 201)
admins.expose("POST /events/republish", "republish_events", status.republish, 202)
admins.expose("POST /restore/confirm", "confirm_restore", restoring.confirm)


@public.get("/healthz")
async def health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@public.get(
    "/readyz", response_model=dict[str, str], responses={503: {"description": "The node is not ready."}}
)
async def readiness(request: Request) -> Any:
    """The node has started, is not draining, and each of its loops has completed a step lately."""
    if why := request.app.state.service.node.why_not_ready:
        return problems.response(503, *why)
    return {"status": "ready"}


@public.get("/.well-known/jwks.json")
async def token_keys(request: Request) -> dict[str, Any]:
    """The keys with which agents check tokens."""
    return await _jwks(request.app.state.service, "token")


@public.get("/.well-known/audit-keys.json")
async def seal_keys(request: Request) -> dict[str, Any]:
    """The keys with which auditors check seals, old ones included."""
    return await _jwks(request.app.state.service, "seal")


@public.get("/schemas/{name}")
async def get_schema(name: str) -> dict[str, Any]:
    """`asyncapi.json`, or the JSON Schema of an event type, such as `timekept.schedule.paused.json`."""
    if name not in event_schemas.documents():
        raise NotFound("schema", name)
    return event_schemas.documents()[name]


@scrapers.get("/metrics", response_class=PlainTextResponse)
async def metrics(access: Authorized) -> Response:
    return Response(
        access.service.metrics.render(await status.of(access.service)), media_type=CONTENT_TYPE_PLAIN_0_0_4
    )


@anybody.get("/me")
async def who_am_i(access: Authorized) -> status.Identity:
    return status.identity(access)


@monitors.get("/status")
async def get_status(access: Authorized) -> status.Status:
    return await status.of(access.service)


@admins.post("/projections/rebuild", status_code=202)
async def rebuild_projections(access: Authorized, body: status.Rebuild | None = None) -> status.Status:
    """Begin a rebuild. Its progress is in the status."""
    return await status.rebuild(access, body or status.Rebuild())


async def _jwks(service: Service, purpose: Purpose) -> dict[str, Any]:
    return await service.app.read(partial(service.app.storage.signing_keys.jwks, purpose))
