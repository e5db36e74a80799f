"""Nodes that run the real service on one store, and are started again whenever they end."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress
from contextvars import Context
from datetime import timedelta

from tests.simulation.broker import BrokerClient
from tests.simulation.database import FallibleDatabase
from tests.simulation.network import Line
from tests.simulation.timing import PROCESS, lag
from tests.support.world import ADMIN_KEY, SECRET_KEY
from timekept.adapters.bootstrap import wire
from timekept.adapters.settings import Settings
from timekept.adapters.store.opening import storage_on
from timekept.application.errors import Unavailable


class Node:
    """A machine. Its clock's error outlives its processes."""

    def __init__(self, world, number):
        self.number = number
        self.clock_error = timedelta()
        self.process = None
        self._world = world

    def clock(self):
        return self._world.clock() + self.clock_error


class Process:
    """One life of a node. Once it is dead, nothing that it still tries reaches the store, an agent or the bus."""

    def __init__(self, world, node, life):
        self.world, self.node = world, node
        self.chance = world.plan.chance(f"process {node.number} {life}")
        self.is_alive, self.is_serving = True, False
        self.frozen_until = 0.0
        self.service = None
        self.databases = []
        self._ended = asyncio.Event()
        self._requests = []
        self._context = Context()
        self._context.run(PROCESS.set, self)

    def spawn(self, coroutine):
        return self.world.loop.create_task(coroutine, context=self._context.copy())

    async def serve(self, operation):
        """Carry out a caller's request. A death on the way is a connection that broke."""
        request = self.spawn(operation(self.service))
        self._requests.append(request)
        await asyncio.wait([request])
        self._requests.remove(request)
        if request.cancelled():
            raise Unavailable("The node died.")
        return request.result()

    async def awake(self):
        if (left := self.frozen_until - self.world.loop.time()) > 0:
            await asyncio.sleep(left)

    def kill(self):
        self.is_alive = self.is_serving = False
        self.world.faults.disturb()
        for request in self._requests:
            request.cancel()
        self._ended.set()

    async def terminate(self):
        self.is_serving = False
        await self.service.node.drain(20)
        self.kill()

    async def live(self, settings, events, views):
        bus = BrokerClient(self) if self.world.plan.has_bus else None
        try:
            with suppress(Unavailable):
                storage = storage_on(events, views, SECRET_KEY, None, self.node.clock())
                self.service = wire(
                    settings, storage, ADMIN_KEY, self.node.clock, Line(self), bus, checks_clock=True
                )
                await self.service.node.start()
                self.is_serving = self.is_alive
                await self._ended.wait()
        finally:
            self.kill()
            if self.service:
                await self.service.node.close()

    def connect(self, path):
        self.databases.append(FallibleDatabase(path, self))
        return self.databases[-1]


class Cluster:
    def __init__(self, world):
        self.nodes = [Node(world, number) for number in range(world.plan.nodes)]
        self._may_start = asyncio.Event()
        self._may_start.set()
        self._world = world
        self._chance = world.plan.chance("cluster")
        self._settings = Settings(
            admin_key=ADMIN_KEY,
            secret_key=SECRET_KEY,
            nats_max_age_days=100_000,
            starts_per_agent=100 if world.plan.crowd else self._chance.choice([1, 3, 100]),
        )
        storage_on(world.store, world.store, SECRET_KEY, None, world.clock())

    @property
    def serving(self):
        return [
            node.process
            for node in self.nodes
            if node.process and node.process.is_serving and node.process.service.node.is_started
        ]

    def start(self):
        for node in self.nodes:
            self._world.spawn(self._supervise(node))

    @asynccontextmanager
    async def stopped(self):
        self._may_start.clear()
        for node in self.nodes:
            node.process.kill()
        await asyncio.sleep(5)
        yield
        self._may_start.set()

    def announce(self, origin):
        """As PostgreSQL's NOTIFY does, which a node may miss."""
        for process in self.serving:
            if process is not origin and self._chance.random() < 0.9 and process.databases[0].on_growth:
                self._world.loop.call_later(lag(self._chance), process.databases[0].on_growth)

    async def _supervise(self, node):
        path, alone = self._world.store.path, len(self.nodes) == 1
        for life in range(10_000):
            await self._may_start.wait()
            process = node.process = Process(self._world, node, life)
            events = process.connect(path)
            # A lone node is laid out as on SQLite, and several as on PostgreSQL.
            views = process.connect(path.with_name("views.db")) if alone else events
            with closing(events), closing(views):
                await process.spawn(process.live(self._settings, events, views))
            await asyncio.sleep(self._chance.choice([0.1, 0.5, 2, 8]) if self._world.faults.are_on else 0.1)
