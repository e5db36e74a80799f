"""A client that times its calls, on one connection."""

import json
import statistics
import time
from http.client import HTTPConnection
from typing import Any

from benchmarks.errors import BenchmarkError
from benchmarks.servers import Timekept
from tests.support.processes import LOOPBACK


class Caller:
    def __init__(self, service: Timekept, headers: dict[str, str] | None = None) -> None:
        self._connection = HTTPConnection(LOOPBACK, service.port, timeout=120)
        self._headers = headers or {"Authorization": f"Bearer {service.admin_key}"}
        self._used_at = 0.0

    def timed(self, method: str, path: str, body: Any = None) -> tuple[float, bytes]:
        if time.monotonic() - self._used_at > 2:  # The server closes an idle connection.
            self._connection.close()
        began = time.monotonic()
        self._connection.request(method, path, body and json.dumps(body), self._headers)
        response = self._connection.getresponse()
        answer, self._used_at = response.read(), time.monotonic()
        if response.status >= 300:
            raise BenchmarkError(f"{method} {path} answered {response.status}: {answer[:300]!r}")
        return self._used_at - began, answer

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.timed(method, path, body)[1])

    def times(self, path: str, count: int = 30) -> list[float]:
        return [self.timed("GET", path)[0] for _ in range(count)]


def spread(seconds: list[float]) -> str:
    """The median and the 99th percentile, which among fewer than a hundred is the worst."""
    ordered = sorted(seconds)
    p99 = ordered[min(len(ordered) - 1, int(len(ordered) * 0.99))]
    return f"median {statistics.median(ordered) * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms (of {len(ordered)})"
