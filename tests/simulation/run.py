"""Runs one plan, with every source of chance seeded."""

import asyncio
import traceback
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from sys import exc_info
from tempfile import TemporaryDirectory
from unittest.mock import patch

from structlog import DropEvent
from structlog.testing import capture_logs

from tests.simulation.timing import RacingLoop
from tests.simulation.world import World
from timekept.adapters.store.sqlite import SQLite
from timekept.application.errors import Unavailable

_IN_MEMORY = Path("/dev/shm")
_EXPECTED_ERROR = "the clock is behind the log"


@dataclass
class Outcome:
    digest: str  # Of every event and every call, with its time.
    occurrences: int
    jobs: int
    commands: int
    points: int
    topics: Counter
    faults: Counter


def simulate(plan, say=None):
    """Raises `Broken` at the first rule that does not hold."""
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory(dir=_IN_MEMORY if _IN_MEMORY.is_dir() else None))
        entropy = plan.chance("entropy")
        for source in ("secrets.token_bytes", "os.urandom"):
            stack.enter_context(patch(source, entropy.randbytes))
        store = stack.enter_context(closing(SQLite(Path(folder) / "timekept.db", durable=False)))
        loop = stack.enter_context(closing(RacingLoop()))
        world = World(plan, loop, store, say)
        stack.enter_context(capture_logs([_complaints_to(world)]))
        loop.set_exception_handler(lambda _, context: _escaped(world, context.get("exception")))
        stack.callback(_end_all_tasks, loop)
        world.spawn(world.play())
        loop.run_until_complete(world.outcome)
        history, calls, faults = world.history, world.calls, world.faults
        return Outcome(
            digest=history.digest.hexdigest()[:16] + calls.digest.hexdigest()[:16],
            occurrences=history.occurrences,
            jobs=len(calls.jobs),
            commands=len(world.commands.given),
            points=faults.points,
            topics=history.topics.copy(),
            faults=faults.struck.copy(),
        )


def _complaints_to(world):
    """The loops log an error and go on, which would hide it."""

    def process(_, level, entry):
        if error := entry.get("exc_info"):
            _escaped(world, error if isinstance(error, BaseException) else exc_info()[1])
        elif level == "error" and not entry["event"].startswith(_EXPECTED_ERROR):
            world.broke("no error of ours", str(entry))
        raise DropEvent

    return process


def _escaped(world, error):
    if error and not isinstance(error, Unavailable):
        world.broke("no error of ours", "".join(traceback.format_exception(error)))


def _end_all_tasks(loop):
    while tasks := asyncio.all_tasks(loop):
        for task in tasks:
            task.cancel()
        loop.run_until_complete(asyncio.wait(tasks))
