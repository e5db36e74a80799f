"""Makes the calls that check on a job, for follow-ups and overlap checks alike."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import cast

from timekept.application.ports.agents import AgentClient
from timekept.application.store.timekept import Timekept
from timekept.application.workers.call_limit import CallLimit
from timekept.domain.run import following
from timekept.domain.run.answers import NO_ANSWER, Answer, StatusUpdate
from timekept.domain.run.following import JobCheck
from timekept.domain.run.run import Run

CALL_SECONDS = 5
_SHARE_SECONDS = 1


class JobChecker:
    def __init__(self, app: Timekept) -> None:
        self._app = app
        self._timeouts: dict[str, asyncio.Future[JobCheck]] = {}
        self._stopping: set[str] = set()
        self._limits: defaultdict[str, CallLimit] = defaultdict(lambda: CallLimit(CALL_SECONDS))

    @asynccontextmanager
    async def slot(
        self, client: AgentClient, run: Run, give_up_after: float | None = None
    ) -> AsyncIterator[bool]:
        """To be held round `check`. Yields False if the agent's key was revoked during the wait for it."""
        limit = self._limits[client.agent.stream]
        must_wait = limit.is_reached
        await limit.acquire(give_up_after)
        try:
            yield not (must_wait and await self._app.dry_run(client.agent.is_revoked))
        finally:
            if shared := self._timeouts.get(run.stream):  # Its calls go on when nobody waits for them.
                shared.add_done_callback(lambda _: limit.release())
            else:
                limit.release()

    async def check(self, client: AgentClient, run: Run) -> JobCheck:
        now = self._app.clock()
        if run.stop_owed or not following.is_timed_out(run, now):
            return await self._make_calls(client, run, now)
        # An overlap check and a follow-up often reach a deadline together. They share one stop.
        if run.stream not in self._timeouts:
            shared = self._timeouts[run.stream] = asyncio.ensure_future(self._make_calls(client, run, now))
            later = asyncio.get_running_loop().call_later
            shared.add_done_callback(lambda _: later(_SHARE_SECONDS, self._timeouts.pop, run.stream))
        return await asyncio.shield(self._timeouts[run.stream])

    def is_stopping(self, run: Run) -> bool:
        """Whether the agent has just reported the job as still going, and is being told to stop it."""
        return run.stream in self._stopping

    async def _make_calls(self, client: AgentClient, run: Run, now: datetime) -> JobCheck:
        calls, is_stopping = following.calls_to_check(run, client.agent, now), False
        try:
            call = next(calls)
            while True:
                answer = await self._call(client, run, call)
                call = calls.send(answer)
                if call == "stop" and isinstance(answer, StatusUpdate):
                    is_stopping = True
                    self._stopping.add(run.stream)
        except StopIteration as end:
            return cast(JobCheck, end.value)
        finally:
            if is_stopping:
                self._stopping.discard(run.stream)

    async def _call(self, client: AgentClient, run: Run, call: following.Call) -> Answer:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                answer = await (client.sync(run) if call == "sync" else client.stop(run))
        except TimeoutError:
            return NO_ANSWER
        self._limits[client.agent.stream].note_answer()
        return answer
