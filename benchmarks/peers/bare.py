"""The limit: aiohttp on uvloop, sending every request with no storage and no scheduler."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

import uvloop

from benchmarks import instants
from benchmarks.peers import calls, program


async def send(agent_url: str, numbers: Iterator[int]) -> None:
    for number in numbers:
        await calls.start_job(agent_url, number)


async def burst(agent_url: str, size: int, due_at: datetime) -> None:
    instants.sleep_until(due_at.timestamp())  # The loop's own timers can be a millisecond early.
    numbers = iter(range(size))
    await asyncio.gather(*(send(agent_url, numbers) for _ in range(calls.CONNECTIONS)))
    await program.stay_ready()


if __name__ == "__main__":
    args = program.begin()
    if args.step == "load":
        program.load(lambda numbers, due_at: None, args, start_seconds=1)
    else:
        program.announce_ready()
        uvloop.run(burst(args.agent, args.size, args.due_at))
