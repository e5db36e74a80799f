"""Notices when the system clock steps, by comparing it with the event loop's own."""

import asyncio
from datetime import timedelta

import structlog

from timekept.application.store.timekept import Clock
from timekept.domain.schedule.schedule import ClockJump

_MIN_STEP_SECONDS = 5
log = structlog.get_logger()


class ClockSteps:
    def __init__(self, clock: Clock) -> None:
        self.last_jump: ClockJump | None = None  # Set while the latest step was forward.
        self._count = 0
        self._clock = clock
        self._monotonic = asyncio.get_running_loop().time
        self._offset = clock().timestamp() - self._monotonic()

    def notice(self) -> int:
        """Look at the clock. Returns how many steps it has made so far."""
        now = self._clock()
        offset = now.timestamp() - self._monotonic()
        seconds, self._offset = offset - self._offset, offset
        if abs(seconds) > _MIN_STEP_SECONDS:
            log.warning("the system clock stepped", seconds=round(seconds))
            self._count += 1
            self.last_jump = ClockJump(now - timedelta(seconds=seconds), now) if seconds > 0 else None
        return self._count
