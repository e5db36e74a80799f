"""Encryption of everything secret. TIMEKEPT_SECRET_KEY wraps one data key, so it can change while the log cannot."""

import hmac
import json
import os
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from timekept.adapters.store.schema import SECRETS
from timekept.application.errors import CannotStart, Unreadable
from timekept.application.ports.database import Database
from timekept.application.store.inputs import input_json
from timekept.domain.values import EncryptedInput
from timekept.projections.tables import one, with_keys

_NONCE, _SALT = 12, 16
_DATA_KEY = "data-key"


class AesVault:
    def __init__(self, database: Database, key: bytes) -> None:
        self._database = database
        self._cipher = AESGCM(_derive(key, b"encrypt"))
        self._fingerprint_key = _derive(key, b"fingerprint")
        self._commit_key = _derive(key, b"voucher")  # Stored MACs depend on this label.

    @classmethod
    def open(cls, database: Database, secret_key: str, previous_secret_key: str | None = None) -> "AesVault":
        """Within a write. Makes the data key at first, and wraps it anew if only the previous key opens it."""
        database.sql.lock("schema")
        wrapper = cls(database, secret_key.encode())
        wrapped = one(database.sql, "SELECT ciphertext FROM secrets WHERE name = ?", (_DATA_KEY,))
        if wrapped and (data_key := wrapper._try_to_decrypt(wrapped)):
            return cls(database, data_key)
        previous = cls(database, (previous_secret_key or secret_key).encode())
        if not (data_key := previous._try_to_decrypt(wrapped) if wrapped else os.urandom(32)):
            raise CannotStart(
                "TIMEKEPT_SECRET_KEY is not the key that this store was encrypted with. "
                "To change the key, also set TIMEKEPT_PREVIOUS_SECRET_KEY to the old one."
            )
        SECRETS.insert(database.sql, [(_DATA_KEY, wrapper.encrypt(data_key))], "replace")
        return cls(database, data_key)

    def encrypt(self, plain: bytes) -> str:
        nonce = os.urandom(_NONCE)
        return b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()

    def decrypt(self, ciphertext: str) -> bytes:
        if (plain := self._try_to_decrypt(ciphertext)) is None:
            raise Unreadable("A stored secret cannot be decrypted.")
        return plain

    def encrypt_text(self, text: str) -> str:
        return self.encrypt(text.encode(errors="replace"))

    def decrypt_text(self, ciphertext: str) -> str:
        return self.decrypt(ciphertext).decode(errors="replace")

    def fingerprint(self, data: bytes) -> str:
        return hmac.digest(self._fingerprint_key, data, "sha256").hex()

    def commit_mac(self, data: bytes) -> str:
        return hmac.digest(self._commit_key, data, "sha256").hex()

    def encrypt_input(self, input: Mapping[str, Any]) -> EncryptedInput:
        # The salt stays inside the ciphertext, or the public digest would confirm guesses at the input.
        salt, text = os.urandom(_SALT), input_json(input)
        return EncryptedInput(
            ciphertext=self.encrypt(salt + text),
            digest=hmac.digest(salt, text, "sha256").hex(),
            fingerprint=self.fingerprint(json.dumps(input, sort_keys=True).encode())[:32],
        )

    def decrypt_input(self, ciphertext: str) -> bytes:
        return self.decrypt(ciphertext)[_SALT:]

    def put(self, secrets: Mapping[str, str]) -> None:
        SECRETS.insert(
            self._database.sql, [(name, self.encrypt_text(text)) for name, text in secrets.items()], "replace"
        )

    def get(self, names: Collection[str]) -> dict[str, str]:
        query = "SELECT s.name, s.ciphertext FROM batch CROSS JOIN secrets s WHERE s.name = batch.name"
        rows = with_keys(self._database.sql, "name", names, query)
        return {
            name: plain.decode() for name, ciphertext in rows if (plain := self._try_to_decrypt(ciphertext))
        }

    def _try_to_decrypt(self, ciphertext: str) -> bytes | None:
        try:
            raw = b64decode(ciphertext)
            return self._cipher.decrypt(raw[:_NONCE], raw[_NONCE:], None)
        except (InvalidTag, ValueError):
            return None


def _derive(key: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=b"timekept/" + purpose).derive(key)
