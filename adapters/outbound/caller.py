"""A transport that hands its calls to a process of its own, so that HTTP and TLS use a second core."""

import asyncio
import os
import socket
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from itertools import count

import structlog
from yarl import URL

from timekept.adapters.outbound.addresses import AddressRules
from timekept.adapters.outbound.channel import Channel
from timekept.adapters.outbound.heartbeat import MAX_MISSED_BEATS, received_heartbeat
from timekept.adapters.outbound.transport import NEVER_SENT, Reply
from timekept.application.errors import Unavailable
from timekept.application.workers.loop import IDLE
from timekept.domain.run.answers import NO_ANSWER, Failure

STEADY_AFTER_BEATS = 60
_PROGRAM = "timekept.adapters.outbound.caller_process"
_MAX_FAILURES = 3
_MAX_START_FACTOR = 12
_MAX_PAUSE_SECONDS = 5
_EXIT_SECONDS = 2
log = structlog.get_logger()


class ProcessTransport:
    """The process holds no state. If it dies or freezes, its open calls count as unanswered, and it is replaced."""

    def __init__(self, rules: AddressRules, *, start_now: bool = False) -> None:
        self._rules = rules
        self._numbers = count()
        self._open: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._channel: Channel | None = None
        self._settled = asyncio.Event()  # The process is ready, or failed to start.
        self._running: asyncio.Task[None] | None = None
        self._failures = 0  # The processes that have failed since one last ran steadily.
        self._problem = "was stopped"
        if start_now:
            self.warm_up()

    def warm_up(self) -> None:
        if self._running is None:
            self._settled.clear()
            self._running = asyncio.create_task(self._keep_running())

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

    async def check(self) -> float:
        """A health check for the node's loops. It fails while a process is needed and none works."""
        if self._running:
            await self._settled.wait()
            if self._channel is None or self._failures >= _MAX_FAILURES:
                raise Unavailable(f"The caller process, which calls agents and webhooks, {self._problem}.")
        return IDLE

    async def close(self) -> None:
        if running := self._running:
            running.cancel()
            await asyncio.wait([running])

    async def _keep_running(self) -> None:
        try:
            while True:
                try:
                    self._problem = await self._run_process()
                except OSError as error:
                    self._problem = f"cannot start ({error})"
                log.error("the caller process failed", problem=self._problem)
                self._failures += 1
                if self._failures > 1:  # After a single failure, new calls wait for the next process.
                    self._settled.set()
                    await asyncio.sleep(min(self._failures - 1, _MAX_PAUSE_SECONDS))
                    self._settled.clear()
        finally:
            self._running = None
            self._settled.set()

    async def _run_process(self) -> str:
        """Run one process until it fails, and return the cause."""
        with ExitStack() as ours:
            with ExitStack() as theirs:
                our_end, their_end = socket.socketpair()
                ours.enter_context(our_end)
                theirs.enter_context(their_end)
                beats, their_beats = os.pipe()
                ours.callback(os.close, beats)
                theirs.callback(os.close, their_beats)
                os.set_blocking(beats, False)
                process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", _PROGRAM, str(their_beats)),
                    stdin=their_end.fileno(),
                    pass_fds=(their_beats,),
                    start_new_session=True,  # So that Ctrl-C leaves it to finish the calls that the node drains.
                )
            try:
                froze = await self._serve(await Channel.over(our_end.dup()), beats)
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
                # A process that is stuck in the kernel dies only when its system call returns.
                with suppress(TimeoutError):
                    await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
        return "stopped answering" if froze else f"ended with exit code {process.returncode}"

    async def _serve(self, channel: Channel, beats: int) -> bool:
        """Take answers until the process ends or freezes. Returns whether it froze."""
        answers = asyncio.create_task(self._take_answers(channel))
        watch = asyncio.create_task(self._until_silent(beats))
        try:
            done, _ = await asyncio.wait([answers, watch], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            return not answers.done()
        finally:
            answers.cancel()
            watch.cancel()
            self._channel = None
            self._settled.clear()
            channel.close()
            for number in self._open:
                self._answer(number, NO_ANSWER)

    async def _until_silent(self, beats: int) -> None:
        # The process sends no heartbeat until it has loaded its code, so each retry allows it more time.
        left = MAX_MISSED_BEATS * min(2 + self._failures, _MAX_START_FACTOR)
        heard = 0
        while left:
            left -= 1
            if await received_heartbeat(beats):
                left, heard = MAX_MISSED_BEATS, heard + 1
            if heard >= STEADY_AFTER_BEATS:
                self._failures = 0

    async def _take_answers(self, channel: Channel) -> None:
        channel.send(self._rules)
        async for batch in channel.batches():
            self._channel = channel  # Its first batch only says that it is ready.
            self._settled.set()
            for number, result in batch:
                self._answer(number, result)

    def _answer(self, number: int, result: Reply | Failure) -> None:
        if (answer := self._open.get(number)) and not answer.done():
            answer.set_result(result)
