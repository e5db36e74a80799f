"""Everything in one run of the simulation, and the order in which it happens."""

import asyncio
from datetime import timedelta

from tests.simulation import settled
from tests.simulation.broker import Broker
from tests.simulation.calls import Calls
from tests.simulation.cluster import Cluster
from tests.simulation.commands import Commands
from tests.simulation.customers import Customer
from tests.simulation.faults import Faults
from tests.simulation.history import History
from tests.simulation.restore import Restore
from tests.support.virtual_time import VirtualClock, at

# Shortly before midnight, a daylight-saving change, a public holiday, the end of a month, and a plain hour.
_BEGINNINGS = ("03-01T23:59:30", "03-28T00:59:30", "03-25T23:59:30", "03-31T05:59:30", "10-31T00:29:30")
_STRIDE_SECONDS, _MAX_STRIDES = 300, 60


class Broken(Exception):
    def __init__(self, plan, rule, detail):
        super().__init__(f'Seed {plan.seed} breaks "{rule}": {detail}')
        self.plan, self.rule = plan, rule


class World:
    def __init__(self, plan, loop, store, say=None):
        """`say` is told of every event and call."""
        self.plan, self.loop, self.store = plan, loop, store
        self.clock = VirtualClock(loop, at(f"2027-{plan.chance('beginning').choice(_BEGINNINGS)}Z"))
        self.outcome = loop.create_future()
        self.is_busy = True
        self.agents = {}  # By port.
        self.named_events = {}  # The state of each event by its id, even if a restore has forgotten it.
        self.stepped_from = []  # What the clocks showed before each step.
        self.faults, self.history, self.calls = Faults(self), History(self), Calls(self)
        self.broker, self.commands, self.cluster = Broker(self), Commands(self), Cluster(self)
        self._say = say
        self._began_at = self.clock()
        self._tasks = set()

    @property
    def is_calm(self):
        return not self.plan.has_faults and self.faults.disturbed_until < 0

    def broke(self, rule, detail):
        """Ends the run. Raising would not: the service outlives any error in its loops."""
        if not self.outcome.done():
            self.outcome.set_exception(Broken(self.plan, rule, f"{detail} (after {self.loop.time():.3f} s)"))

    def spawn(self, coroutine):
        task = self.loop.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def trace(self, process, *words):
        if self._say and not self.outcome.done():
            self._say(f"{self.loop.time():8.3f}", f"node {process.node.number}" if process else "-", *words)

    def clock_ahead(self, process):
        return process.node.clock() - self._began_at - timedelta(seconds=self.loop.time())

    def step_clocks(self, seconds):
        self.trace(None, f"all clocks step by {seconds} s")
        self.stepped_from.append(self.clock())
        self.clock.set(self.clock() + timedelta(seconds=seconds))
        self.faults.disturb()

    async def play(self):
        self.cluster.start()
        customers = [Customer(self, f"team-{number}") for number in range(self.plan.workspaces)]
        await asyncio.gather(*(each.move_in() for each in customers))
        for each in customers:
            self.spawn(each.keep_busy())
        if self.plan.crowd:
            customers.append(Customer(self, "crowd"))
            await customers[-1].move_in_as_a_crowd()
        if self.plan.has_faults:
            self.spawn(self.faults.keep_striking())
        restore = Restore(self) if self.plan.restores else None
        await asyncio.sleep(self.plan.seconds)
        self.is_busy = False
        await self.faults.stop()
        await self._settle(customers)
        await self._check_the_end()
        if restore:
            await restore.play(customers)
            await self._catch_up()
            self._require("the export verifies", [each async for each in settled.flaws_in_exports(self)])
        if not self.outcome.done():
            self.outcome.set_result(None)

    async def _settle(self, customers):
        await self._eventually("the service comes back", self._not_back, seconds=60)
        await self._eventually("schedules return from a wrong clock", settled.still_ahead, seconds=10)
        await self._eventually("every occurrence is decided", settled.undecided, seconds=30)
        await asyncio.gather(*(each.pause_all() for each in customers))
        for _ in range(_MAX_STRIDES):  # Timeouts take an hour, and need not be waited for.
            await asyncio.sleep(1.5)
            if not settled.unfinished(self):
                break
            self.step_clocks(_STRIDE_SECONDS)
        self._require("every run ends", settled.unfinished(self))
        await self._catch_up()

    async def _catch_up(self):
        await self._eventually("the service comes back", self._not_back, seconds=60)
        await self._eventually("every event is sealed", settled.unsealed, seconds=40)
        await self._eventually("every event reaches the bus", settled.unpublished, seconds=40)

    async def _check_the_end(self):
        service = self.cluster.serving[0].service
        self._require("no run is lost", settled.lost_runs(self))
        self._require("a job that outran its stop is stopped", settled.unstopped(self))
        self._require("a command is carried out once", settled.miscounted_commands(self))
        self._require("balances add up", [each async for each in settled.wrong_balances(self, service)])
        self._require("the export verifies", [each async for each in settled.flaws_in_exports(self)])
        self._require("views equal a rebuild", [each async for each in settled.stale_views(self, service)])

    def _not_back(self, _):
        is_back = len(self.cluster.serving) == self.plan.nodes and not self.commands.open
        return [] if is_back else ["a node is down, or a command has no answer"]

    async def _eventually(self, rule, findings, seconds):
        for _ in range(seconds):
            if not findings(self):
                return
            await asyncio.sleep(1)
        self._require(rule, findings(self))

    def _require(self, rule, findings):
        for finding in findings:
            self.broke(rule, finding)

    def _ended(self, task):
        self._tasks.discard(task)
        if not task.cancelled() and task.exception() and not self.outcome.done():
            self.outcome.set_exception(task.exception())
