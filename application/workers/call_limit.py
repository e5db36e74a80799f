"""A limit on the calls that ask one agent about its jobs. Polls, stops and overlap checks share it."""

import asyncio
from contextlib import suppress

MAX_OPEN = 50


class AgentSilent(TimeoutError):
    """All the calls that are open to the agent have gone unanswered."""


class CallLimit:
    def __init__(self, max_silence: float) -> None:
        self._max_silence = max_silence
        self._free = asyncio.Semaphore(MAX_OPEN)
        self._answered_at = float("-inf")

    @property
    def is_reached(self) -> bool:
        return self._free.locked()

    async def acquire(self, give_up_after: float | None) -> None:
        """Given a time to give up after, it also gives up once the agent has fallen silent."""
        if give_up_after is None or not self.is_reached:
            await self._free.acquire()
            return
        now = asyncio.get_running_loop().time
        began = now()
        async with asyncio.timeout(give_up_after):
            while (left := max(began, self._answered_at) + self._max_silence - now()) > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(max(left, 0.001)):
                        await self._free.acquire()
                        return
        raise AgentSilent

    def release(self) -> None:
        self._free.release()

    def note_answer(self) -> None:
        self._answered_at = asyncio.get_running_loop().time()
