"""The demo's calls to the service, over HTTP like anybody else's."""

import json
from collections.abc import AsyncGenerator
from dataclasses import dataclass
from typing import Any

import aiohttp

Json = dict[str, Any]


class DemoFailed(Exception):
    """The demo could not go on. The message says why."""


@dataclass(frozen=True)
class Client:
    """Calls with one key. A path without a leading slash is inside the workspace."""

    http: aiohttp.ClientSession
    url: str
    workspace: str
    key: str

    async def call(self, method: str, path: str, body: Json | None = None) -> Json:
        async with await self.open(method, path, body) as response:
            reply: Json = await response.json()
            return reply

    async def get(self, path: str) -> Json:
        return await self.call("GET", path)

    async def post(self, path: str, body: Json | None = None) -> Json:
        return await self.call("POST", path, body)

    async def oldest_first(self, path: str) -> list[Json]:
        return list(reversed((await self.get(f"{path}?limit=1000"))["items"]))

    async def events(self) -> AsyncGenerator[Json, None]:
        """The workspace's events from its first, and then as they happen."""
        async with await self.open("GET", "events", accept="text/event-stream") as response:
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield json.loads(line.removeprefix(b"data:"))

    async def open(
        self, method: str, path: str, body: Json | None = None, accept: str = "*/*"
    ) -> aiohttp.ClientResponse:
        path = path if path.startswith("/") else f"/v1/workspaces/{self.workspace}/{path}"
        headers = {"Authorization": f"Bearer {self.key}", "Accept": accept}
        response = await self.http.request(method, self.url + path, json=body, headers=headers)
        if not response.ok:
            raise DemoFailed(f"{method} {path} was answered {response.status}: {await response.text()}")
        return response
