"""What can happen to an agent."""

from typing import TYPE_CHECKING, Any

from timekept.domain.aggregate import Event
from timekept.domain.values import Value

if TYPE_CHECKING:
    from timekept.domain.agent.agent import Agent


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


class AgentRegistered(Event["Agent"]):
    """An agent registered, for the first time or again. This one replaces all earlier ones."""

    TOPIC = "agent.registered"
    owner_key_id: str
    capabilities: Capabilities
    agent_version: str | None = None
    private: Contact | None = None

    def derived(self) -> dict[str, Any]:
        return {"contact": self.private}

    def apply(self, agent: "Agent") -> None:
        if agent.capabilities.scheduled_start and not self.capabilities.scheduled_start:
            agent.withdrawals += 1
        agent.owner_key_id = self.owner_key_id
        agent.capabilities = self.capabilities
        agent.agent_version = self.agent_version
        agent.contact = self.private


class PolicySaved(Event["Agent"]):
    """Runs declared from now on carry this policy version."""

    TOPIC = "agent.policy_saved"
    policy_version: str

    def apply(self, agent: "Agent") -> None:
        agent.policy_version = self.policy_version


class BaselineSet(Event["Agent"]):
    """A completed suite run became the one that the next is compared with."""

    TOPIC = "agent.baseline_set"
    suite_id: str
    run_id: str

    def apply(self, agent: "Agent") -> None:
        agent.baselines = {**agent.baselines, self.suite_id: self.run_id}
