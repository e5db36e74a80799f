"""Turns each `schedule.fired` into an offer to the dispatcher.

A message is only a pointer. The run is read from the store, so a stale or forged one starts nothing.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from timekept.adapters.bus.bus import Bus
from timekept.adapters.loops.dispatcher import BATCH, Dispatcher
from timekept.domain.run import Run
from timekept.domain.values import WorkspaceId


class _Data(BaseModel):
    run_id: Annotated[str, Field(pattern=r"^[0-9a-f-]{36}$")]


class _Fired(BaseModel):
    workspace: WorkspaceId
    data: _Data


class Consumer:
    def __init__(self, bus: Bus, dispatcher: Dispatcher[Any]) -> None:
        self._bus = bus
        self._dispatcher = dispatcher

    async def step(self) -> float:
        delivery = await self._bus.firings(BATCH)
        offers = {}
        for body in delivery.bodies:
            try:
                fired = _Fired.model_validate_json(body)
            except ValidationError:
                continue
            offers[Run.stream_of(fired.workspace, fired.data.run_id)] = 0
        if offers:
            await self._dispatcher.offer(offers, ("start",), "consumer")
        await delivery.acknowledge()
        return 0
