"""`job.start`, `job.sync` and `job.stop`, as JSON-RPC calls to an agent of the Supervaizer SDK."""

from collections.abc import Sequence
from typing import Any

import orjson
from yarl import URL

from timekept.adapters.outbound.transport import Transport
from timekept.adapters.supervaizer.replies import interpret
from timekept.adapters.supervaizer.tokens import INVOKE, TOKEN_HEADER, Tokens
from timekept.application.ports.secrets import Vault
from timekept.application.store.timekept import Clock
from timekept.domain.agent.agent import Agent
from timekept.domain.run.answers import Answer, Failure
from timekept.domain.run.run import Run

_REUSE_SECONDS, _REUSE_WHEN_PREPARING_SECONDS = 300, 200


class SupervaizerClient:
    def __init__(
        self,
        transport: Transport,
        tokens: Tokens,
        vault: Vault,
        clock: Clock,
        agent: Agent,
        endpoint: str,
        api_key: str,
    ) -> None:
        self.agent = agent
        self._transport = transport
        self._tokens = tokens
        self._vault = vault
        self._clock = clock
        self._url = URL(endpoint)
        self._api_key = api_key
        self._headers: dict[str, tuple[float, dict[str, str]]] = {}  # By action, with when they were made.

    def prepare(self) -> None:
        self._headers_for("job.start", _REUSE_WHEN_PREPARING_SECONDS)

    async def start(self, run: Run, input: bytes, scenarios: Sequence[str]) -> Answer:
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
        return await self._invoke(run, "job.start", params)

    async def sync(self, run: Run) -> Answer:
        return await self._invoke(run, self.agent.capabilities.sync_action or "job.sync", {})

    async def stop(self, run: Run) -> Answer:
        return await self._invoke(run, "job.stop", {})

    async def _invoke(self, run: Run, action: str, more: dict[str, Any]) -> Answer:
        params = {
            "request_id": run.id,
            "actor": {"user_id": run.user_id},
            "workspace": {"id": run.workspace},
            "mission_id": run.mission_id,
            "agent_slug": run.agent,
            "surface": "job.start",
            "action": action,
            "job_id": run.job_id,
            **more,
        }
        body = orjson.dumps({"jsonrpc": "2.0", "id": run.id, "method": INVOKE, "params": params})
        reply = await self._transport.post(self._url, self._headers_for(action, _REUSE_SECONDS), body)
        answer = reply if isinstance(reply, Failure) else interpret(reply, self._vault)
        if isinstance(answer, Failure) and answer.reason == "token_refused":
            self._headers = {}
        return answer

    def _headers_for(self, action: str, reuse_seconds: int) -> dict[str, str]:
        now = int(self._clock().timestamp())
        issued_at, headers = self._headers.get(action, (0, None))
        if headers is None or not 0 <= now - issued_at < reuse_seconds:
            token = self._tokens.issue(self.agent, self._url, action, now)
            headers = {
                "Content-Type": "application/json",
                "X-API-Key": self._api_key,
                TOKEN_HEADER: f"Bearer {token}",
            }
            self._headers[action] = now, headers
        return headers
