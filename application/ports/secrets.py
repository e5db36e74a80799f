"""Encryption and signing."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from timekept.application.audit.chain import base64url
from timekept.domain.values import EncryptedInput

Purpose = Literal["token", "seal"]


class Vault(Protocol):
    """Decrypting raises `Unreadable` for a ciphertext that is damaged."""

    def encrypt_text(self, text: str) -> str: ...

    def decrypt_text(self, ciphertext: str) -> str: ...

    def encrypt_input(self, input: Mapping[str, Any]) -> EncryptedInput: ...

    def decrypt_input(self, ciphertext: str) -> bytes:
        """The input as JSON."""

    def fingerprint(self, data: bytes) -> str: ...

    def commit_mac(self, data: bytes) -> str: ...

    def put(self, secrets: Mapping[str, str]) -> None: ...

    def get(self, names: Collection[str]) -> dict[str, str]:
        """The secrets that exist and can be read."""


class SigningKey(NamedTuple):
    kid: str
    private: Ed25519PrivateKey

    def sign(self, message: bytes) -> str:
        return base64url(self.private.sign(message))


class SigningKeys(Protocol):
    """One set of keys signs agents' tokens, and another seals history. Old keys stay published."""

    def add(self, purpose: Purpose, now: datetime) -> str:
        """Make a key, which signs from now on."""

    def current(self, purpose: Purpose) -> SigningKey: ...

    def jwks(self, purpose: Purpose) -> dict[str, Any]: ...
