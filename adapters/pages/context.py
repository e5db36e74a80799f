"""One request for a page: who makes it, what their form holds, and the ways to answer."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol
from urllib.parse import quote, urlencode, urlsplit

import orjson
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from timekept.adapters.pages import rendering
from timekept.adapters.pages.cookies import Cookies, Notice
from timekept.application.use_cases import sessions
from timekept.application.use_cases.access import Access, Service
from timekept.application.use_cases.idempotency import AlreadyDone, Idempotency
from timekept.domain.workspace.keys import Caller

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


@dataclass
class Context:
    request: Request
    caller: Caller | None = None
    workspace: str = ""  # Set once the caller is known to belong there.
    form: dict[str, str] = field(default_factory=dict)

    @property
    def service(self) -> Service:
        service: Service = self.request.app.state.service
        return service

    @property
    def cookies(self) -> Cookies:
        return Cookies(self.service, self.request.cookies)

    @cached_property
    def access(self) -> Access:
        assert self.caller, "The middleware requires a session."
        return Access(self.service, self.caller, self.workspace)

    @property
    def home(self) -> str:
        return f"/workspaces/{self.workspace}"

    @property
    def here(self) -> str:
        query = self.request.scope["query_string"].decode("latin-1")
        return quote(self.request.scope["path"]) + (f"?{query}" if query else "")

    @property
    def root(self) -> str:
        """The path below which a proxy serves the pages, if any."""
        return urlsplit(self.service.public_url).path

    async def render(self, template: str, code: int = 200, /, **values: Any) -> Response:
        # A page that refreshes itself in another tab must not use up the notice.
        notice = None if "timekept-refresh" in self.request.headers else self.cookies.notice()
        common = {
            "root": self.root,
            "home": self.root + self.home,
            "here": self.here,
            "page_at": self._page_at,
            "now": self.service.app.clock(),
            "caller": self.caller,
            "workspace": self.workspace,
            "manages": self.caller is not None and self.access.caller.manages,
            "csrf": sessions.csrf_token(self.service, self.cookies["session"]),
            "nonce": self.form.get("nonce") or sessions.new_token(),
            "notice": notice,
            "backed_up_at": self.service.node.backed_up_at,
        }
        html = await asyncio.to_thread(rendering.render, template, common | values)
        response = HTMLResponse(html, code, _HEADERS)
        if notice:
            self.cookies.clear(response, "notice")
        return response

    def redirect(self, path: str, notice: str | None = None, tone: str = "good") -> Response:
        response = RedirectResponse(self.root + sessions.local_path(path), 303, _HEADERS)
        if notice:
            self.cookies.leave_notice(response, Notice(notice, tone))
        return response

    def back(self, notice: str, tone: str = "good") -> Response:
        """Redirect to the page that the form was on."""
        return self.redirect(self.form.get("back") or self.home, notice, tone)

    async def create_once(self, make: Callable[[Access], Awaitable[_HasId]]) -> str:
        """Create a resource and return its id. Each form holds a nonce, so sending it twice creates only one."""
        sent = orjson.dumps([self.access.caller.key_id, self.request.url.path, self.form])
        fingerprint = self.service.vault.fingerprint(sent)
        try:
            return (await make(replace(self.access, idempotency=Idempotency(fingerprint, fingerprint)))).id
        except AlreadyDone as done:
            return str(orjson.loads(done.body)["id"])

    def _page_at(self, cursor: str | None) -> str:
        query = {**self.request.query_params, "cursor": cursor}
        kept = urlencode({name: value for name, value in query.items() if value})
        return f"{self.root}{quote(self.request.scope['path'])}?{kept}".rstrip("?")
