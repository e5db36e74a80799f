"""A node's life: it starts its loops, keeps track of whether they may work, and drains them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import structlog

from timekept.application.errors import NodeUnfit, Outdated
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.dispatcher import Dispatcher
from timekept.application.workers.loop import IDLE, Loop
from timekept.application.workers.projector import Rebuilder
from timekept.application.workers.sealer import Sealer
from timekept.domain.values import SETUP, rfc3339
from timekept.domain.workspace.workspace import Workspace

FIRST_WORKSPACE = "default"
_REBUILD_BATCHES_BEFORE_SERVING = 5
log = structlog.get_logger()


class Node:
    def __init__(
        self,
        app: Timekept,
        loops: Sequence[Loop],
        dispatchers: Sequence[Dispatcher[Any]],
        sealer: Sealer,
        due_times: Rebuilder,
        closers: Sequence[Callable[[], Awaitable[None]]],
    ) -> None:
        self._own_loop = Loop("node", self.check)
        of_dispatchers = (loop for each in dispatchers for loop in (each.sweeper, each.recorder))
        self.loops = {loop.name: loop for loop in (self._own_loop, *loops, *of_dispatchers)}
        self.is_started = self.is_stopping = False
        self.objection: str | None = None  # Why this node must not work on the store.
        self.backed_up_at: datetime | None = None  # Set while the store is an unconfirmed backup.
        self._app = app
        self._dispatchers = dispatchers
        self._sealer = sealer
        self._due_times = due_times
        self._closers = closers
        self._tasks: dict[Loop | None, asyncio.Task[None]] = {}
        for loop in self.loops.values():
            app.subscribe(loop.on_commit)

    @property
    def why_not_ready(self) -> tuple[str, str] | None:
        """A code and a sentence. Anybody may read them, so a loop's own problem is left to the status."""
        if self.is_stopping:
            return "draining", "The node is stopping."
        if self.objection:
            return "node_unfit", self.objection
        if stalled := [name for name, loop in self.loops.items() if loop.stalled]:
            return "loop_stalled", f"Stalled: {', '.join(stalled)}."
        if not self.is_started:
            return "starting", "The node is starting: it is rebuilding the due times."
        return None

    async def start(self) -> None:
        """Returns soon, so that the node can answer for its health. A long rebuild goes on in the loop `node`."""
        for tables in (self._app.storage.views, self._app.storage.due_times):
            await tables.database.call(tables.prepare)
        with suppress(NodeUnfit, Outdated):
            for _ in range(_REBUILD_BATCHES_BEFORE_SERVING):
                if await self.check():
                    break
        for name, loop in self.loops.items():
            self._tasks[loop] = asyncio.create_task(loop.run(partial(self._may_work, loop)), name=name)
        self._tasks[None] = asyncio.create_task(self._app.database.listen(self._app.on_commit))

    async def check(self) -> float:
        """Find out whether the loops may work. The first time that they may, set the store up."""
        try:
            _, backed_up_at = await self._app.read(lambda: (self._app.check_node(), self._app.backed_up_at()))
        except NodeUnfit as error:
            self.objection = str(error)
            raise
        if backed_up_at and not self.backed_up_at:
            message = "this store is a backup, and calls nobody until `timekept restore confirm`"
            log.warning(message, backed_up_at=rfc3339(backed_up_at))
        elif self.backed_up_at and not backed_up_at:
            log.info("the restore is confirmed")
            self.wake()
        self.objection, self.backed_up_at = None, backed_up_at
        if not self.is_started:
            tables = self._due_times.tables
            if not tables.views.keys() <= (await self._app.read(tables.positions)).keys():
                await self._due_times.step()
                return 0
            await self._app.run(_set_up)
            self.is_started = True
            self.wake()
        return IDLE

    def wake(self) -> None:
        for loop in self.loops.values():
            loop.wake()

    async def drain(self, seconds: float) -> None:
        """Take no new work, and give open calls time to be answered and recorded."""
        self.is_stopping = True
        await self._cancel([loop for loop in self._tasks if not (loop and loop.drains)])
        try:
            async with asyncio.timeout(seconds):
                await asyncio.gather(*(dispatcher.drain() for dispatcher in self._dispatchers))
                with suppress(Exception):
                    await self._sealer.step()
        except TimeoutError:
            log.warning("stopping with calls still open", calls=sum(each.held for each in self._dispatchers))

    async def close(self) -> None:
        """Stop at once. Open calls are dropped, as in a crash."""
        self.is_stopping = True
        await self._cancel(list(self._tasks))
        for close in (self._app.writer.close, *(each.close for each in self._dispatchers), *self._closers):
            await close()

    def _may_work(self, loop: Loop) -> bool:
        is_fit = self.is_started and self.objection is None
        holds = {"started": self.is_started, "fit": is_fit, "confirmed": is_fit and self.backed_up_at is None}
        return loop is self._own_loop or holds[loop.requires]

    async def _cancel(self, loops: list[Loop | None]) -> None:
        tasks = [self._tasks.pop(loop) for loop in loops]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _set_up(tx: Transaction) -> None:
    if tx.head == 0:
        tx.execute(SETUP, lambda uow: Workspace.create(uow, FIRST_WORKSPACE, metered=False))
    if tx.storage.is_exclusive:  # Whoever held a lease is gone.
        tx.queue().expire_leases(tx.now.timestamp())
