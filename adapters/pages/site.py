"""The pages, and the files that they load."""

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from timekept.adapters.pages import (
    agent_routes,
    assets,
    form_routes,
    middleware,
    overview_routes,
    run_routes,
    schedule_routes,
    sign_in_routes,
)
from timekept.adapters.pages.context import Context
from timekept.adapters.web import problems
from timekept.application.use_cases import sessions
from timekept.application.use_cases.access import Service
from timekept.domain.errors import NotFound

_PAGES = (sign_in_routes, overview_routes, agent_routes, form_routes, schedule_routes, run_routes)
ROUTERS = tuple(router for module in _PAGES for router in module.ROUTERS)
_API_PREFIXES = ("/v1/", "/w/", "/.well-known/")


def install(app: FastAPI, service: Service) -> None:
    """Add the pages to the service's application, after the API."""
    files = middleware.router("/static", middleware.PublicRoute)
    files.add_api_route("/{name}", _asset)
    for router in (files, *ROUTERS):
        app.include_router(router)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if "text/html" not in request.headers.get("accept", "") or request.url.path.startswith(_API_PREFIXES):
            return await problems.handle(request, error)
        context = Context(request)
        context.caller = await sessions.caller_of(service, context.cookies["session"])
        page = await middleware.error_page(context, error.status_code, "There is no page at this address.")
        page.headers.update(error.headers or {})
        return page


async def _asset(name: str) -> Response:
    if (asset := assets.by_name().get(name)) is None:
        raise NotFound("file", name)
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return Response(asset.content, headers=headers, media_type=asset.media_type)
