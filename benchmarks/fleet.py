"""Fills a Timekept service with workspaces, agents and schedules, through its HTTP API alone."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import aiohttp
import jwt

from benchmarks import environment, instants, wire
from benchmarks.errors import BenchmarkError
from benchmarks.servers import Timekept

CLIENTS = 32
GRANTED_RUNS = 1000


@dataclass(frozen=True)
class Identity:
    """What the handshake told an agent to expect in its tokens."""

    audience: str
    agent_id: str


class Fleet:
    """Schedules are numbered, and `wire.workspace_of` says where each one lives."""

    def __init__(self, service: Timekept, agent_url: str) -> None:
        self.service = service
        self.identities: dict[str, Identity] = {}
        self._registration = json.loads((environment.HOME / "registration.json").read_text())
        self._registration["details"] |= {"url": agent_url, "api_key": wire.AGENT_API_KEY}

    def add_workspaces(self, numbers: range) -> float:
        """Make the workspaces for these schedules, and return how many that was a second."""
        return self._for_each_workspace(numbers, self._add_workspace) / wire.SCHEDULES_PER_WORKSPACE

    def add_schedules(self, numbers: range, due_at: datetime) -> float:
        """Make these schedules, daily at this minute, and return how many that was a second."""
        calendar = {"kind": "cron", "expression": f"{due_at.minute} {due_at.hour} * * *"}

        async def add(session: aiohttp.ClientSession, own: range) -> None:
            instants.require_ahead(due_at)
            for number in own:
                body = {"agent": wire.AGENT_SLUG, "calendar": calendar, "input": wire.job_input(number)}
                await _post(session, f"/v1/workspaces/{wire.workspace_of(number)}/schedules", body)

        return self._for_each_workspace(numbers, add)

    def token_faults(self, samples: list[tuple[float, str, str]]) -> list[str]:
        """Why an SDK agent would have refused any of these tokens when it arrived."""
        keys = jwt.PyJWKSet.from_dict(self.service.get_json("/.well-known/jwks.json"))
        faults = []
        for arrived_at, workspace, header in samples:
            try:
                self._check_token(header.removeprefix("Bearer "), keys, workspace, arrived_at)
            except (jwt.PyJWTError, KeyError) as error:
                faults.append(f"{workspace}: {error!r}")
        return faults

    def _check_token(self, token: str, keys: jwt.PyJWKSet, workspace: str, arrived_at: float) -> None:
        identity = self.identities[workspace]
        claims = jwt.decode(
            token,
            keys[jwt.get_unverified_header(token)["kid"]],
            algorithms=["EdDSA"],
            audience=identity.audience,
            issuer=self.service.url,
            leeway=time.time() - arrived_at,
            options={"require": ["exp", "grant_id"]},
        )
        expected = {"workspace_id": workspace, "agent_id": identity.agent_id, "agent_slug": wire.AGENT_SLUG}
        if wrong := [name for name, value in expected.items() if claims[name] != value]:
            raise jwt.InvalidTokenError(f"wrong {', '.join(wrong)}")
        if not {"supervaizer/action.invoke", "job.start"} <= set(claims["scopes"]):
            raise jwt.InvalidTokenError("a scope is missing")

    async def _add_workspace(self, session: aiohttp.ClientSession, own: range) -> None:
        workspace = wire.workspace_of(own[0])
        await _post(session, "/v1/workspaces", {"id": workspace, "metered": True})
        await _post(session, f"/v1/workspaces/{workspace}/grants", {"runs": GRANTED_RUNS, "source": "grant"})
        key = await _post(session, f"/v1/workspaces/{workspace}/keys", {"role": "agent"})
        reply = await _post(
            session,
            f"/w/{workspace}/api/v1/ctrl-events/",
            self._registration | {"workspace": workspace},
            headers={"Authorization": f"Api-Key {key['key']}", "workspace": workspace},
        )
        granted = reply["supervaizer_handshake"]["workspace_authorization"]
        self.identities[workspace] = Identity(granted["audience"], granted["agents"][0]["id"])

    def _for_each_workspace(
        self, numbers: range, step: Callable[[aiohttp.ClientSession, range], Awaitable[None]]
    ) -> float:
        """Give `step` each workspace's share of `numbers`, and return the numbers done a second."""
        share = wire.SCHEDULES_PER_WORKSPACE
        shares = (numbers[first : first + share] for first in range(0, len(numbers), share))

        async def client(session: aiohttp.ClientSession) -> None:
            for own in shares:
                await step(session, own)

        async def run_clients() -> None:
            headers = {"Authorization": f"Bearer {self.service.admin_key}"}
            session = aiohttp.ClientSession(self.service.url, headers=headers)
            async with session, asyncio.TaskGroup() as clients:
                for _ in range(CLIENTS):
                    clients.create_task(client(session))

        began = time.monotonic()
        try:
            asyncio.run(run_clients())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return len(numbers) / (time.monotonic() - began)


async def _post(
    session: aiohttp.ClientSession, path: str, body: Any, headers: dict[str, str] | None = None
) -> Any:
    try:
        async with session.post(path, json=body, headers=headers) as response:
            if not response.ok:
                raise BenchmarkError(f"POST {path} answered {response.status}: {await response.text()}")
            return await response.json()
    except (aiohttp.ClientError, TimeoutError) as error:
        raise BenchmarkError(f"POST {path} failed: {error!r}") from error
