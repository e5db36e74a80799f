"""Keys, and what their holders may do."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import Literal, NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.errors import Forbidden, NotFound
from timekept.domain.values import Actor, Role

CallerRole = Role | Literal["admin", "monitor"]
READERS: tuple[Role, ...] = ("manager", "viewer")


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

    @property
    def manages(self) -> bool:
        """Managers alone see job inputs, and agents' free text, which can echo them."""
        return self.role in ("admin", "manager")

    def may_report_for(self, agent: Agent) -> bool:
        return self.manages or self.key_id == agent.owner_key_id

    def require(self, *roles: CallerRole) -> None:
        """The admin passes always. With no role given, only the admin does."""
        if self.role != "admin" and self.role not in roles:
            needed = f"a {' or '.join(roles)} key" if roles else "the admin key"
            message = f"This needs {needed}; yours is a {self.role} key."
            raise Forbidden(message.replace("a agent", "an agent"))

    def require_workspace(self, workspace: str) -> None:
        """Another workspace looks just like one that does not exist."""
        if self.role == "monitor":
            raise Forbidden("A monitor key opens no workspace. It reads /metrics and /v1/status.")
        if self.role != "admin" and self.workspace != workspace:
            raise NotFound("workspace", workspace)


class ApiKey(NamedTuple):
    """Kept beside the log, which cannot forget, and deleted when the key is revoked."""

    id: str
    position: int  # Orders the list of keys.
    hash: str
    workspace: str | None
    role: CallerRole
    person: str | None
    created_at: datetime

    @property
    def holder(self) -> Caller:
        return Caller(self.id, self.role, self.workspace, self.person)


def key_hash(key: str) -> str:
    """Keys are random and long, so a plain hash is enough."""
    return sha256(key.encode(errors="replace")).hexdigest()
