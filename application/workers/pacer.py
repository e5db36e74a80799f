"""Lets calls out at the pace at which they are answered, without waiting for slow ones."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

Call = Callable[[], Coroutine[Any, Any, None]]
_WINDOW = 80
_TICK_SECONDS, _PATIENCE_TICKS = 0.004, 4


class Pacer:
    """Ten thousand calls at once would each open a connection. A window of them reuses a few.

    A call leaves the window when it ends, or when it has been open for a few ticks. Ticks slow down
    when this process is busy, which is when more connections would not help.
    """

    def __init__(self) -> None:
        self.open: set[asyncio.Task[None]] = set()
        self._queue: deque[Call] = deque()
        self._young: dict[asyncio.Task[None], int] = {}
        self._ticks = 0
        self._timer: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    @property
    def queued(self) -> int:
        return len(self._queue)

    def submit(self, call: Call) -> None:
        self._queue.append(call)
        self._pump()

    async def close(self) -> None:
        self._queue.clear()
        for task in self.open:
            task.cancel()
        await asyncio.gather(*self.open, return_exceptions=True)

    def _pump(self) -> None:
        while self._queue and len(self._young) < _WINDOW:
            task = self._loop.create_task(self._queue.popleft()())
            self.open.add(task)
            self._young[task] = self._ticks
            task.add_done_callback(self._ended)
        if self._queue and self._timer is None:
            self._timer = self._loop.call_later(_TICK_SECONDS, self._age)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self.open.discard(task)
        self._young.pop(task, None)
        self._pump()

    def _age(self) -> None:
        self._timer = None
        self._ticks += 1
        since = self._ticks - _PATIENCE_TICKS
        self._young = {task: began for task, began in self._young.items() if began > since}
        self._pump()
