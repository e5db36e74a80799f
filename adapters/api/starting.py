"""Until a node has started, it answers only for its health and its public keys."""

from starlette.types import ASGIApp, Receive, Scope, Send

from timekept.adapters.web import problems
from timekept.application.use_cases.access import Service

_ALWAYS_SERVED = ("/healthz", "/.well-known/")


class WhileStarting:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        waits = not self._service.node.is_started and not scope["path"].startswith(_ALWAYS_SERVED)
        if waits and (why := self._service.node.why_not_ready):
            app = problems.response(503, *why, headers={"Retry-After": "1"})
        await app(scope, receive, send)
