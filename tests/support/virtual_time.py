"""An event loop on which time passes only when everything waits, and then at once."""

import asyncio
import selectors
from datetime import datetime, timedelta


def at(text):
    return datetime.fromisoformat(text)


class _Selector(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("Every task waits for something that will never happen.")
        self.elapsed += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Work meant for a thread runs in place, so a run is the same every time."""

    def __init__(self):
        self._time = _Selector()
        super().__init__(self._time)

    def time(self):
        return self._time.elapsed

    def run_in_executor(self, executor, func, *args):
        done = self.create_future()

        def work():
            try:
                result = func(*args)
            except Exception as error:
                if not done.cancelled():
                    done.set_exception(error)
            else:
                if not done.cancelled():
                    done.set_result(result)

        self.call_soon(work)
        return done


class VirtualClock:
    """The wall clock of a virtual loop. It can be set, as a real one can."""

    def __init__(self, loop, now):
        self._loop = loop
        self.set(now)

    def set(self, now):
        self._origin = now - timedelta(seconds=self._loop.time())

    def __call__(self):
        return self._origin + timedelta(seconds=self._loop.time())
