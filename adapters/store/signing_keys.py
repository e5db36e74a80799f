"""Ed25519 keys, in the table `signing_keys`."""

from datetime import datetime
from typing import Any, get_args

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from timekept.adapters.store.schema import SIGNING_KEYS
from timekept.adapters.store.vault import AesVault
from timekept.application.audit.chain import base64url, thumbprint
from timekept.application.ports.database import Database
from timekept.application.ports.secrets import Purpose, SigningKey
from timekept.projections.tables import one


class SqlSigningKeys:
    def __init__(self, database: Database, vault: AesVault) -> None:
        self._database = database
        self._vault = vault

    def ensure(self, now: datetime) -> None:
        self._database.sql.lock("schema")
        for purpose in get_args(Purpose):
            if not self.jwks(purpose)["keys"]:
                self.add(purpose, now)

    def add(self, purpose: Purpose, now: datetime) -> str:
        sql, private = self._database.sql, Ed25519PrivateKey.generate()
        sql.lock("schema")
        x, number = (
            base64url(private.public_key().public_bytes_raw()),
            one(sql, "SELECT count(*) FROM signing_keys") + 1,
        )
        ciphertext = self._vault.encrypt(private.private_bytes_raw())
        SIGNING_KEYS.insert(sql, [(thumbprint(x), purpose, number, x, ciphertext, now.timestamp())])
        return thumbprint(x)

    def current(self, purpose: Purpose) -> SigningKey:
        query = "SELECT kid, ciphertext FROM signing_keys WHERE purpose = ? ORDER BY number DESC LIMIT 1"
        kid, ciphertext = self._database.sql.all(query, (purpose,))[0]
        return SigningKey(kid, Ed25519PrivateKey.from_private_bytes(self._vault.decrypt(ciphertext)))

    def jwks(self, purpose: Purpose) -> dict[str, Any]:
        rows = self._database.sql.all(
            "SELECT kid, public FROM signing_keys WHERE purpose = ? ORDER BY number", (purpose,)
        )
        common = {"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig"}
        return {"keys": [{**common, "kid": kid, "x": x} for kid, x in rows]}
