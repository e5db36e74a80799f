"""The process behind `ProcessTransport`. Its standard input is a socket to the node, and it ends when that closes.

Its one argument is the descriptor of the pipe for its heartbeat.
"""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import structlog
import uvloop
from multidict import CIMultiDict
from yarl import URL

from timekept.adapters import logs
from timekept.adapters.outbound.channel import Channel
from timekept.adapters.outbound.heartbeat import send_beats
from timekept.adapters.outbound.transport import OUR_FAULT, HttpTransport

_READY = (-1, None)
_MAX_LOOKUPS, _LOOKUP_STACK_BYTES = 128, 512 << 10
log = structlog.get_logger()


class CallerLoop(uvloop.Loop):
    """libuv looks up two names at a time, so two that hang would hold up the calls to every other agent."""

    def __init__(self) -> None:
        super().__init__()
        self.set_default_executor(ThreadPoolExecutor(_MAX_LOOKUPS))

    async def getaddrinfo(self, *arguments: Any, **options: Any) -> Any:
        return await self.run_in_executor(None, partial(socket.getaddrinfo, *arguments, **options))


async def _serve() -> None:
    heartbeat = (int(sys.argv[1]), asyncio.get_running_loop())
    threading.Thread(target=send_beats, args=heartbeat, daemon=True).start()
    channel = await Channel.over(socket.socket(fileno=sys.stdin.fileno()))
    calls: dict[int, asyncio.Task[None]] = {}

    async def call(number: int, url: str, headers: tuple[tuple[str, str], ...], body: bytes) -> None:
        try:
            channel.send((number, await transport.post(URL(url, encoded=True), CIMultiDict(headers), body)))
        except Exception as error:  # Only its type is logged, since its text may quote a header.
            log.error("call failed", problem=type(error).__name__)
            channel.send((number, OUR_FAULT))
        del calls[number]

    batches = channel.batches()
    async for (rules,) in batches:
        transport = HttpTransport(rules)
        channel.send(_READY)
        break
    async for batch in batches:
        for number, request in batch:
            if request:
                calls[number] = asyncio.create_task(call(number, *request))
            elif abandoned := calls.pop(number, None):
                abandoned.cancel()
    os._exit(0)  # The node is gone, so no open call may go on.


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A supervisor may signal every process of the service.
    threading.stack_size(_LOOKUP_STACK_BYTES)
    logs.configure("error")
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    uvloop.run(_serve(), loop_factory=CallerLoop)
