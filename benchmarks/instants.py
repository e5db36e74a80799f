"""Choosing the instant at which every schedule of a burst is due."""

import math
import time
from datetime import UTC, datetime, timedelta

from benchmarks.errors import BenchmarkError

SETTLE_SECONDS = 3.0
"""Quiet time between the end of set-up and the instant."""

SLOWDOWN_ALLOWED = 1.5
"""How much slower than its probe the set-up may turn out."""


def far_away() -> datetime:
    """A time of day for probe schedules, which must not fire."""
    return datetime.now(UTC) + timedelta(hours=12)


def choose(setup_seconds: float, start_seconds: float, step_seconds: int) -> datetime:
    """The first whole step that leaves time to set up, start the service and settle."""
    earliest = time.time() + setup_seconds * SLOWDOWN_ALLOWED + start_seconds + SETTLE_SECONDS
    return datetime.fromtimestamp(math.ceil(earliest / step_seconds) * step_seconds, UTC)


def require_ahead(due_at: datetime, *, seconds: float = 1.0) -> None:
    """Refuse to measure a burst that would begin while its set-up is still going on."""
    if due_at.timestamp() - time.time() < seconds:
        raise BenchmarkError(
            f"set-up overran: it had to end {seconds:g} s before {due_at:%H:%M:%S} UTC, and ran "
            "slower than its probe. Run again on a quieter machine, or raise --slack."
        )


def sleep_until(timestamp: float) -> None:
    while (left := timestamp - time.time()) > 0:
        time.sleep(left)
