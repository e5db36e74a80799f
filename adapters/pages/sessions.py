"""Sessions, the tokens that tie a form to one, and links that sign a browser in."""

import re
from dataclasses import dataclass
from datetime import timedelta
from urllib.parse import urlencode

from timekept.adapters.operations.access import Caller
from timekept.adapters.service import Service

SESSION_LIFE = timedelta(hours=12)
LINK_LIFE = timedelta(minutes=15)
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]{0,2000}")


@dataclass(frozen=True)
class Session:
    token: str  # Random. The cookie holds it, and the store only its hash.
    caller: Caller


def local_path(path: str | None) -> str:
    """The path if no browser can take it for another site's address, else the front page."""
    return path if path and _LOCAL_PATH.fullmatch(path) else "/"


def sign_in_link(service: Service, key_id: str, path: str) -> str:
    """An address that opens `path` signed in with that key, for the next 15 minutes."""
    expires = str(int((service.clock() + LINK_LIFE).timestamp()))
    claim = {"as": key_id, "next": local_path(path), "expires": expires}
    signature = _signature(service, "link", *claim.values())
    return f"{service.settings.issuer}/sign-in/link?{urlencode({**claim, 'signature': signature}, safe='/')}"


def _signature(service: Service, *parts: str) -> str:
    return service.vault.fingerprint(repr(("pages", *parts)).encode())[:32]
