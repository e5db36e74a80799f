"""The hash chain, what its seals sign, and the lines of an export. The writer and the verifier share this."""

from base64 import urlsafe_b64encode
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import orjson

from timekept.application.store.public_form import canonical

FORMAT_NAME, FORMAT_VERSION = "timekept-audit", 1


def base64url(raw: bytes) -> str:
    return urlsafe_b64encode(raw).rstrip(b"=").decode()


def thumbprint(x: str) -> str:
    """The RFC 7638 thumbprint of a public key, which serves as its id and fingerprint."""
    return base64url(sha256(f'{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}'.encode()).digest())


def genesis(workspace: str) -> str:
    return sha256(f"timekept chain v1\n{workspace}".encode()).hexdigest()


def link(previous_hash: str, public_json: bytes) -> str:
    return sha256(previous_hash.encode() + public_json).hexdigest()


def checkpoint_message(workspace: str, sequence: int, hash: str, signed_at: str) -> bytes:
    return f"timekept checkpoint v1\n{workspace}\n{sequence}\n{hash}\n{signed_at}".encode()


def report_message(report: Mapping[str, Any], signed_at: str) -> bytes:
    """Covers the whole report but its `seal`."""
    body = canonical({name: value for name, value in report.items() if name != "seal"})
    return f"timekept report v1\n{signed_at}\n".encode() + body


def header_line(workspace: str, events: int) -> bytes:
    return orjson.dumps(
        {"format": FORMAT_NAME, "version": FORMAT_VERSION, "workspace": workspace, "events": events}
    )


def event_line(sequence: int, hash: str, event: bytes) -> bytes:
    return b'{"sequence":%d,"hash":%b,"event":%b}' % (sequence, orjson.dumps(hash), event)
