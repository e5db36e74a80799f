"""The HTTP API as client commands see it. It uses the standard library, which is quick to import."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any
from urllib import request as http
from urllib.parse import quote, urlencode, urlsplit

from timekept.adapters.data_folder import DEFAULT_FOLDER, DEFAULT_PORT, DataFolder
from timekept.application.audit.limits import MAX_LINE_BYTES

MAX_PAGE = 1000
_MAX_BODY = 1 << 20
_TIMEOUT_SECONDS = 60
_CHUNK = 1 << 16
_MAYBE_SAVED = "A change may have been saved even so: look before you repeat it."


class Failure(Exception):
    """Ends a command with `Error: <message>` and exit status 1."""


class Unreachable(Failure):
    """The service did not answer, or stopped halfway."""


class Refused(Failure):
    """The service answered with a problem."""

    def __init__(self, status: int, code: str, detail: str, errors: list[dict[str, str]]) -> None:
        super().__init__(detail)
        self.status, self.code, self.errors = status, code, errors


class Client:
    """A path that starts with `W/`, or is `W`, is within the workspace."""

    def __init__(self, url: str, key: str | None, workspace: str | None = None) -> None:
        self.url, self._key, self._workspace = _checked(url), key and key.strip(), workspace
        if self._key and not self._key.isprintable():
            raise Failure("The key holds a character that no key has. Check TIMEKEPT_KEY.")
        # With no redirect handler, and a proxy only as a tunnel for TLS, the key goes nowhere else.
        self._opener = http.OpenerDirector()
        if self.url.startswith("https:"):
            self._opener.add_handler(http.ProxyHandler())
            self._opener.add_handler(http.HTTPSHandler())
        else:
            self._opener.add_handler(http.HTTPHandler())

    @cached_property
    def me(self) -> dict[str, Any]:
        return dict(self.get("/v1/me"))

    @property
    def workspace(self) -> str:
        return self._workspace or self.me["workspace"] or "default"

    def get(self, path: str, **query: object) -> Any:
        return self.call("GET", path, query=query)

    def post(self, path: str, body: object = None, **query: object) -> Any:
        return self.call("POST", path, body, query)

    def call(
        self, method: str, path: str, body: object = None, query: Mapping[str, object] | None = None
    ) -> Any:
        with self._reply(method, path, body, query) as reply, self._network_errors(method):
            content = reply.read()
        try:
            return json.loads(content) if content else None
        except ValueError:
            raise Failure(f"{self.url} did not answer as Timekept does. Check TIMEKEPT_URL.") from None

    def items(self, path: str, **query: object) -> Iterator[Any]:
        """Every item of a list, a page at a time."""
        cursor = None
        while True:
            page = self.get(path, limit=MAX_PAGE, cursor=cursor, **query)
            yield from page["items"]
            if (cursor := page["next"]) is None:
                return

    def stream(self, path: str, accept: str = "*/*", **query: object) -> Iterator[bytes]:
        """A reply's bytes as they come. One that is cut short raises Unreachable."""
        with self._reply("GET", path, None, query, accept) as reply, self._network_errors():
            while chunk := reply.read1(_CHUNK):
                yield chunk
            if reply.length:
                raise ConnectionError("the reply was cut short")

    def lines(self, path: str, accept: str = "*/*", **query: object) -> Iterator[bytes]:
        """A reply's complete lines as they come, without their ends."""
        begun = bytearray()
        for chunk in self.stream(path, accept, **query):
            first, *others = chunk.split(b"\n")
            begun += first
            if len(begun) > MAX_LINE_BYTES:
                raise Failure(f"{self.url} sent a line over the limit of {MAX_LINE_BYTES >> 20} MiB.")
            if others:
                yield bytes(begun)
                begun = bytearray(others.pop())
                yield from others

    def _reply(
        self,
        method: str,
        path: str,
        body: object,
        query: Mapping[str, object] | None,
        accept: str = "application/json",
    ) -> HTTPResponse:
        if path.partition("/")[0] == "W":
            path = f"/v1/workspaces/{segment(self.workspace)}{path[1:]}"
        if given := {name: value for name, value in (query or {}).items() if value is not None}:
            path += f"?{urlencode(given, errors='replace')}"
        request = http.Request(self.url + path, method=method, headers={"Accept": accept})
        if self._key:
            # http.client writes headers as Latin-1, and the service reads a key as UTF-8.
            request.add_header("Authorization", f"Bearer {self._key}".encode().decode("latin-1"))
        if body is not None:
            request.data = _encoded(body)
            request.add_header("Content-Type", "application/json")
        with self._network_errors(method):
            reply: HTTPResponse = self._opener.open(request, timeout=_TIMEOUT_SECONDS)
            if reply.status < 300:
                return reply
            with reply:
                raise self._refusal(reply)

    def _refusal(self, reply: HTTPResponse) -> Failure:
        if reply.status < 400:
            return Failure(f"{self.url} redirects elsewhere. Set TIMEKEPT_URL to the service's own address.")
        if reply.status == 401 and not self._key:
            return Failure(
                f"No key for {self.url}. Set TIMEKEPT_KEY, or name the service's data folder with --data."
            )
        try:
            problem = json.loads(reply.read(_CHUNK))
            if problem["code"] == "unavailable":  # Its own advice is for callers who send an Idempotency-Key.
                problem["detail"] = f"The service's store cannot serve this now. {_MAYBE_SAVED}"
            if reply.status == 401:
                problem["detail"] += f" Check that TIMEKEPT_KEY holds a key of {self.url}."
            return Refused(reply.status, problem["code"], problem["detail"], problem.get("errors") or [])
        except (ValueError, LookupError, TypeError):
            kind = Unreachable if reply.status >= 500 else Failure
            return kind(f"{self.url} answered {reply.status}, and not as Timekept does. Check TIMEKEPT_URL.")

    @contextmanager
    def _network_errors(self, method: str = "GET") -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            if isinstance(cause, ConnectionRefusedError):
                raise Unreachable(f"Nothing answers at {self.url}. Is `timekept serve` running?") from None
            doubt = "" if method == "GET" else f" {_MAYBE_SAVED}"
            raise Unreachable(f"No complete answer from {self.url}: {cause}.{doubt}") from None


def connect(data: Path | None = None, workspace: str | None = None) -> Client:
    """The service of `data` if given, else of TIMEKEPT_URL, else of the usual data folder."""
    url, key = _variable("URL"), _variable("KEY")
    if workspace == "":  # An unset shell variable gives this, and must not select the default workspace.
        raise Failure("The workspace's id is empty.")
    workspace = workspace or _variable("WORKSPACE")
    folder = DataFolder(data or Path(_variable("DATA") or DEFAULT_FOLDER))
    if url and key and not data:
        return Client(url, key, workspace)
    local = folder.read("url")
    if url and not data and _checked(url) != local:
        return Client(url, None, workspace)
    if local is None:
        if data or _variable("DATA"):
            raise Failure(f"{folder.path} is not the data folder of a service that has been started.")
        return Client(f"http://127.0.0.1:{DEFAULT_PORT}", key, workspace)
    if url and _checked(url) != local:
        key = None  # TIMEKEPT_KEY belongs to the service at TIMEKEPT_URL.
    return Client(local, key or _variable("ADMIN_KEY") or folder.read("admin.key"), workspace)


def segment(text: str) -> str:
    """What a user typed, as exactly one segment of a path."""
    if text in ("", ".", "..") or "/" in text:
        raise Failure(f"{text!r} is not an id.")
    return quote(text, safe="", errors="replace")


def _encoded(body: object) -> bytes:
    content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
    # The service would hang up while we were still sending, and its refusal would be lost.
    if len(content) > _MAX_BODY:
        raise Failure(f"The request is {len(content):,} bytes, over the limit of {_MAX_BODY >> 20} MiB.")
    return content


def _variable(name: str) -> str | None:
    return os.environ.get(f"TIMEKEPT_{name}", "").strip() or None


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isascii() or set(url) & set("@?# "):
        raise Failure(f"TIMEKEPT_URL must be an address such as http://127.0.0.1:{DEFAULT_PORT}.")
    return parts.geturl().rstrip("/")
