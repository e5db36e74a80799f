"""The public seal keys that an auditor holds."""

from base64 import urlsafe_b64decode
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from timekept.application.audit.chain import base64url, thumbprint


class BadKeys(ValueError):
    """A document is not a JWKS of seal keys."""


class PublicKeys:
    def __init__(self, jwks: Any) -> None:
        """Keys go by their fingerprints, worked out here: a `kid` is only a claim."""
        try:
            raw_keys = [_decoded(key["x"]) for key in jwks["keys"] if key.get("crv") == "Ed25519"]
            self._keys = {
                thumbprint(base64url(raw)): Ed25519PublicKey.from_public_bytes(raw) for raw in raw_keys
            }
        except (LookupError, TypeError, AttributeError, ValueError):
            raise BadKeys("it is not a JWKS") from None
        if not self._keys:
            raise BadKeys("it holds no Ed25519 key")

    def flaw(self, kid: str, signature: str, message: bytes) -> str | None:
        """What is wrong with a signature, if anything."""
        if kid not in self._keys:
            return (
                f"is signed by the key {kid[:64]}, which is not among the given keys. "
                "Seal keys are at /.well-known/audit-keys.json, and a rotation adds one"
            )
        try:
            self._keys[kid].verify(_decoded(signature), message)
        except (InvalidSignature, ValueError):
            return "does not match its signature"
        return None


def _decoded(text: str) -> bytes:
    raw = urlsafe_b64decode(f"{text}==")
    if base64url(raw) != text.rstrip("="):  # The decoder passes over stray characters and spare bits.
        raise ValueError("not base64url")
    return raw
