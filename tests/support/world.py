"""The whole service on a real database, in virtual time, driven through its HTTP API."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta

import httpx

from tests.support import wire
from tests.support.fake_agent import FakeAgent, FakeNetwork
from tests.support.virtual_time import VirtualClock, VirtualLoop, at
from timekept.adapters.bootstrap import running
from timekept.adapters.settings import Settings
from timekept.adapters.web_app import create_app

ADMIN_KEY = "admin-key-for-tests-0123456789abcdef"
SECRET_KEY = "secret-key-for-tests-0123456789abcdef"
START = at("2027-03-01T00:30:00Z")  # A Monday.
DAILY = {"kind": "daily", "hour": 6}
HOURLY = {"kind": "cron", "expression": "0 * * * *"}


def every(seconds):
    return {"kind": "interval", "seconds": seconds}


class Client:
    """Calls with one key. A path without a leading slash is inside the workspace."""

    def __init__(self, world, key, workspace, id=None):
        self.world, self.key, self.workspace, self.id = world, key, workspace, id

    async def send(self, method, path, json=None, headers=None, **options):
        if not path.startswith("/"):
            path = f"/v1/workspaces/{self.workspace}/{path}".rstrip("/")
        headers = {"Authorization": f"Bearer {self.key}", **(headers or {})}
        return await self.world.http.request(method, path, json=json, headers=headers, **options)

    def request(self, method, path, json=None, **options):
        """The response, whatever it is."""
        return self.world.run(self.send(method, path, json, **options))

    def ok(self, method, path, json=None, **options):
        response = self.request(method, path, json, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def get(self, path, **params):
        return self.ok("GET", path, params=params)

    def items(self, path, **params):
        return self.get(path, **params)["items"]

    def post(self, path, json=None, **options):
        return self.ok("POST", path, json, **options)

    def refused(self, path, json=None, *, status=409, method="POST", **options):
        """The problem."""
        response = self.request(method, path, json, **options)
        assert response.status_code == status, response.text
        return response.json()


class Team:
    """A workspace with a key for each role, and one registered agent called `reporter`."""

    def __init__(self, world, id, **settings):
        self.world, self.id = world, id
        self.admin = Client(world, ADMIN_KEY, id)
        self.admin.post("/v1/workspaces", {"id": id, "metered": False, **settings})
        self.manager, self.viewer, self.agent_key = (
            self.key(role) for role in ("manager", "viewer", "agent")
        )
        self.agent = self.add_agent("reporter")

    def key(self, role, **more):
        issued = self.admin.post("keys", {"role": role, **more})
        return Client(self.world, issued["key"], self.id, issued["id"])

    @property
    def sdk_events(self):
        return f"/w/{self.id}/api/v1/ctrl-events/"

    def add_agent(self, slug, **registration):
        agent = self.world.network.add(lambda url: FakeAgent(url, self.world.clock))
        self.agent_key.post(self.sdk_events, wire.registration(agent.url, slug, **registration))
        return agent

    def register(self, **registration):
        """Register `reporter` again."""
        return self.agent_key.post(self.sdk_events, wire.registration(self.agent.url, **registration))

    def schedule(self, calendar=DAILY, **body):
        """Create one, and return its id."""
        return self.manager.post("schedules", {"agent": "reporter", "calendar": calendar, **body})["id"]

    def show(self, schedule):
        return self.manager.get(f"schedules/{schedule}")

    def occurrences(self, schedule):
        """Oldest first."""
        return self.manager.items(f"schedules/{schedule}/occurrences", limit=1000)[::-1]

    def runs(self, **filters):
        """Oldest first."""
        return self.manager.items("runs", limit=1000, **filters)[::-1]

    def events(self, type=None):
        found = self.manager.items("events", limit=1000)
        return [event for event in found if type in (None, event["type"].removeprefix("timekept."))]


class World:
    def __init__(self, **settings):
        self.loop = VirtualLoop()
        self.clock = VirtualClock(self.loop, START)
        self.network = FakeNetwork()
        self.settings = Settings(admin_key=ADMIN_KEY, secret_key=SECRET_KEY, **settings)
        self.admin = Client(self, ADMIN_KEY, "default")
        self._node = None
        self.start()

    def run(self, coroutine):
        return self.loop.run_until_complete(coroutine)

    def team(self, id="acme", **settings):
        return Team(self, id, **settings)

    def start(self, **settings):
        self.settings = Settings(**{**dict(self.settings), **settings})
        node = AsyncExitStack()
        self.service = self.run(
            node.enter_async_context(running(self.settings, clock=self.clock, transport=self.network))
        )
        self._node = node
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(self.service)), base_url="http://timekept.test"
        )

    def crash(self):
        """Stop without draining."""
        if self._node:
            self.run(self._node.aclose())
            self._node = None

    def wait(self, seconds=0.5):
        """Let time pass, with the loops running."""
        self.run(asyncio.sleep(seconds))

    def go_to(self, moment):
        """Set the clock to just before a moment, and run until half a second after it."""
        self.clock.set((at(moment) if isinstance(moment, str) else moment) - timedelta(seconds=1.5))
        self.wait(2)

    def sql(self, statement, *params):
        """Straight to the log's database, behind the service's back."""
        with self.service.app.database.writing() as sql:
            return sql.all(statement, params)

    def close(self):
        self.crash()
        pending = asyncio.all_tasks(self.loop)
        for task in pending:
            task.cancel()
        if pending:
            self.run(asyncio.wait(pending))
        self.loop.close()
