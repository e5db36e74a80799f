"""The last act of some seeds: the store goes back to a backup that was taken while faults struck."""

import asyncio
import sqlite3
from contextlib import closing
from functools import partial

from tests.simulation.calls import Calls
from tests.simulation.history import History
from tests.support.log import decoded, notifications
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.store.backup import back_up
from timekept.application.store.public_form import event_id
from timekept.application.use_cases import events, restoring

_SECONDS_OF_EACH_PART = 8


class CallsAfterRestore(Calls):
    """Agents have had jobs that the log has forgotten, so only the keys can still be held against it."""

    def __init__(self, world, earlier):
        super().__init__(world)
        self.is_confirmed = False
        self.digest, self.jobs, self._runs_by_key = earlier.digest, earlier.jobs, earlier._runs_by_key

    def sent(self, process, params):
        if not self.is_confirmed:
            self._world.broke("a backup calls nobody", f"{params['action']} was sent")
        return super().sent(process, params)

    def _pass(self, *_):
        pass

    job_began = check_against_its_job = check_decision = _check_time = _check_repeat = _pass


class Restore:
    def __init__(self, world):
        self._world = world
        self._folder = DataFolder(world.store.path.parent)
        self._backup = DataFolder(self._folder.path / "backup")
        delay = world.plan.chance("backup").uniform(0, world.plan.seconds)
        world.loop.call_later(delay, back_up, self._folder, self._backup.path)

    async def play(self, customers):
        world = self._world
        async with world.cluster.stopped():
            forgotten = self._go_back()
        published = len(world.broker.ids)
        world.is_busy = True
        for each in customers:
            world.spawn(each.keep_busy())
        await asyncio.sleep(_SECONDS_OF_EACH_PART)
        if len(world.broker.ids) > published:
            world.broke("a backup calls nobody", "events were published")
        world.calls.is_confirmed = True
        await world.commands.set("", restoring.confirm)
        await asyncio.sleep(_SECONDS_OF_EACH_PART)
        world.is_busy = False
        await asyncio.gather(*(each.pause_all() for each in customers))
        for entry in forgotten[:: len(forgotten) // 10 + 1]:
            go_on_after = partial(events.named_by_cursor, cursor=event_id(entry), field="after")
            if await world.commands.set(decoded(entry).workspace, go_on_after):
                world.broke("a forgotten cursor is refused", f"{event_id(entry)} was taken")

    def _go_back(self):
        """Returns the events that are forgotten."""
        world = self._world
        world.trace(None, "FAULT restore")
        world.faults.struck["restore"] += 1
        entries = notifications(world.store)
        with (
            closing(sqlite3.connect(self._backup.events)) as copy,
            closing(sqlite3.connect(self._folder.events)) as live,
        ):
            copy.backup(live)
        for path in self._folder.path.glob("views.db*"):
            path.unlink()
        world.calls, world.history = CallsAfterRestore(world, world.calls), History(world)
        world.history.catch_up(world.cluster.nodes[0].process)
        return entries[world.history.head :]
