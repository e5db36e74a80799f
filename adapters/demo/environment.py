"""Sets up what the demo runs on: the service in a temporary folder, a workspace, and the agent."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from timekept.adapters.demo.agent import SLUG, DemoAgent
from timekept.adapters.demo.client import Client
from timekept.adapters.demo.jobs import Jobs
from timekept.adapters.demo.support_bot import SupportBot
from timekept.adapters.server import serving
from timekept.adapters.settings import Settings
from timekept.application.use_cases.access import Service
from timekept.application.use_cases.keys import admin_key_id
from timekept.application.use_cases.sessions import sign_in_link

WORKSPACE = "shop"
AGENT_PAGE = f"/workspaces/{WORKSPACE}/agents/{SLUG}"


@dataclass(frozen=True)
class Environment:
    service: Service
    admin: Client
    manager: Client
    jobs: Jobs

    def link(self) -> str:
        return sign_in_link(self.service, admin_key_id(self.service), AGENT_PAGE)


@asynccontextmanager
async def set_up() -> AsyncIterator[Environment]:
    async with AsyncExitStack() as parts:
        folder = Path(parts.enter_context(TemporaryDirectory(prefix="timekept-demo-")))
        # Built without the environment, whose TIMEKEPT_ variables may name a real database or broker.
        settings = Settings.model_construct(data=folder, port=0, drain_seconds=1)
        service = await parts.enter_async_context(serving(settings))
        # After a stall, the service may close an idle connection just as a POST reuses it.
        connector = aiohttp.TCPConnector(force_close=True)
        http = await parts.enter_async_context(aiohttp.ClientSession(connector=connector))
        admin = Client(http, service.public_url, WORKSPACE, service.admin_key)
        await admin.post("/v1/workspaces", {"id": WORKSPACE})
        manager, agent = await _with_new_key(admin, "manager"), await _with_new_key(admin, "agent")
        jobs = Jobs(agent, SupportBot(), slow_job=2)
        await parts.enter_async_context(DemoAgent(agent, jobs).serving())
        yield Environment(service, admin, manager, jobs)


async def _with_new_key(admin: Client, role: str) -> Client:
    return replace(admin, key=(await admin.post("keys", {"role": role}))["key"])
