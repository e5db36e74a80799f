"""The way from a node to the agents, on which requests and replies are late or lost."""

import asyncio

import orjson

from tests.simulation.timing import lag
from tests.support.fake_agent import RESET, UNREACHABLE
from timekept.adapters.agents.transport import Reply

_MISHAPS = (
    "agent busy",
    "connecting times out",
    "request lost",
    "request late",
    "reply lost",
    "reply late",
    "reply never comes",
)


class Line:
    def __init__(self, process):
        self._process, self._world = process, process.world

    async def post(self, url, headers, body):
        process, world = self._process, self._world
        if process.is_alive:
            world.faults.strikes(process, "before a call")
        if not process.is_alive:
            return UNREACHABLE
        params, agent = orjson.loads(body)["params"], world.agents[url.port]
        call = world.calls.sent(process, params)
        try:
            answer = await self._exchange(agent, params)
            await process.awake()
        except asyncio.CancelledError:
            call.has_failed = True
            raise
        call.has_failed = not isinstance(answer, Reply) or answer.status != 200
        if process.is_alive:
            world.faults.strikes(process, "after a call")
        return answer

    async def close(self):
        pass

    async def _exchange(self, agent, params):
        chance, world = self._process.chance, self._world
        if world.loop.time() < agent.offline_until:
            return UNREACHABLE
        mishap = chance.choice(_MISHAPS) if world.faults.are_on and chance.random() < agent.mishaps else None
        if mishap:
            world.faults.struck[mishap] += 1
        if mishap == "agent busy":
            return Reply(503, b"")
        if mishap == "connecting times out":
            await asyncio.sleep(10)
            return UNREACHABLE
        if mishap == "request lost":
            return RESET
        # A request that has left arrives, even if its sender dies or stops waiting.
        replied = world.loop.create_future()

        def arrive():
            reply = agent.handle(params)
            if not replied.cancelled():
                replied.set_result(reply)

        world.loop.call_later(chance.uniform(0.5, 8) if mishap == "request late" else lag(chance), arrive)
        reply = await replied
        if mishap == "reply late":
            await asyncio.sleep(chance.uniform(0.5, 20))
        elif mishap == "reply never comes":
            await asyncio.sleep(60)
        return RESET if mishap in ("reply lost", "reply never comes") else reply
