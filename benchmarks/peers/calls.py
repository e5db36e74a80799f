"""Sending `job.start` from asyncio."""

import asyncio
from functools import cache

import aiohttp

from benchmarks import wire

CONNECTIONS = 100

# Waiting here is cheaper than building thousands of requests that then wait for a connection.
_free_connections = asyncio.Semaphore(CONNECTIONS)


@cache
def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=CONNECTIONS), headers=wire.PEER_HEADERS)


async def start_job(agent_url: str, number: int) -> None:
    async with _free_connections, _session().post(agent_url, json=wire.job_start(number)) as response:
        response.raise_for_status()
        await response.json()
