"""One request for a page: who makes it, what their form holds, and the ways to answer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol
from urllib.parse import quote, urlencode, urlsplit

import orjson
from cryptography.exceptions import InvalidTag
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from timekept.adapters.operations.access import Access, Caller
from timekept.adapters.operations.idempotency import AlreadyDone, Idempotency
from timekept.adapters.pages import rendering, sessions
from timekept.adapters.service import Service
from timekept.domain.errors import Refusal

Cookie = Literal["session", "visitor", "notice"]
_NOTICE_SECONDS = 30
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Made(Protocol):
    @property
    def id(self) -> str: ...


@dataclass
class Visit:
    request: Request
    caller: Caller | None = None
    workspace: str = ""  # Set once the caller is known to belong there.
    form: dict[str, str] = field(default_factory=dict)

    @property
    def service(self) -> Service:
        service: Service = self.request.app.state.service
        return service

    @cached_property
    def access(self) -> Access:
        assert self.caller, "The gate lets nobody in without a session."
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
        return urlsplit(self.service.settings.issuer).path

    async def render(self, template: str, code: int = 200, /, **values: Any) -> Response:
        # A page that refreshes itself in another tab must not use up the notice.
        notice = None if "timekept-refresh" in self.request.headers else self._notice()
        common = {
            "root": self.root,
            "home": self.root + self.home,
            "here": self.here,
            "page_at": self._page_at,
            "now": self.service.clock(),
            "caller": self.caller,
            "workspace": self.workspace,
            "manages": self.caller is not None and self.access.manages,
            "csrf": sessions.csrf_token(self.service, self.cookie("session")),
            "nonce": self.form.get("nonce") or sessions.new_token(),
            "notice": notice,
        }
        html = await asyncio.to_thread(rendering.render, template, common | values)
        response = HTMLResponse(html, code, _HEADERS)
        if notice:
            self.set_cookie(response, "notice", "", 0)
        return response

    def redirect(self, path: str, notice: str | None = None, tone: str = "good") -> Response:
        response = RedirectResponse(self.root + sessions.local_path(path), 303, _HEADERS)
        if notice:
            sealed = self.service.vault.encrypt_text(f"notice {tone} {notice[:600]}")
            self.set_cookie(response, "notice", sealed, _NOTICE_SECONDS)
        return response

    async def act(self, action: Awaitable[str | Response]) -> Response:
        """Go back to the form's page with the action's words, or with why the state of things forbade it."""
        back = self.form.get("back") or self.home
        try:
            outcome = await action
            return outcome if isinstance(outcome, Response) else self.redirect(back, outcome)
        except Refusal as refusal:
            if type(refusal) is not Refusal:
                raise
            return self.redirect(back, refusal.message, "bad")

    async def once(self, make: Callable[[Access], Awaitable[_Made]]) -> str:
        """Make something and return its id. Each form holds a nonce, so the same form sent twice makes one."""
        sent = orjson.dumps([self.access.caller.key_id, self.request.url.path, self.form])
        fingerprint = self.service.vault.fingerprint(sent)
        try:
            return (await make(replace(self.access, idempotency=Idempotency(fingerprint, fingerprint)))).id
        except AlreadyDone as done:
            return str(orjson.loads(done.body)["id"])

    def cookie(self, name: Cookie) -> str:
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: Cookie, value: str, seconds: int | None) -> None:
        response.set_cookie(
            self._cookie_name(name), value, seconds, secure=self._is_secure, httponly=True, samesite="lax"
        )

    @property
    def _is_secure(self) -> bool:
        return self.service.settings.issuer.startswith("https://")

    def _cookie_name(self, name: Cookie) -> str:
        # Browsers share cookies between the ports of a host, so each store names its own.
        return f"{'__Host-' * self._is_secure}timekept-{name}-{self.service.storage.store_id[:8]}"

    def _notice(self) -> dict[str, str] | None:
        with suppress(InvalidTag, ValueError):
            label, tone, text = self.service.vault.decrypt_text(self.cookie("notice")).split(" ", 2)
            if label == "notice":  # Nothing else that the vault encrypted may be shown this way.
                return {"tone": tone, "text": text}
        return None

    def _page_at(self, cursor: str | None) -> str:
        query = {**self.request.query_params, "cursor": cursor}
        kept = urlencode({name: value for name, value in query.items() if value})
        return f"{self.root}{quote(self.request.scope['path'])}?{kept}".rstrip("?")
