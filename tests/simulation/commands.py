"""Sends commands to any node, again until one answers, and remembers what was acknowledged."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from timekept.application.errors import Unavailable
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.idempotency import AlreadyDone, Idempotency
from timekept.domain.errors import Refusal
from timekept.domain.workspace.keys import Caller

_KEY_LIFE = timedelta(hours=22)  # A day, less the worst error of a node's clock.


@dataclass
class Command:
    name: str  # Also the person who gives it, so the log shows which events are its own.
    topic: str | None  # An event that it must leave.
    was_acknowledged: bool | None = None
    outlived_its_key: bool = False  # The clocks leapt past the day for which a key is remembered.


class Commands:
    def __init__(self, world):
        self.given = []
        self.registrations = []  # The agent versions of those that were acknowledged.
        self.slices = []
        self.open = 0
        self._world = world
        self._chance = world.plan.chance("commands")

    async def as_admin(self, workspace, operation, topic=None):
        command = Command(f"command-{len(self.given)}", topic)
        self.given.append(command)
        caller = Caller("admin", "admin", person=command.name)
        once = Idempotency(command.name, command.name)
        given_at, steps = self._world.clock(), len(self._world.stepped_from)
        command.was_acknowledged = await self._send(operation, caller, workspace, once)
        command.outlived_its_key = (
            max([self._world.clock(), *self._world.stepped_from[steps:]])
            - min([given_at, self._world.clock()])
            > _KEY_LIFE
        )

    async def set(self, workspace, operation):
        """For a command that takes no idempotency key."""
        return await self._send(operation, Caller("admin", "admin"), workspace, None)

    async def as_agent(self, workspace, operation):
        return await self._send(operation, Caller(f"key-{workspace}", "agent", workspace), workspace, None)

    async def _send(self, operation, caller, workspace, once):
        """Whether it was carried out, rather than refused."""
        self.open += 1
        try:
            while True:
                if serving := self._world.cluster.serving:
                    try:
                        await self._chance.choice(serving).serve(
                            lambda service: operation(Access(service, caller, workspace, once))
                        )
                    except Unavailable:
                        pass
                    except Refusal as refusal:
                        return isinstance(refusal, AlreadyDone)
                    else:
                        return True
                await asyncio.sleep(0.5)
        finally:
            self.open -= 1
