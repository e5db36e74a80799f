"""What a call needs beyond the run: the agent's address, key and token, and the job's input."""

from collections.abc import Iterable
from datetime import datetime

import jwt
from cachetools import LRUCache
from multidict import CIMultiDict
from yarl import URL

from timekept.adapters.agents.registration import agent_id, audience, server_id
from timekept.adapters.store import inputs
from timekept.adapters.store.signing_keys import SigningKey
from timekept.adapters.store.vault import Vault
from timekept.domain.agent import Agent
from timekept.projections.tables import Sql

INVOKE = "supervaizer/action.invoke"
_TOKEN_LIFE_SECONDS = 900
_REUSE_SECONDS, _REUSE_WHEN_PREPARING_SECONDS = 300, 200
_CACHED_TARGETS = 50_000
_CACHED_INPUT_BYTES = 128 * 1024 * 1024


class Target:
    """An agent as of one registration."""

    def __init__(self, agent: Agent, endpoint: str, api_key: str, issuer: str, key: SigningKey) -> None:
        self.agent = agent
        self.url = URL(endpoint)
        self._api_key = api_key
        self._issuer = issuer
        self._key = key
        self._headers: dict[str, tuple[float, CIMultiDict[str]]] = {}

    def headers(self, action: str, now: datetime, reuse_seconds: int = _REUSE_SECONDS) -> CIMultiDict[str]:
        issued_at, headers = self._headers.get(action, (0, None))
        if headers is None or not 0 <= now.timestamp() - issued_at < reuse_seconds:
            issued_at = int(now.timestamp())
            headers = CIMultiDict(
                {
                    "Content-Type": "application/json",
                    "X-API-Key": self._api_key,
                    "X-Supervaize-Workspace-Authorization": f"Bearer {self._token(action, issued_at)}",
                }
            )
            self._headers[action] = issued_at, headers
        return headers

    def prepare(self, action: str, now: datetime) -> None:
        """Have a token that will still be in use a minute from now."""
        self.headers(action, now, _REUSE_WHEN_PREPARING_SECONDS)

    def forget_tokens(self) -> None:
        self._headers = {}

    def _token(self, action: str, issued_at: int) -> str:
        workspace, slug = self.agent.workspace, self.agent.id
        server = server_id(workspace, self.url)
        claims = {
            "iss": self._issuer,
            "aud": audience(server),
            "server_id": server,
            "agent_id": agent_id(workspace, slug),
            "agent_slug": slug,
            "workspace_id": workspace,
            "grant_id": self.agent.owner_key_id,
            "scopes": [INVOKE, action],
            "iat": issued_at,
            "exp": issued_at + _TOKEN_LIFE_SECONDS,
        }
        return jwt.encode(claims, self._key.private, "EdDSA", headers={"kid": self._key.kid})


class Provisions:
    """Fetches targets and inputs in bulk, and keeps them. For the store's writer thread only."""

    def __init__(self, vault: Vault, issuer: str, key: SigningKey) -> None:
        self._vault = vault
        self._issuer = issuer
        self._key = key
        self._targets: LRUCache[str, Target] = LRUCache(_CACHED_TARGETS)
        self._inputs: LRUCache[str, bytes] = LRUCache(_CACHED_INPUT_BYTES, lambda input: len(input) + 300)

    def targets(self, sql: Sql, agents: Iterable[Agent]) -> dict[str, Target]:
        """By the agent's stream. Every registration is an event, so a version stands for a key too."""
        found, stale = {}, {}
        for agent in agents:
            target = self._targets.get(agent.stream)
            if target and target.agent.version == agent.version:
                found[agent.stream] = target
            else:
                stale[agent.stream] = agent
        for stream, api_key in self._vault.get(sql, stale).items():
            agent = stale[stream]
            if agent.contact:
                target = Target(agent, agent.contact.endpoint, api_key, self._issuer, self._key)
                found[stream] = self._targets[stream] = target
        return found

    def inputs(self, sql: Sql, streams: Iterable[str]) -> dict[str, bytes]:
        cached = {stream: self._inputs.get(stream) for stream in streams}
        fetched = inputs.read(
            sql, self._vault, [stream for stream, input in cached.items() if input is None], skip_newer=True
        )
        self._inputs.update(fetched)
        return {stream: input for stream, input in cached.items() if input is not None} | fetched
