"""The hash chain, and what its checkpoints and a report's seal sign. The sealer and the verifier share this."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from timekept.adapters.store.public_form import canonical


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
