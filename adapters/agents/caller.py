"""A transport that hands its calls to a process of its own, so that HTTP and TLS use a second core."""

import asyncio
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from itertools import count

import structlog
from yarl import URL

from timekept.adapters.agents.addresses import AddressRules
from timekept.adapters.agents.channel import Channel
from timekept.adapters.agents.transport import LOST, NEVER_SENT, Reply
from timekept.domain.news import Failure

_PROGRAM = "timekept.adapters.agents.caller_process"
log = structlog.get_logger()


class Caller:
    """The process holds no state. If it dies, its open calls count as unanswered, and the next starts another."""

    def __init__(self, rules: AddressRules) -> None:
        self._rules = rules
        self._numbers = count()
        self._open: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._channel: Channel | None = None
        self._settled = asyncio.Event()  # The process is ready, or failed to start.
        self._running: asyncio.Task[None] | None = None

    def warm_up(self) -> None:
        if self._running is None:
            self._settled.clear()
            self._running = asyncio.create_task(self._run_process())

    async def post(self, url: URL, headers: Mapping[str, str], body: bytes) -> Reply | Failure:
        if self._channel is None:
            self.warm_up()
            await self._settled.wait()
        if (channel := self._channel) is None:
            return NEVER_SENT
        number = next(self._numbers)
        self._open[number] = asyncio.get_running_loop().create_future()
        answer = self._open[number]
        channel.send((number, (str(url), tuple(headers.items()), body)))
        try:
            return await answer
        finally:
            del self._open[number]
            if answer.cancelled():
                channel.send((number, None))

    async def close(self) -> None:
        if running := self._running:
            running.cancel()
            await asyncio.wait([running])

    async def _run_process(self) -> None:
        try:
            ours, theirs = socket.socketpair()
            with ours:
                with theirs:
                    # In a session of its own, Ctrl-C leaves it to finish the calls that the node drains.
                    process = await asyncio.create_subprocess_exec(
                        sys.executable, "-P", "-m", _PROGRAM, stdin=theirs.fileno(), start_new_session=True
                    )
                try:
                    await self._take_answers(await Channel.over(ours.dup()))
                finally:
                    with suppress(ProcessLookupError):
                        process.kill()
                    await process.wait()
            log.error("the caller process ended", exit_code=process.returncode)
        except OSError as error:
            log.error("the caller process cannot start", problem=str(error))
        finally:
            self._running = None
            self._settled.set()

    async def _take_answers(self, channel: Channel) -> None:
        try:
            channel.send(self._rules)
            async for batch in channel.batches():
                self._channel = channel  # Its first batch only says that it is ready.
                self._settled.set()
                for number, result in batch:
                    self._answer(number, result)
        finally:
            self._channel = None
            channel.close()
            for number in self._open:
                self._answer(number, LOST)

    def _answer(self, number: int, result: Reply | Failure) -> None:
        if (answer := self._open.get(number)) and not answer.done():
            answer.set_result(result)
