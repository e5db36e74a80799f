"""Turns each `schedule.fired` into an offer to the dispatcher.

A message is only a pointer. The run is read from the store, so a stale or forged one starts nothing.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from timekept.application.ports.bus import Bus
from timekept.application.workers.dispatcher import Dispatcher
from timekept.application.workers.loop import Loop
from timekept.domain.run.run import Run
from timekept.domain.values import WorkspaceId


class _Data(BaseModel):
    run_id: Annotated[str, Field(pattern=r"^[0-9a-f-]{36}$")]


class _Fired(BaseModel):
    workspace: WorkspaceId
    data: _Data


class Consumer:
    def __init__(self, bus: Bus, dispatcher: Dispatcher[Any]) -> None:
        self.loop = Loop("consumer", self._step)
        self._bus = bus
        self._dispatcher = dispatcher

    async def _step(self) -> float:
        firings = await self._bus.firings(self._dispatcher.batch_size)
        offers = []
        for body in firings.bodies:
            try:
                fired = _Fired.model_validate_json(body)
            except ValidationError:
                continue
            offers.append(Run.stream_of(fired.workspace, fired.data.run_id))
        if offers:
            await self._dispatcher.offer(offers, "consumer")
        await firings.acknowledge()
        return 0
