"""Until a node has started, it answers only for its health and its public keys."""

from starlette.types import ASGIApp, Receive, Scope, Send

from timekept.adapters.api import problems
from timekept.adapters.operations import status
from timekept.adapters.service import Service

_ALWAYS_SERVED = ("/healthz", "/.well-known/")


class WhileStarting:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        waits = not self._service.is_started and not scope["path"].startswith(_ALWAYS_SERVED)
        if waits and (why := status.why_not_ready(self._service)):
            app = problems.response(503, *why, headers={"Retry-After": "1"})
        await app(scope, receive, send)
