"""The HTTP application: the API and the pages together."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from timekept.adapters.api import (
    agent_routes,
    event_routes,
    run_routes,
    schedule_routes,
    service_routes,
    workspace_routes,
)
from timekept.adapters.api.starting import WhileStarting
from timekept.adapters.pages import site
from timekept.adapters.web import problems
from timekept.application.use_cases.access import Service

_API = (
    schedule_routes,
    run_routes,
    agent_routes,
    workspace_routes,
    event_routes,
    service_routes,
)
_WORKSPACE = {"name": "workspace", "in": "path", "required": True, "schema": {"type": "string"}}
_IDEMPOTENCY_KEY = {"name": "Idempotency-Key", "in": "header", "schema": {"type": "string", "maxLength": 255}}


class _WebApp(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds what the middleware handles for every route."""
        if self.openapi_schema is None:
            document = super().openapi()
            problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
            document["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
            for path, operations in document["paths"].items():
                for method, operation in operations.items():
                    parameters = operation.setdefault("parameters", [])
                    parameters[:0] = [_WORKSPACE] * ("{workspace}" in path)
                    parameters += [_IDEMPOTENCY_KEY] * (method == "post" and path.startswith("/v1/"))
        return super().openapi()


def create_app(service: Service, *, serves_api: bool = True) -> FastAPI:
    app = _WebApp(
        title="Timekept",
        version=version("timekept"),
        docs_url=None,  # Those pages load scripts from elsewhere.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    problems.install(app)
    app.add_middleware(WhileStarting, service=service)
    for router in (
        *(each for module in _API if serves_api for each in module.ROUTERS),
        *service_routes.ON_EVERY_NODE,
    ):
        app.include_router(router)
    if serves_api:
        site.install(app, service)
    return app
