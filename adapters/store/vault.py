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

from timekept.adapters.store.database import CannotStart
from timekept.adapters.store.schema import SECRETS
from timekept.domain.values import EncryptedInput
from timekept.projections.tables import Sql, one

_NONCE, _SALT = 12, 16
_DATA_KEY = "data-key"


class Vault:
    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(_derive(key, b"encrypt"))
        self._mac_key = _derive(key, b"fingerprint")
        self._voucher_key = _derive(key, b"voucher")

    @classmethod
    def open(cls, sql: Sql, secret_key: str, previous_secret_key: str | None = None) -> "Vault":
        """Within a write. Makes the data key at first, and wraps it anew if only the previous key opens it."""
        sql.lock("schema")
        wrapper = cls(secret_key.encode())
        wrapped = one(sql, "SELECT ciphertext FROM secrets WHERE name = ?", (_DATA_KEY,))
        if wrapped and (data_key := wrapper._try_to_decrypt(wrapped)):
            return cls(data_key)
        if wrapped is None:
            data_key = os.urandom(32)
        elif not (
            previous_secret_key and (data_key := cls(previous_secret_key.encode())._try_to_decrypt(wrapped))
        ):
            raise CannotStart(
                "TIMEKEPT_SECRET_KEY is not the key that this store was encrypted with. "
                "To change the key, also set TIMEKEPT_PREVIOUS_SECRET_KEY to the old one."
            )
        SECRETS.insert(sql, [(_DATA_KEY, wrapper.encrypt(data_key))], "replace")
        return cls(data_key)

    def encrypt(self, plain: bytes) -> str:
        nonce = os.urandom(_NONCE)
        return b64encode(nonce + self._cipher.encrypt(nonce, plain, None)).decode()

    def decrypt(self, ciphertext: str) -> bytes:
        raw = b64decode(ciphertext)
        return self._cipher.decrypt(raw[:_NONCE], raw[_NONCE:], None)

    def encrypt_text(self, text: str) -> str:
        return self.encrypt(text.encode(errors="replace"))

    def decrypt_text(self, ciphertext: str) -> str:
        return self.decrypt(ciphertext).decode()

    def fingerprint(self, data: bytes) -> str:
        return hmac.digest(self._mac_key, data, "sha256").hex()

    def voucher(self, data: bytes) -> str:
        return hmac.digest(self._voucher_key, data, "sha256").hex()

    def encrypt_input(self, input: Mapping[str, Any]) -> EncryptedInput:
        # The salt stays inside the ciphertext, or the public digest would confirm guesses at the input.
        salt, text = os.urandom(_SALT), input_json(input)
        return EncryptedInput(
            ciphertext=self.encrypt(salt + text),
            digest=hmac.digest(salt, text, "sha256").hex(),
            fingerprint=self.fingerprint(json.dumps(input, sort_keys=True).encode())[:32],
        )

    def decrypt_input(self, ciphertext: str) -> bytes:
        """The input as JSON."""
        return self.decrypt(ciphertext)[_SALT:]

    def put(self, sql: Sql, secrets: Mapping[str, str]) -> None:
        SECRETS.insert(sql, [(name, self.encrypt_text(text)) for name, text in secrets.items()], "replace")

    def get(self, sql: Sql, names: Collection[str]) -> dict[str, str]:
        """The secrets that exist and can be read."""
        query = "SELECT s.name, s.ciphertext FROM batch CROSS JOIN secrets s WHERE s.name = batch.name"
        rows = sql.batch({"name": "text"}, [(name,) for name in names], query)
        return {
            name: plain.decode() for name, ciphertext in rows if (plain := self._try_to_decrypt(ciphertext))
        }

    def _try_to_decrypt(self, ciphertext: str) -> bytes | None:
        try:
            return self.decrypt(ciphertext)
        except (InvalidTag, ValueError):
            return None


def input_json(input: Mapping[str, Any]) -> bytes:
    return json.dumps(input, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def _derive(key: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt=None, info=b"timekept/" + purpose).derive(key)
