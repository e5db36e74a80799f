"""The way from a node to the agents, on which requests and replies are late or lost."""

import asyncio

import orjson

from tests.simulation.timing import lag
from tests.support.fake_agent import RESET, UNREACHABLE
from timekept.adapters.outbound.transport import Reply

# What the caller gets instead, and after how many seconds.
_NEVER_ARRIVES = {
    "agent busy": (Reply(503, b""), 0),
    "agent fails": (Reply(500, b""), 0),
    "agent refuses": (Reply(404, b""), 0),
    "connecting times out": (UNREACHABLE, 10),
    "request lost": (RESET, 0),
}
_ARRIVES = {
    "reply lost": (RESET, 0),
    "reply never comes": (RESET, 60),
    "reply garbled": (Reply(200, b"<html>"), 0),
}
_MISHAPS = (*_NEVER_ARRIVES, *_ARRIVES, *["connecting times out", "request late", "reply late"] * 2)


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
        if mishap in _NEVER_ARRIVES:
            return await _later(*_NEVER_ARRIVES[mishap])
        # A request that has left arrives, even if its sender dies or stops waiting.
        replied = world.loop.create_future()

        def arrive():
            reply = agent.handle(params)
            if not replied.cancelled():
                replied.set_result(reply)

        world.loop.call_later(chance.uniform(0.5, 8) if mishap == "request late" else lag(chance), arrive)
        reply = await replied
        if mishap == "reply late":
            return await _later(reply, chance.uniform(0.5, 20))
        return await _later(*_ARRIVES[mishap]) if mishap in _ARRIVES else reply


async def _later(answer, seconds):
    await asyncio.sleep(seconds)
    return answer
