"""`job.start`, `job.sync` and `job.stop`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import orjson

from timekept.adapters.agents.replies import interpret
from timekept.adapters.agents.targets import INVOKE, Target
from timekept.adapters.agents.transport import LOST, Transport
from timekept.adapters.agents.turns import Turns
from timekept.adapters.store.store import Store
from timekept.adapters.store.vault import Vault
from timekept.domain.commands import revocation
from timekept.domain.news import Answer, Examination, Failure, News
from timekept.domain.run import Run

QUESTION_SECONDS = 5
_SHARE_SECONDS = 1


class AgentClient:
    def __init__(self, transport: Transport, vault: Vault, store: Store) -> None:
        self._transport = transport
        self._vault = vault
        self._store = store
        self._clock = store.clock
        self._timeouts: dict[str, asyncio.Future[Examination]] = {}
        self._stopping: set[str] = set()
        self._turns: defaultdict[tuple[str, str], Turns] = defaultdict(lambda: Turns(QUESTION_SECONDS))

    async def start(self, target: Target, run: Run, input: bytes, scenarios: Sequence[str]) -> Answer:
        """Waits for the handler for as long as the run may last."""
        params: dict[str, Any] = {"idempotency_key": run.id, "input": orjson.Fragment(input)}
        if run.suite:
            metadata = {
                "suite": run.suite.name,
                "suite_version": run.suite.version,
                "scenarios": scenarios,
                "policy_version": run.policy_version,
                "model_key": run.model_key,
            }
            params["mission"] = {"id": run.mission_id, "metadata": metadata}
        seconds = max((run.deadline_at - self._clock()).total_seconds(), 1)
        return await self._invoke(target, run, "job.start", seconds, params)

    @asynccontextmanager
    async def turn(self, target: Target, run: Run, give_up_after: float | None = None) -> AsyncIterator[bool]:
        """To be held round `examine`. Yields False if the agent's key was revoked during the wait."""
        turns = self._turns[run.workspace, run.agent]
        must_wait = turns.are_all_taken
        await turns.take(give_up_after)
        try:
            yield not (
                must_wait and await self._store.imagine(partial(revocation.affects, agent=target.agent))
            )
        finally:
            if shared := self._timeouts.get(run.stream):  # Its calls go on when nobody waits for them.
                shared.add_done_callback(lambda _: turns.give_back())
            else:
                turns.give_back()

    async def examine(self, target: Target, run: Run) -> Examination:
        """Ask about a job, and stop it if that is owed or its time is up."""
        if run.stop_owed:
            stopped = await self._invoke(target, run, "job.stop", QUESTION_SECONDS)
            synced = await self._sync(target, run) if run.report_owed else None
            return Examination(synced, stopped, stop_number=run.stops_requested)
        if not run.is_open or self._clock() < run.deadline_at:
            return Examination(await self._sync(target, run), before_the_end=run.is_open)
        # The clock and the follower often reach a deadline together. They share one stop.
        if run.stream not in self._timeouts:
            shared = self._timeouts[run.stream] = asyncio.ensure_future(self._time_out(target, run))
            later = asyncio.get_running_loop().call_later
            shared.add_done_callback(lambda _: later(_SHARE_SECONDS, self._timeouts.pop, run.stream))
        return await asyncio.shield(self._timeouts[run.stream])

    def is_stopping(self, run: Run) -> bool:
        """Whether the agent has just reported the job as still going, and is being told to stop it."""
        return run.stream in self._stopping

    async def _time_out(self, target: Target, run: Run) -> Examination:
        synced = await self._sync(target, run)
        found = Examination(synced, past_deadline=True, before_the_end=True)
        ended = isinstance(synced, News) and synced.ending(stopped_is_final=run.seen_running)
        if ended or run.overdue or not target.agent.capabilities.can_stop:
            return found
        if isinstance(synced, News):
            self._stopping.add(run.stream)
        try:
            stopped = await self._invoke(target, run, "job.stop", QUESTION_SECONDS)
            ask_again = isinstance(stopped, News) and (run.suite or not stopped.ending(stopped_is_final=True))
            return found._replace(
                stopped=stopped, synced_again=await self._sync(target, run) if ask_again else None
            )
        finally:
            self._stopping.discard(run.stream)

    async def _sync(self, target: Target, run: Run) -> Answer | None:
        action = target.agent.capabilities.sync_action
        return await self._invoke(target, run, action, QUESTION_SECONDS) if action else None

    async def _invoke(
        self, target: Target, run: Run, action: str, seconds: float, more: dict[str, Any] | None = None
    ) -> Answer:
        params = {
            "request_id": run.id,
            "actor": {"user_id": run.user_id},
            "workspace": {"id": run.workspace},
            "mission_id": run.mission_id,
            "agent_slug": run.agent,
            "surface": "job.start",
            "action": action,
            "job_id": run.job_id,
            **(more or {}),
        }
        body = orjson.dumps({"jsonrpc": "2.0", "id": run.id, "method": INVOKE, "params": params})
        try:
            async with asyncio.timeout(seconds):
                reply = await self._transport.post(target.url, target.headers(action, self._clock()), body)
        except TimeoutError:
            return LOST
        if action != "job.start":
            self._turns[run.workspace, run.agent].note_answer()
        answer = reply if isinstance(reply, Failure) else interpret(reply, self._vault)
        if isinstance(answer, Failure) and answer.reason == "token_refused":
            target.forget_tokens()
        return answer
