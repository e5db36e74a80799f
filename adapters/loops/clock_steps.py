"""Notices when the system clock steps, by comparing it with the event loop's own."""

import asyncio
from datetime import datetime, timedelta

from timekept.domain.commands.correcting import Jump

_MIN_STEP_SECONDS = 5


class ClockSteps:
    def __init__(self, now: datetime) -> None:
        self.last_jump: Jump | None = None  # Set while the latest step was forward.
        self._monotonic = asyncio.get_running_loop().time
        self._offset = now.timestamp() - self._monotonic()

    def note(self, now: datetime) -> float:
        """Returns the seconds by which the clock has stepped since the last call, or 0."""
        offset = now.timestamp() - self._monotonic()
        seconds, self._offset = offset - self._offset, offset
        if abs(seconds) <= _MIN_STEP_SECONDS:
            return 0
        self.last_jump = Jump(now - timedelta(seconds=seconds), now) if seconds > 0 else None
        return seconds
