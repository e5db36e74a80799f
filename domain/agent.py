"""An agent: what its newest registration says, and its policy version."""

from dataclasses import dataclass, field
from typing import ClassVar

from timekept.domain.base import Aggregate, Event
from timekept.domain.values import Value

DEFAULT_TIMEOUT_SECONDS = 3600


class Capabilities(Value):
    protocol: int
    scheduled_start: bool = False
    can_start: bool = False
    can_stop: bool = False
    sync_action: str | None = None
    timeout_seconds: int | None = None


class Contact(Value):
    """Where an agent listens, and what it calls itself."""

    name: str
    endpoint: str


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


class AgentRegistered(Event[Agent]):
    """An agent registered, for the first time or again. This one replaces all earlier ones."""

    TOPIC = "agent.registered"
    owner_key_id: str
    capabilities: Capabilities
    agent_version: str | None = None
    private: Contact | None = None

    def create(self, workspace: str, id: str) -> Agent:
        return Agent(
            workspace=workspace,
            id=id,
            owner_key_id=self.owner_key_id,
            capabilities=self.capabilities,
            agent_version=self.agent_version,
            contact=self.private,
        )

    def apply(self, agent: Agent) -> None:
        if agent.capabilities.scheduled_start and not self.capabilities.scheduled_start:
            agent.withdrawals += 1
        agent.owner_key_id = self.owner_key_id
        agent.capabilities = self.capabilities
        agent.agent_version = self.agent_version
        agent.contact = self.private


class PolicySaved(Event[Agent]):
    """Runs declared from now on carry this policy version."""

    TOPIC = "agent.policy_saved"
    policy_version: str

    def apply(self, agent: Agent) -> None:
        agent.policy_version = self.policy_version


class BaselineSet(Event[Agent]):
    """A completed suite run became the one that the next is compared with."""

    TOPIC = "agent.baseline_set"
    suite_id: str
    run_id: str

    def apply(self, agent: Agent) -> None:
        agent.baselines = {**agent.baselines, self.suite_id: self.run_id}
