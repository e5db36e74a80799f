"""Sessions, the tokens that tie a form to one, and links that sign a browser in."""

import hmac
import re
import secrets
from datetime import timedelta
from urllib.parse import urlencode

from timekept.adapters.operations.access import Caller, caller_with_id, key_hash
from timekept.adapters.service import Service
from timekept.projections.tables import Sql, one

SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]{0,2000}")


def new_token() -> str:
    return secrets.token_urlsafe(32)


async def begin(service: Service, caller: Caller) -> str:
    """Returns the token for the cookie. The store keeps only its hash."""
    token, now = new_token(), service.clock()

    def write(sql: Sql) -> None:
        sql.execute("DELETE FROM sessions WHERE expires_at <= ?", (now.timestamp(),))
        row = (key_hash(token), caller.key_id, (now + SESSION_LIFE).timestamp())
        sql.execute("INSERT INTO sessions (hash, key_id, expires_at) VALUES (?, ?, ?)", row)

    await service.store.database.write(write)
    return token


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
    """An address that opens `path` signed in with that key, for the next 15 minutes."""
    expires = str(int((service.clock() + LINK_LIFE).timestamp()))
    claim = {"as": key_id, "next": local_path(path), "expires": expires}
    signature = _signature(service, "link", *claim.values())
    return f"{service.settings.issuer}/sign-in/link?{urlencode({**claim, 'signature': signature}, safe='/')}"


async def caller_of_link(service: Service, query: dict[str, str]) -> Caller | None:
    key_id, path, expires = (query.get(name, "") for name in ("as", "next", "expires"))
    is_ours = _same(query.get("signature", ""), _signature(service, "link", key_id, path, expires))
    if not is_ours or int(expires) <= service.clock().timestamp():
        return None
    return await service.store.database.read(lambda sql: caller_with_id(service, sql, key_id))


def local_path(path: str | None) -> str:
    """The path if no browser can take it for another site's address, else the front page."""
    return path if path and _LOCAL_PATH.fullmatch(path) else "/"


def _signature(service: Service, *parts: str) -> str:
    return service.vault.fingerprint(ascii(("pages", *parts)).encode())[:32]


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
