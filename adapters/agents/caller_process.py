"""The process behind `Caller`. Its standard input is a socket to the node, and it ends when that closes."""

import asyncio
import gc
import os
import signal
import socket
import sys

import structlog
import uvloop
from multidict import CIMultiDict
from yarl import URL

from timekept.adapters import logs
from timekept.adapters.agents.channel import Channel
from timekept.adapters.agents.transport import OUR_FAULT, HttpTransport

_READY = (-1, None)
log = structlog.get_logger()


async def _serve() -> None:
    channel = await Channel.over(socket.socket(fileno=sys.stdin.fileno()))
    calls: dict[int, asyncio.Task[None]] = {}

    async def call(number: int, url: str, headers: tuple[tuple[str, str], ...], body: bytes) -> None:
        try:
            channel.send((number, await transport.post(URL(url, encoded=True), CIMultiDict(headers), body)))
        except Exception as error:  # Only its kind, since its text may quote a header.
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
    # libuv looks up names on half of its threads, two by default, so two dead names would hold up all others.
    os.environ.setdefault("UV_THREADPOOL_SIZE", "256")
    logs.configure("error")
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
    uvloop.run(_serve())
