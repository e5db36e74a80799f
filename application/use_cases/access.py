"""What a use case is given, whichever interface calls it: the service's parts, and who is asking."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from pydantic import BaseModel

from timekept.application.node import Node
from timekept.application.ports.bus import Bus
from timekept.application.ports.metrics import Metrics
from timekept.application.ports.secrets import Vault
from timekept.application.ports.storage import Storage
from timekept.application.ports.webhooks import Addresses
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.idempotency import Idempotency
from timekept.application.workers.corrector import Corrector
from timekept.application.workers.projector import Projector
from timekept.application.workers.sealer import Sealer
from timekept.domain.aggregate import A
from timekept.domain.errors import NotFound
from timekept.domain.ids import time_ordered_id
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Actor
from timekept.domain.workspace.keys import Caller
from timekept.projections.paging import Page
from timekept.projections.tables import Sql

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)


@dataclass(frozen=True)
class Service:
    app: Timekept
    node: Node
    views: Projector
    sealer: Sealer
    corrector: Corrector
    bus: Bus | None
    addresses: Addresses
    metrics: Metrics
    public_url: str
    admin_key: str = field(repr=False)

    @property
    def vault(self) -> Vault:
        return self.app.storage.vault


@dataclass(frozen=True)
class Access:
    service: Service
    caller: Caller
    workspace: str = ""  # Empty outside any workspace.
    idempotency: Idempotency | None = None

    @classmethod
    async def to(cls, service: Service, caller: Caller, workspace: str) -> "Access":
        caller.require_workspace(workspace)
        if caller.role == "admin" and not await service.app.read(
            partial(service.app.recorder.head, workspace)
        ):
            raise NotFound("workspace", workspace)
        return cls(service, caller, workspace)

    @property
    def app(self) -> Timekept:
        return self.service.app

    @property
    def storage(self) -> Storage:
        return self.service.app.storage

    @property
    def actor(self) -> Actor:
        return self.caller.actor

    def new_id(self) -> str:
        return time_ordered_id(self.app.clock(), secrets.token_hex(16))

    async def get(self, kind: type[A], id: str) -> A:
        return await self.app.get(kind, self.workspace, id)

    async def listed(self, kind: type[A], found: Page) -> list[A]:
        """The aggregates of a page's rows, without any that is damaged."""
        return await self.app.read(
            partial(self.app.repository.readable, kind, [row["stream"] for row in found.rows])
        )

    def change(
        self, tx: Transaction, kind: type[A], id: str, method: Callable[..., Any], *values: Any, **named: Any
    ) -> A:
        """Call one of an aggregate's methods in the caller's name."""

        def command(uow: UnitOfWork) -> A:
            method(aggregate := uow.get(kind, self.workspace, id), uow, *values, **named)
            return aggregate

        return tx.execute(self.actor, command)

    async def command(self, work: Callable[[Transaction], R]) -> R:
        """Run work in the writer, once for each idempotency key."""
        return await self.app.run(partial(self.idempotency.once, work) if self.idempotency else work)

    async def view(self, query: Callable[[Sql], T]) -> T:
        """Query the views, once they show all the workspace's events. Other workspaces' events are not waited for."""
        await self.service.views.wait_for(
            await self.app.read(partial(self.app.recorder.head, self.workspace))
        )
        return await self.storage.views.database.read(query)
