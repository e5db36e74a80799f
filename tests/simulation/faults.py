"""Strikes the nodes, the database, the clocks, the bus and the agents, and notes when."""

import asyncio
from collections import Counter
from datetime import timedelta
from functools import partial

from timekept.application.use_cases import schedules
from timekept.application.use_cases.schedule_schemas import ScheduleChange

_COMMITS = ("before a commit", "after a commit")
_CALLS = ("before a call", "after a call")
_PUBLISHING = ("before publishing", "after publishing")


class Faults:
    def __init__(self, world):
        self.are_on = False
        self.struck = Counter()
        self.points = 0  # Commits, calls and publishings so far, counted before and after.
        self.disturbed_until = float("-inf")  # By what can make a lease run out.
        self._world = world
        self._chance = world.plan.chance("faults")
        self._traps = {}  # (node, point) -> [how many to let pass, what happens then]
        self._database_away_until = 0.0

    @property
    def database_is_away(self):
        return self._world.loop.time() < self._database_away_until

    def disturb(self, seconds=0):
        self.disturbed_until = max(self.disturbed_until, self._world.loop.time() + seconds)

    def strikes(self, process, point):
        """Whether what a process is doing fails at this point. It may be dead or frozen afterwards."""
        self.points += 1
        effect = "crash" if self.points == self._world.plan.crash_at else self._sprung(process, point)
        if effect:
            self._note(f"{effect} {point}", process)
            self.disturb()
        if effect == "crash":
            process.kill()
        elif effect == "freeze":
            seconds = self._chance.choice([2, 6, 14.5, 20])
            process.frozen_until = self._world.loop.time() + seconds
            self.disturb(seconds)
        return effect in ("crash", "failure")

    async def keep_striking(self):
        weights = {
            self._trap_a_commit: 12,
            self._trap_a_call: 4,
            self._terminate: 1,
            self._take_the_database_away: 1,
            self._take_an_agent_away: 2,
            self._set_one_clock_wrong: 2,
            self._step_all_clocks: 2,
            self._run_all_clocks_ahead: 0 if self._world.plan.crowd else 1,
            self._put_all_clocks_behind: 0 if self._world.plan.crowd else 1,
            self._replace_behind_a_firing: 0 if self._world.plan.crowd else 1,
        }
        if self._world.plan.has_bus:
            weights |= {self._trap_a_publishing: 2, self._take_the_bus_away: 2}
        leaning = self._world.plan.leaning("faults", weights.values())
        self.are_on = True
        while self._world.is_busy:
            self._chance.choices(list(weights), leaning)[0](self._chance.choice(self._world.cluster.nodes))
            await asyncio.sleep(self._chance.expovariate(len(self._world.cluster.nodes) ** 0.5 / 3))

    async def stop(self):
        """Returns once the last fault has passed."""
        self.are_on, self._traps = False, {}
        away = [each.offline_until for each in self._world.agents.values()] + [self._world.broker.away_until]
        await asyncio.sleep(max(self.disturbed_until, *away) - self._world.loop.time())

    def _note(self, fault, process=None):
        self.struck[fault] += 1
        self._world.trace(process, "FAULT", fault)

    def _sprung(self, process, point):
        trap = self._traps.get((process.node, point))
        if trap:
            trap[0] -= 1
            if trap[0] < 0:
                return self._traps.pop((process.node, point))[1]
        return None

    def _set_trap(self, node, points, effects):
        self._traps[node, self._chance.choice(points)] = [
            self._chance.randrange(6),
            self._chance.choice(effects),
        ]

    def _trap_a_commit(self, node):
        self._set_trap(node, _COMMITS, ["crash"] * 3 + ["failure"] * 5 + ["freeze"])

    def _trap_a_call(self, node):
        self._set_trap(node, _CALLS, ["crash"] * 3 + ["freeze"])

    def _trap_a_publishing(self, node):
        self._set_trap(node, _PUBLISHING, ["crash", "failure", "failure"])

    def _terminate(self, node):
        if node.process.is_serving:
            self._note("SIGTERM", node.process)
            node.process.spawn(node.process.terminate())

    def _take_the_database_away(self, _):
        self._note("database away")
        seconds = self._chance.choice([0.5, 3, 18])
        self._database_away_until = self._world.loop.time() + seconds
        self.disturb(seconds)

    def _take_an_agent_away(self, _):
        self._note("agent away")
        agent = self._chance.choice(list(self._world.agents.values()))
        agent.offline_until = self._world.loop.time() + self._chance.uniform(1, 15)

    def _take_the_bus_away(self, _):
        broker = self._world.broker
        broker.away_until = self._world.loop.time() + self._chance.uniform(0, 8)
        is_emptied = self._chance.random() < (0.1 if self._world.plan.crowd else 0.5)
        self._note("bus back empty" if is_emptied else "bus away")
        if is_emptied:
            broker.come_back_empty()

    def _set_one_clock_wrong(self, node):
        self._note("one clock wrong", node.process)
        errors = [-90, -12, -3, -1, 0.3, 2, 4, 14] + ([] if self._world.plan.crowd else [90, 4000])
        node.clock_error = timedelta(seconds=self._chance.choice(errors))
        seconds = self._chance.uniform(1, 15)
        self._world.loop.call_later(seconds, setattr, node, "clock_error", timedelta())
        self.disturb(seconds)

    def _step_all_clocks(self, _):
        steps = [-3, 20, 70, 3600, 86_400, 8 * 86_400] + ([] if self._world.plan.crowd else [-20])
        seconds = self._chance.choice(steps)
        self._note("all clocks forward" if seconds > 0 else "all clocks back")
        self._world.step_clocks(seconds)

    def _run_all_clocks_ahead(self, _):
        self._note("all clocks ahead and back")
        self._step_and_return(self._chance.choice([150, 7200, 366 * 86_400]))

    def _put_all_clocks_behind(self, _):
        self._note("all clocks behind and back")
        self._step_and_return(-self._chance.choice([150, 7200]))

    def _step_and_return(self, seconds):
        lasts = self._chance.uniform(1, 15)
        self._world.step_clocks(seconds)
        self._world.loop.call_later(lasts, self._world.step_clocks, -seconds)
        self.disturb(lasts)

    def _replace_behind_a_firing(self, _):
        """The clocks step back over a time that has just fired, and somebody renames its schedule."""
        if self._world.history.last_firing:
            self._note("replaced behind a firing")
            workspace, id = self._world.history.last_firing
            self._world.step_clocks(-3)
            rename = partial(schedules.replace, id=id, body=ScheduleChange(name="renamed"))
            self._world.spawn(self._world.commands.as_admin(workspace, rename, "schedule.created"))
