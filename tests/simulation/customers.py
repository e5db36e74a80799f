"""The people of the simulation, who set up workspaces and then do anything at any time."""

import asyncio
from functools import partial

from tests.simulation.agents import SCENARIOS, Agent
from tests.simulation.specs import SUITE, random_calendar, random_options
from tests.support.world import START
from timekept.application.use_cases import agents, runs, schedules, status, workspaces
from timekept.application.use_cases.schedule_schemas import ScheduleBody, ScheduleChange
from timekept.projections import due_times
from timekept.projections.catalog import VIEWS

_CROWD_FOR_AN_AGENT = 250


class Customer:
    def __init__(self, world, workspace):
        self.workspace = workspace
        self._world = world
        self._chance = world.plan.chance(f"customer {workspace}")
        self._agents = []
        self._inputs = 0

    async def move_in(self):
        chance, count = self._chance, self._world.plan.schedules
        await self._create_workspace(
            metered=chance.random() < 0.6, schedule_limit=count + chance.randrange(4)
        )
        await self._grant()
        suite = workspaces.NewSuite(**SUITE, scenarios=SCENARIOS)
        await self._give(partial(workspaces.publish_suite, body=suite), "suite.published")
        for slug in ("reporter", "tester"):
            self._agents.append(Agent(self._world, self.workspace, slug))
            await self._agents[-1].register()
        await self._save_policy()
        await asyncio.gather(*(self._create() for _ in range(count)))

    async def move_in_as_a_crowd(self):
        count = self._world.plan.crowd
        await self._create_workspace(metered=True, schedule_limit=count)
        await self._give(
            partial(workspaces.grant, body=workspaces.Grant(runs=10**6)), "workspace.runs_granted"
        )
        for number in range(0, count, _CROWD_FOR_AN_AGENT):
            self._agents.append(Agent(self._world, self.workspace, f"worker-{number}", is_quick=True))
            await self._agents[-1].register()
        together = {"calendar": {"kind": "interval", "seconds": 3}, "starts_at": START}
        await asyncio.gather(*(self._create(together) for _ in range(count)))

    async def keep_busy(self):
        weights = {
            self._create: 5,
            self._replace: 3,
            partial(self._on_a_schedule, schedules.pause, "active"): 2,
            partial(self._on_a_schedule, schedules.resume, "paused"): 8,
            partial(self._on_a_schedule, schedules.cancel, "active"): 1,
            self._start_now: 2,
            self._start_a_schedule_now: 1,
            self._cancel_a_run: 3,
            self._maintain: 0.7,
            self._withdraw: 0.6,
            self._grant: 2,
            self._save_policy: 1,
            self._configure: 0.5,
            self._rebuild_a_view: 0 if self._world.plan.crowd else 0.3,
        }
        leaning = self._world.plan.leaning(self.workspace, weights.values())
        while self._world.is_busy:
            # Some at the same instant, and some on the whole seconds at which schedules fall due.
            pause = self._chance.choice(
                [0, self._chance.random() * 3, 1 - self._world.clock().microsecond / 1e6]
            )
            await asyncio.sleep(pause)
            if self._world.is_busy:
                self._world.spawn(self._chance.choices(list(weights), leaning)[0]())

    async def pause_all(self):
        await self._give(schedules.pause_all)

    async def _give(self, operation, topic=None):
        await self._world.commands.as_admin(self.workspace, operation, topic)

    async def _create_workspace(self, **settings):
        body = workspaces.NewWorkspace(id=self.workspace, **settings)
        await self._give(partial(workspaces.create, body=body), "workspace.created")

    async def _create(self, spec=None):
        chance, now = self._chance, self._world.clock()
        spec = spec or {"calendar": random_calendar(chance, now), **random_options(chance, now)}
        body = ScheduleBody(agent=self._an_agent(), input=self._an_input(), **spec)
        await self._give(partial(schedules.create, body=body), "schedule.created")

    async def _replace(self):
        chance, now = self._chance, self._world.clock()
        options = [{"calendar": random_calendar(chance, now)}, {"agent": self._an_agent()}]
        change = ScheduleChange(**chance.choice([*options, random_options(chance, now)]))
        if id := self._a_schedule("active"):
            await self._give(partial(schedules.replace, id=id, body=change), "schedule.created")

    async def _on_a_schedule(self, operation, state):
        if id := self._a_schedule(state):
            await self._give(partial(operation, id=id))

    async def _start_now(self):
        body = runs.NewRun(
            agent=self._an_agent(), input=self._an_input(), suite=self._chance.choice([None, SUITE])
        )
        await self._give(partial(runs.start, body=body), "run.declared")

    async def _start_a_schedule_now(self):
        if id := self._a_schedule("active"):
            await self._give(partial(runs.start_from_schedule, id=id), "run.declared")

    async def _cancel_a_run(self):
        if open := self._world.history.open_runs[self.workspace]:
            retried = [id for id in open if len(self._world.calls.starts.get(id, ())) > 1]
            ids = self._chance.choice([retried, None]) or list(open)[-3:]
            await self._give(partial(runs.cancel, id=self._chance.choice(ids)))

    async def _maintain(self):
        agent = self._chance.choice([None, self._an_agent()])
        await self._give(partial(schedules.pause_all, agent=agent))
        await asyncio.sleep(self._chance.uniform(0, 5))
        if self._world.is_busy:
            await self._give(partial(schedules.resume_all, agent=agent))

    async def _withdraw(self):
        agent = self._chance.choice(self._agents)
        await agent.register(scheduled_start=self._chance.choice([False, None]))
        await asyncio.sleep(self._chance.choice([0, 1, 6]))
        await agent.register()

    async def _grant(self):
        body = workspaces.Grant(
            runs=self._chance.choice([1, 3, 10, 60]), source=self._chance.choice(["plan", "grant"])
        )
        await self._give(partial(workspaces.grant, body=body), "workspace.runs_granted")

    async def _save_policy(self):
        body = agents.Policy(version=f"p{self._chance.randrange(3)}")
        await self._world.commands.set(
            self.workspace, partial(agents.save_policy, slug=self._an_agent(), body=body)
        )

    async def _configure(self):
        body = workspaces.WorkspaceChange(
            metered=self._chance.random() < 0.6, schedule_limit=self._chance.randint(3, 9)
        )
        await self._world.commands.set(self.workspace, partial(workspaces.change, body=body))

    async def _rebuild_a_view(self):
        body = status.Rebuild(views=[self._chance.choice([*VIEWS, due_times.VIEW]).name])
        await self._world.commands.set(self.workspace, partial(status.rebuild, body=body))

    def _an_agent(self):
        return self._chance.choice(self._agents).slug

    def _an_input(self):
        self._inputs += 1
        return {"from": self.workspace, "number": self._inputs}

    def _a_schedule(self, state):
        """Mostly one in that state, and sometimes any, even one that has ended."""
        known = self._world.history.schedules[self.workspace]
        fitting = [id for id, each in known.items() if each.status == state]
        ids = fitting if fitting and self._chance.random() < 0.9 else list(known)
        return self._chance.choice(ids) if ids else None
