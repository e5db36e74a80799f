"""The demo agent's jobs. Each grades the bot on a suite, and reports its verdicts in slices."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from timekept.adapters.demo.client import Client, Json
from timekept.adapters.demo.support_bot import SupportBot

_SLICE, _SLICE_SECONDS = 4, 0.35


@dataclass
class Job:
    id: str
    task: asyncio.Task[None]

    @property
    def status(self) -> str:
        if not self.task.done():
            return "in_progress"
        if self.task.cancelled():
            return "cancelled"
        return "failed" if self.task.exception() else "completed"


@dataclass
class Jobs:
    """The job with the number `slow_job`, counted from 1, waits after its first slice until `unblocked` is set."""

    client: Client
    bot: SupportBot
    slow_job: int | None = None
    unblocked: asyncio.Event = field(default_factory=asyncio.Event)
    _by_key: dict[str, Job] = field(default_factory=dict)

    @property
    def ids(self) -> list[str]:
        return [job.id for job in self._by_key.values()]

    def start(self, key: str, id: str, scenarios: Sequence[str]) -> Job:
        """A key that was seen before gives the job that it started then."""
        if key not in self._by_key:
            is_slow = len(self._by_key) + 1 == self.slow_job
            self._by_key[key] = Job(id, asyncio.create_task(self._work(id, scenarios, is_slow)))
        return self._by_key[key]

    def find(self, id: str) -> Job | None:
        return next((job for job in reversed(self._by_key.values()) if job.id == id), None)

    async def stop(self, job: Job) -> None:
        job.task.cancel()
        await asyncio.gather(job.task, return_exceptions=True)

    async def close(self) -> None:
        await asyncio.gather(*map(self.stop, self._by_key.values()))

    async def _work(self, id: str, scenarios: Sequence[str], is_slow: bool) -> None:
        for first in range(0, len(scenarios), _SLICE):
            await asyncio.sleep(_SLICE_SECONDS)  # Stands for the time that a model takes.
            verdicts = [self._verdict(scenario) for scenario in scenarios[first : first + _SLICE]]
            await self.client.post(f"runs/{id}/results", {"verdicts": verdicts})
            if is_slow:
                await self.unblocked.wait()
        await self.client.post(f"runs/{id}/results", {"status": "completed"})

    def _verdict(self, scenario: str) -> Json:
        verdict, detail = self.bot.grade(scenario)
        return {"scenario": scenario, "verdict": verdict, "detail": detail}
