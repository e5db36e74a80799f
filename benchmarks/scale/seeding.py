"""Fills a store with years of use, through the product's own commands but without HTTP or waiting."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from benchmarks import wire
from timekept.adapters.bootstrap import running
from timekept.adapters.settings import Settings
from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Service
from timekept.domain.agent import registering
from timekept.domain.agent.agent import Agent
from timekept.domain.agent.events import Capabilities, Contact
from timekept.domain.ids import time_ordered_id
from timekept.domain.run import starting
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.run import Run
from timekept.domain.run.starting import Attempts
from timekept.domain.schedule import commands, firing
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import SETUP
from timekept.domain.workspace.workspace import Workspace

BIG = "big"
"""The workspace that holds every run, all on one agent."""
VETERAN_NUMBER = -1
_SCHEDULES_PER_WORKSPACE = 500
_BUSY_SCHEDULES = 900
_MAX_WAIT_SECONDS = 3600
_EVERY_SECOND = Spec(agent=wire.AGENT_SLUG, calendar={"kind": "interval", "seconds": 1})


@dataclass(frozen=True)
class Seeded:
    veteran: str
    """A paused schedule, due every second, that fired a tenth of the runs."""
    events: int


def seed(settings: Settings, agent_url: str, size: int) -> Seeded:
    """`size` schedules that are not due for hours, and `size` finished runs."""
    return asyncio.run(_Seeder(agent_url, size).seed(settings.model_copy(update={"roles": {"api"}})))


class _Seeder:
    service: Service

    def __init__(self, agent_url: str, size: int) -> None:
        self.agent_url = agent_url
        self.size = size
        self.now = datetime.now(UTC) - timedelta(seconds=size)

    async def seed(self, settings: Settings) -> Seeded:
        async with running(settings) as self.service:
            run = self.service.app.run
            await run(partial(self._add_workspace, BIG))
            veteran = await self._add_runs(1, self.size // 10, VETERAN_NUMBER)
            await self._add_runs(_BUSY_SCHEDULES, self.size // 1000, 0)
            self.now = datetime.now(UTC)
            idle = Spec(agent=wire.AGENT_SLUG, calendar={"kind": "daily", "hour": (self.now.hour + 12) % 24})
            for number in range(self.size // _SCHEDULES_PER_WORKSPACE):
                await run(partial(self._add_workspace, f"idle-{number}"))
                await run(partial(self._add_schedules, f"idle-{number}", idle, _SCHEDULES_PER_WORKSPACE, 0))
            head = await self.service.app.read(self.service.app.recorder.head)
            for follower in (self.service.views, self.service.sealer):
                await follower.wait_for(head, _MAX_WAIT_SECONDS)
            return Seeded(veteran[0], head)

    async def _add_runs(self, count: int, firings: int, number: int) -> list[str]:
        store = self.service.app
        ids = await store.run(partial(self._add_schedules, BIG, _EVERY_SECOND, count, number))
        together = max(1, 1000 // count)
        for done in range(0, firings, together):
            await store.run(partial(self._fire, ids, min(together, firings - done)))
        await store.run(partial(self._pause, ids))
        return ids

    def _add_workspace(self, id: str, transaction: Transaction) -> None:
        capabilities = Capabilities(protocol=2, scheduled_start=True, can_start=True, sync_action="job.sync")
        contact = Contact(name="Reporter", endpoint=f"{self.agent_url}/a2a")
        registration = registering.Registration(wire.AGENT_SLUG, capabilities, "1.0.0", contact)

        def command(uow: UnitOfWork) -> None:
            Workspace.create(uow, id, metered=False, schedule_limit=10**9)
            registering.register(uow, id, registration, key_id="seed", key_is_live=bool, live_schedules=list)

        transaction.now = self.now
        transaction.execute(SETUP, command)
        self.service.vault.put({Agent.stream_of(id, wire.AGENT_SLUG): wire.AGENT_API_KEY})

    def _add_schedules(
        self, workspace: str, terms: Spec, count: int, number: int, transaction: Transaction
    ) -> list[str]:
        ids = [time_ordered_id(self.now, f"{workspace} {number} {index}") for index in range(count)]
        input = self.service.vault.encrypt_input(wire.job_input(number))
        transaction.now = self.now
        transaction.execute(SETUP, lambda c: [commands.create(c, workspace, id, terms, input) for id in ids])
        return ids

    def _fire(self, ids: list[str], times: int, transaction: Transaction) -> None:
        def command(uow: UnitOfWork) -> None:
            firing.decide_due(uow, [Schedule.stream_of(BIG, id) for id in ids])
            attempts = Attempts(1, 0, uow.now, uow.now, False, "sweep")
            for id in ids:
                run = uow.get(Run, BIG, uow.get(Schedule, BIG, id).last_run_id)
                starting.answered(uow, run, attempts, StatusUpdate("completed"))

        for _ in range(times):
            transaction.now = self.now = self.now + timedelta(seconds=1)
            transaction.execute(SETUP, command)

    def _pause(self, ids: list[str], transaction: Transaction) -> None:
        transaction.now = self.now
        transaction.execute(SETUP, lambda c: [c.get(Schedule, BIG, id).pause(c) for id in ids])
