"""How a node tells a frozen caller process from a busy one. The beats have a pipe and a thread of their own."""

import asyncio
import os
import threading
import time
from contextlib import suppress

BEAT_SECONDS = 0.5
MAX_MISSED_BEATS = 10
_MAX_BUSY_BEATS = 120  # An iteration of the event loop that takes a minute counts as frozen.
_MIN_CPU_SECONDS = 0.001


def send_beats(pipe: int, loop: asyncio.AbstractEventLoop) -> None:
    """Send heartbeats while the event loop runs, or while one long iteration of it still uses the CPU."""
    turned = threading.Event()
    with suppress(OSError):  # The node is gone.
        while True:
            os.write(pipe, b".")
            turned.clear()
            loop.call_soon_threadsafe(turned.set)
            for _ in range(_MAX_BUSY_BEATS):
                used = _cpu_seconds_of_other_threads()
                time.sleep(BEAT_SECONDS)
                if turned.is_set():
                    break
                if _cpu_seconds_of_other_threads() - used > _MIN_CPU_SECONDS:
                    os.write(pipe, b".")
            turned.wait()


async def received_heartbeat(pipe: int) -> bool:
    """Wait for one heartbeat interval. The pipe must not block.

    The node counts these waits rather than seconds, so a pause of its own is one missed beat at most.
    """
    await asyncio.sleep(BEAT_SECONDS)
    try:
        return bool(os.read(pipe, 1 << 16))
    except BlockingIOError:
        return False


def _cpu_seconds_of_other_threads() -> float:
    return time.process_time() - time.thread_time()
