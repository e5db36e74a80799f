"""Ed25519 keys: one set signs agents' tokens, another seals history. Old keys stay published."""

from base64 import urlsafe_b64encode
from datetime import datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from timekept.adapters.store.schema import SIGNING_KEYS
from timekept.adapters.store.vault import Vault
from timekept.projections.tables import Sql, one

Purpose = Literal["token", "seal"]


class SigningKey(NamedTuple):
    kid: str
    private: Ed25519PrivateKey


def base64url(raw: bytes) -> str:
    return urlsafe_b64encode(raw).rstrip(b"=").decode()


def thumbprint(x: str) -> str:
    """The RFC 7638 thumbprint of a public key, which serves as its id and fingerprint."""
    return base64url(sha256(f'{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}'.encode()).digest())


def add(sql: Sql, vault: Vault, purpose: Purpose, now: datetime) -> str:
    """Make a key, which signs from now on."""
    sql.lock("schema")
    private = Ed25519PrivateKey.generate()
    x = base64url(private.public_key().public_bytes_raw())
    number = one(sql, "SELECT count(*) FROM signing_keys") + 1
    row = (thumbprint(x), purpose, number, x, vault.encrypt(private.private_bytes_raw()), now.timestamp())
    SIGNING_KEYS.insert(sql, [row])
    return thumbprint(x)


def ensure(sql: Sql, vault: Vault, now: datetime) -> None:
    sql.lock("schema")
    for purpose in ("token", "seal"):
        if not jwks(sql, purpose)["keys"]:
            add(sql, vault, purpose, now)


def current(sql: Sql, vault: Vault, purpose: Purpose) -> SigningKey:
    query = "SELECT kid, ciphertext FROM signing_keys WHERE purpose = ? ORDER BY number DESC LIMIT 1"
    kid, ciphertext = sql.all(query, (purpose,))[0]
    return SigningKey(kid, Ed25519PrivateKey.from_private_bytes(vault.decrypt(ciphertext)))


def jwks(sql: Sql, purpose: Purpose) -> dict[str, Any]:
    rows = sql.all("SELECT kid, public FROM signing_keys WHERE purpose = ? ORDER BY number", (purpose,))
    common = {"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig"}
    return {"keys": [{**common, "kid": kid, "x": x} for kid, x in rows]}
