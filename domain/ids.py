"""Identifiers. They have the layout of UUIDv7, so that rows made together are stored together."""

from datetime import datetime
from hashlib import sha256


def time_ordered_id(moment: datetime, seed: str) -> str:
    time = f"{int(moment.timestamp() * 1000):012x}"
    rest = sha256(seed.encode()).hexdigest()
    return f"{time[:8]}-{time[8:]}-7{rest[:3]}-8{rest[3:6]}-{rest[6:18]}"


def occurrence_run_id(schedule_id: str, due_at: datetime) -> str:
    """The id of an occurrence's run, which is also its job id and idempotency key. It must never change."""
    return time_ordered_id(due_at, f"{schedule_id}@{due_at.timestamp():.6f}")
