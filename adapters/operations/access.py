"""Who is asking, and what they may do. Every operation takes an `Access`, whichever interface calls it."""

import hmac
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Literal, TypeVar

from pydantic import BaseModel

from timekept.adapters.operations.idempotency import Idempotency
from timekept.adapters.service import Service
from timekept.adapters.store import log
from timekept.adapters.store.schema import mark
from timekept.adapters.store.transaction import Transaction
from timekept.domain.errors import Forbidden, NotFound
from timekept.domain.ids import fresh_id
from timekept.domain.values import Actor, Role
from timekept.domain.workspace import Workspace
from timekept.projections.tables import Sql

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)
CallerRole = Role | Literal["admin", "monitor"]
READERS: tuple[Role, ...] = ("manager", "viewer")
_CALLER = "SELECT id, role, workspace, person FROM keys WHERE {} = ?"


@dataclass(frozen=True)
class Caller:
    key_id: str
    role: CallerRole
    workspace: str | None = None  # A monitor has none either, so None does not mean the admin.
    person: str | None = None

    @cached_property
    def actor(self) -> Actor:
        if self.role == "agent":
            return Actor(kind="agent", id=self.key_id)
        if self.person:
            return Actor(kind="person", id=self.person, key_id=self.key_id)
        return Actor(kind="api_key", id=self.key_id)

    def require(self, *roles: CallerRole) -> None:
        """The admin passes always. With no role given, only the admin does."""
        if self.role != "admin" and self.role not in roles:
            needed = f"a {' or '.join(roles)} key" if roles else "the admin key"
            raise Forbidden(
                f"This needs {needed}; yours is a {self.role} key.".replace("a agent", "an agent")
            )


def key_hash(key: str) -> str:
    """Keys are random and long, so a plain hash is enough."""
    return sha256(key.encode(errors="replace")).hexdigest()


def admin_key_id(service: Service) -> str:
    """It changes with the key, so a new admin key revokes the old one."""
    return f"admin-{service.vault.fingerprint(service.storage.admin_key.encode())[:8]}"


async def caller_with_key(service: Service, key: str) -> Caller | None:
    # A header cannot carry the final newline of a key that was read from a file.
    if hmac.compare_digest(key_hash(key), key_hash(service.storage.admin_key.strip())):
        return Caller(admin_key_id(service), "admin")
    return await service.store.database.read(lambda sql: _stored_caller(sql, "hash", key_hash(key)))


def caller_with_id(service: Service, sql: Sql, key_id: str) -> Caller | None:
    """None once the key is revoked."""
    return Caller(key_id, "admin") if key_id == admin_key_id(service) else _stored_caller(sql, "id", key_id)


def _stored_caller(sql: Sql, column: str, value: str) -> Caller | None:
    return next((Caller(*row) for row in sql.all(_CALLER.format(column), (value,))), None)


@dataclass(frozen=True)
class Access:
    service: Service
    caller: Caller
    workspace: str = ""  # Empty outside any workspace.
    idempotency: Idempotency | None = None

    @classmethod
    async def to(
        cls, service: Service, caller: Caller, workspace: str, idempotency: Idempotency | None = None
    ) -> "Access":
        """Another workspace looks just like one that does not exist."""
        if caller.role == "monitor":
            raise Forbidden("A monitor key opens no workspace. It reads /metrics and /v1/status.")
        if caller.role != "admin":
            if caller.workspace != workspace:
                raise NotFound("workspace", workspace)
        elif workspace not in service.known_workspaces:
            await service.store.get(Workspace, workspace, workspace)
            service.known_workspaces.add(workspace)
        return cls(service, caller, workspace, idempotency)

    @property
    def actor(self) -> Actor:
        return self.caller.actor

    @property
    def manages(self) -> bool:
        """Managers alone see job inputs, and agents' free text, which can echo them."""
        return self.caller.role in ("admin", "manager")

    def new_id(self) -> str:
        return fresh_id(self.service.clock(), secrets.token_hex(16))

    async def command(self, work: Callable[[Transaction], R]) -> R:
        """Run work in the store, once for each idempotency key."""
        idempotency = self.idempotency
        if idempotency is None:
            return await self.service.store.run(work)
        return await self.service.store.run(
            lambda transaction: idempotency.once(transaction, self.service.vault, work)
        )

    async def read(self, query: Callable[[Sql], T]) -> T:
        """Query the log's database."""
        return await self.service.store.database.read(query)

    async def view(self, query: Callable[[Sql], T], *, latest: bool = False) -> T:
        """Query up-to-date views. During a burst they need only show callers' commands, unless `latest`."""
        may_lag = self.service.rush.is_on and not latest
        position = await self.read(lambda sql: mark(sql, "command") if may_lag else log.head(sql))
        return await self.service.views.read(position, self.workspace, query)
