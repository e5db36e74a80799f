"""Sessions, the tokens that tie a form to one, and links that sign a browser in once."""

import hmac
import re
import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from urllib.parse import urlencode

from timekept.adapters.operations.access import Caller, caller_with_id, key_hash
from timekept.adapters.service import Service
from timekept.domain.errors import Forbidden
from timekept.projections.tables import Sql, one

SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
_USED_LINK_MARGIN = timedelta(days=1)  # A node whose clock is behind still takes an expired link.
_LINK_FIELDS = ("as", "next", "expires", "nonce")
_ROLES = ("admin", "manager", "viewer")
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]{0,2000}")


def new_token() -> str:
    return secrets.token_urlsafe(32)


async def begin(service: Service, caller: Caller) -> str:
    """Returns the token for the cookie. Raises Forbidden for a role that has no use of the pages."""
    return await service.store.database.write(lambda sql: _begin(sql, caller, service.clock()))


async def caller_of(service: Service, token: str) -> Caller | None:
    """None after sign-out or expiry, and once the key is revoked."""

    def read(sql: Sql) -> Caller | None:
        query = "SELECT key_id FROM sessions WHERE hash = ? AND expires_at > ?"
        key_id = one(sql, query, (key_hash(token), service.clock().timestamp()))
        return caller_with_id(service, sql, key_id) if key_id else None

    return await service.store.database.read(read) if token else None


async def end(service: Service, token: str) -> None:
    await service.store.database.write(
        lambda sql: sql.execute("DELETE FROM sessions WHERE hash = ?", (key_hash(token),))
    )


def csrf_token(service: Service, token: str) -> str:
    return _signature(service, "csrf", token)


def is_csrf_token(service: Service, token: str, given: str) -> bool:
    return bool(token) and _same(given, csrf_token(service, token))


def sign_in_link(service: Service, key_id: str, path: str) -> str:
    """An address that opens `path` signed in with that key, once, within the next 15 minutes."""
    expires = str(int((service.clock() + LINK_LIFE).timestamp()))
    claim = dict(zip(_LINK_FIELDS, (key_id, local_path(path), expires, secrets.token_hex(8)), strict=True))
    signature = _signature(service, "link", *claim.values())
    return f"{service.settings.issuer}/sign-in/link?{urlencode({**claim, 'signature': signature}, safe='/')}"


async def begin_by_link(service: Service, query: Mapping[str, str]) -> str:
    """Like `begin`. The link is spent in the session's own commit, so a failure leaves it unspent."""
    claim, now = {name: query.get(name, "") for name in _LINK_FIELDS}, service.clock()
    signature = _signature(service, "link", *claim.values())
    if not _same(query.get("signature", ""), signature) or int(claim["expires"]) <= now.timestamp():
        raise Forbidden("The link has expired or is not valid.")

    def write(sql: Sql) -> str:
        caller = caller_with_id(service, sql, claim["as"])
        if caller is None:
            raise Forbidden("The link’s key has been revoked.")
        sql.execute("DELETE FROM used_links WHERE expires_at <= ?", ((now - _USED_LINK_MARGIN).timestamp(),))
        spend = "INSERT INTO used_links (signature, expires_at) VALUES (?, ?) ON CONFLICT DO NOTHING"
        if not sql.execute(spend, (signature, float(claim["expires"]))):
            raise Forbidden("The link has already been used, and works only once.")
        return _begin(sql, caller, now)

    return await service.store.database.write(write)


def local_path(path: str | None) -> str:
    """The path if no browser can take it for another site's address, else the front page."""
    return path if path and _LOCAL_PATH.fullmatch(path) else "/"


def _begin(sql: Sql, caller: Caller, now: datetime) -> str:
    """The store keeps only the token's hash."""
    if caller.role not in _ROLES:
        kind = "an agent’s" if caller.role == "agent" else f"a {caller.role}"
        raise Forbidden(f"This is {kind} key. Use a manager’s, a viewer’s or the admin’s.")
    token = new_token()
    sql.execute("DELETE FROM sessions WHERE expires_at <= ?", (now.timestamp(),))
    row = (key_hash(token), caller.key_id, (now + SESSION_LIFE).timestamp())
    sql.execute("INSERT INTO sessions (hash, key_id, expires_at) VALUES (?, ?, ?)", row)
    return token


def _signature(service: Service, *parts: str) -> str:
    return service.vault.fingerprint(ascii(("pages", *parts)).encode())[:32]


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
