"""An agent: what its newest registration says, and its policy version."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

from timekept.domain.agent.events import Capabilities, Contact, PolicySaved
from timekept.domain.aggregate import Aggregate
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.workspace.workspace import Workspace


@dataclass(slots=True)
class Agent(Aggregate):
    KIND: ClassVar[str] = "agent"

    owner_key_id: str
    capabilities: Capabilities
    agent_version: str | None
    contact: Contact | None
    withdrawals: int = 0  # How often it has stopped allowing scheduling.
    policy_version: str | None = None
    baselines: dict[str, str] = field(default_factory=dict)  # Suite id -> the run to compare with.

    @classmethod
    def named(cls, uow: UnitOfWork, workspace: str, slug: str) -> Self:
        """The agent that a request's body names."""
        if agent := uow.find(cls, workspace, slug):
            return agent
        raise Invalid("agent", f"no agent {slug!r} has registered in workspace {workspace}", "unknown_agent")

    @property
    def why_not_schedulable(self) -> str | None:
        if self.capabilities.scheduled_start:
            return None
        if self.capabilities.protocol < 2:
            return (
                f"Agent {self.id} uses the v1 protocol, which cannot be scheduled. Give it a v2 "
                "registration with scheduled_start=True and the action job.start, and restart it."
            )
        return (
            f"Agent {self.id} does not allow scheduling. Set scheduled_start=True in its registration, "
            "declare the action job.start, and restart it."
        )

    def require_schedulable(self, code: str = "not_schedulable") -> None:
        if why := self.why_not_schedulable:
            raise Refusal(code, why)

    def is_revoked(self, uow: UnitOfWork) -> bool:
        """Asked of the agent as it was when a call left, this says whether to ignore the reply."""
        return Workspace.get(uow, self.workspace).has_revoked(self)

    def save_policy(self, uow: UnitOfWork, version: str) -> None:
        if self.policy_version != version:
            uow.record(self, PolicySaved, policy_version=version)
