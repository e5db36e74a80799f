"""A bus in memory that repeats, delays, reorders and loses deliveries, goes away, and comes back empty."""

import asyncio
from contextlib import suppress

from tests.simulation.timing import lag
from timekept.application.errors import BrokerAway
from timekept.application.ports.bus import Firings, Published, StreamState
from timekept.domain.schedule.events import ScheduleFired

_REDELIVER_SECONDS = 10


class Broker:
    def __init__(self, world):
        self.ids = {}  # What the stream holds, in order.
        self.away_until = 0.0
        self._world = world
        self._chance = world.plan.chance("broker")
        self._generation = 0
        self._ready = []
        self._has_some = asyncio.Event()

    @property
    def state(self):
        return StreamState(f"stream {self._generation}", len(self.ids))

    def come_back_empty(self):
        self.ids, self._ready = {}, []
        self._generation += 1

    def take(self, messages):
        for message in messages:
            if message.id not in self.ids:
                self.ids[message.id] = None
                if message.subject.endswith(ScheduleFired.TOPIC):
                    self._send(message.body)

    async def fetch(self, limit):
        if not self._ready:
            self._has_some.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self._has_some.wait()
        bodies, self._ready = self._ready[:limit], self._ready[limit:]
        if not bodies:
            return Firings([], _nothing)
        again = self._world.loop.call_later(_REDELIVER_SECONDS, self._deliver, *bodies)

        async def acknowledge():
            again.cancel()

        return Firings(bodies, acknowledge)

    def _send(self, body):
        """These are a broker's ordinary ways, so even a run without faults has them."""
        draw, count = self._chance.random(), self._world.faults.struck
        if draw < 0.02:
            count["message lost"] += 1
            return
        if draw < 0.08:
            count["message late" if draw < 0.05 else "message repeated"] += 1
            self._world.loop.call_later(self._chance.choice([0.01, 1, 5, 12]), self._deliver, body)
        if draw >= 0.05:
            self._deliver(body)

    def _deliver(self, *bodies):
        self._ready += bodies
        self._has_some.set()


async def _nothing():
    pass


class BrokerClient:
    def __init__(self, process):
        self._process, self._world, self._broker = process, process.world, process.world.broker

    async def stream(self):
        await self._travel()
        state = self._broker.state
        await self._travel()
        return state

    async def publish(self, messages):
        await self._travel()
        if self._world.faults.strikes(self._process, "before publishing"):
            self._broker.take(messages[: len(messages) // 2])
            if len(messages) < 2:
                raise BrokerAway("NATS: no answer in time")
            return Published(len(messages) // 2, self._broker.state.last_sequence)
        self._broker.take(messages)
        published = Published(len(messages), self._broker.state.last_sequence)
        if self._world.faults.strikes(self._process, "after publishing"):
            raise BrokerAway("NATS: no answer in time")
        await self._travel()
        return published

    async def forget_ids(self):
        """This stream remembers only the ids that it holds."""

    async def firings(self, limit):
        await self._travel()
        delivery = await self._broker.fetch(limit)
        await self._travel()
        return delivery

    async def close(self):
        pass

    async def _travel(self):
        await asyncio.sleep(lag(self._process.chance))
        await self._process.awake()
        if not self._process.is_alive or self._world.loop.time() < self._broker.away_until:
            raise BrokerAway("NATS: no servers available")
