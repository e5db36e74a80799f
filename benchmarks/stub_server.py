"""An agent that does nothing but answer and note when each `job.start` arrived.

It runs in the benchmark's own environment, on a bare protocol so that it is never the limit.
`GET /started` counts the schedules heard from, and `GET /log` returns everything noted.
"""

import asyncio
import gc
import sys
import time
from typing import Any

import httptools
import orjson
import uvloop

from benchmarks import wire

TOKEN_HEADER = wire.TOKEN_HEADER.lower().encode()
KEEP_ONE_TOKEN_IN = 97  # Prime, so that the sample does not follow workspaces or batches.
RESPONSE = b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"


class Agent:
    def __init__(self, job_status: str) -> None:
        self.job_status = job_status
        self.started: set[int] = set()
        self.starts: list[tuple[float, int, str]] = []
        self.tokens: list[tuple[float, str, str]] = []
        self.other_calls = 0
        self.malformed = 0

    def invoke(self, body: bytes, token: bytes) -> dict[str, Any]:
        arrived_at = time.time()
        request = orjson.loads(body)
        params = request["params"]
        if params["action"] != "job.start":
            self.other_calls += 1
            stopped = params["action"] == "job.stop"
            return wire.job_reply(request, "cancelled" if stopped else self.job_status)
        number = params["input"]["number"]
        if len(self.starts) % KEEP_ONE_TOKEN_IN == 0:
            self.tokens.append((arrived_at, params["workspace"]["id"], token.decode()))
        self.starts.append((arrived_at, number, params["idempotency_key"]))
        self.started.add(number)
        return wire.job_reply(request, self.job_status)

    def answer(self, path: bytes, body: bytes, token: bytes) -> tuple[bytes, Any]:
        if path == b"/a2a":
            try:
                return b"200 OK", self.invoke(body, token)
            except (ValueError, KeyError, TypeError) as error:
                self.malformed += 1
                return b"422 Unprocessable Entity", {"detail": repr(error)}
        if path == b"/started":
            return b"200 OK", len(self.started)
        if path == b"/log":
            fields = ("starts", "tokens", "other_calls", "malformed")
            return b"200 OK", {field: getattr(self, field) for field in fields}
        return b"404 Not Found", {"detail": "Not Found"}


class Connection(asyncio.Protocol):
    """One client's connection. httptools calls the `on_` methods as it parses."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.parser = httptools.HttpRequestParser(self)
        self.path = self.body = self.token = b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_url(self, part: bytes) -> None:
        self.path += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == TOKEN_HEADER:
            self.token = value

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        status, answer = self.agent.answer(self.path, self.body, self.token)
        payload = orjson.dumps(answer)
        self.transport.write(RESPONSE % (status, len(payload), payload))
        self.path = self.body = self.token = b""


async def serve(port: int, job_status: str) -> None:
    agent = Agent(job_status)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: Connection(agent), "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    gc.disable()  # A collection here would be read as the scheduler's lateness.
    uvloop.run(serve(int(sys.argv[1]), sys.argv[2]))
