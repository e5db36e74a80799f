"""Sessions of the pages, the tokens that tie a form to one, and links that sign a browser in once."""

import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from timekept.application.store.records import Session, UsedLink
from timekept.application.use_cases.access import Service
from timekept.application.use_cases.keys import caller_with_id
from timekept.domain.errors import Forbidden
from timekept.domain.workspace.keys import READERS, Caller, key_hash
from timekept.projections.tables import Sql

SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
_LINK_FIELDS = ("as", "next", "expires", "nonce")
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]{0,2000}")


def new_token() -> str:
    return secrets.token_urlsafe(32)


async def begin(service: Service, caller: Caller) -> str:
    """Returns the token for the cookie. Raises Forbidden for a role that has no use of the pages."""
    return await service.app.database.write(lambda _: _begin(service, caller))


async def caller_of(service: Service, token: str) -> Caller | None:
    """None after sign-out or expiry, and once the key is revoked."""

    def read() -> Caller | None:
        session = service.app.storage.sessions.get(hash=key_hash(token), expires_at__gt=service.app.clock())
        return caller_with_id(service, session.key_id) if session else None

    return await service.app.read(read) if token else None


async def end(service: Service, token: str) -> None:
    await service.app.database.write(lambda _: service.app.storage.sessions.remove(hash=key_hash(token)))


def csrf_token(service: Service, token: str) -> str:
    return _signature(service, "csrf", token)


def is_csrf_token(service: Service, token: str, given: str) -> bool:
    return bool(token) and _same(given, csrf_token(service, token))


def sign_in_link(service: Service, key_id: str, path: str) -> str:
    """An address that opens `path` signed in with that key, once, within the next 15 minutes."""
    expires = str(int((service.app.clock() + LINK_LIFE).timestamp()))
    claim = dict(zip(_LINK_FIELDS, (key_id, local_path(path), expires, secrets.token_hex(8)), strict=True))
    signature = _signature(service, "link", *claim.values())
    return f"{service.public_url}/sign-in/link?{urlencode({**claim, 'signature': signature}, safe='/')}"


async def begin_by_link(service: Service, query: Mapping[str, str]) -> str:
    """Like `begin`. The link is spent in the session's own commit, so a failure leaves it unspent."""
    claim, used = {name: query.get(name, "") for name in _LINK_FIELDS}, service.app.storage.used_links
    signature = _signature(service, "link", *claim.values())
    if (
        not _same(query.get("signature", ""), signature)
        or int(claim["expires"]) <= service.app.clock().timestamp()
    ):
        raise Forbidden("The link has expired or is not valid.")

    def write(sql: Sql) -> str:
        sql.lock("links")
        if (caller := caller_with_id(service, claim["as"])) is None:
            raise Forbidden("The link’s key has been revoked.")
        if used.get(signature=signature):
            raise Forbidden("The link has already been used, and works only once.")
        used.add(UsedLink(signature, datetime.fromtimestamp(int(claim["expires"]), UTC)))
        return _begin(service, caller)

    return await service.app.database.write(write)


def local_path(path: str | None) -> str:
    """The path if no browser can take it for another site's address, else the front page."""
    return path if path and _LOCAL_PATH.fullmatch(path) else "/"


def _begin(service: Service, caller: Caller) -> str:
    if caller.role not in ("admin", *READERS):
        kind = "an agent’s" if caller.role == "agent" else f"a {caller.role}"
        raise Forbidden(f"This is {kind} key. Use a manager’s, a viewer’s or the admin’s.")
    token = new_token()
    service.app.storage.sessions.add(
        Session(key_hash(token), caller.key_id, service.app.clock() + SESSION_LIFE)
    )
    return token


def _signature(service: Service, *parts: str) -> str:
    return service.vault.fingerprint(ascii(("pages", *parts)).encode())[:32]


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
