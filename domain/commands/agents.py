"""Commands on agents."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from timekept.domain.agent import Agent, AgentRegistered, Capabilities, Contact, PolicySaved
from timekept.domain.changes import Changes
from timekept.domain.commands import schedules, workspaces
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.schedule import Schedule


@dataclass(frozen=True)
class Registration:
    slug: str
    capabilities: Capabilities
    agent_version: str | None
    contact: Contact


def register(
    changes: Changes,
    workspace: str,
    registration: Registration,
    *,
    key_id: str,
    key_is_live: Callable[[str], bool],
    live_schedules: Callable[[str], Iterable[str]],
) -> Agent:
    workspaces.get(changes, workspace)
    slug, capabilities = registration.slug, registration.capabilities
    if capabilities.scheduled_start and not capabilities.can_start:
        raise Invalid("capabilities.scheduled_start", f"agent {slug} must also declare the action job.start")
    facts = {
        "owner_key_id": key_id,
        "capabilities": capabilities,
        "agent_version": registration.agent_version,
        "private": registration.contact,
    }
    agent = changes.find(Agent, workspace, slug)
    if agent is None:
        return changes.create(Agent, workspace, slug, AgentRegistered, **facts)
    if agent.owner_key_id != key_id and key_is_live(agent.owner_key_id):
        message = (
            f"Agent {slug} belongs to the key {agent.owner_key_id}. Register with it, or revoke it first."
        )
        raise Refusal("slug_taken", message)
    withdrawn = agent.capabilities.scheduled_start and not capabilities.scheduled_start
    changes.record(agent, AgentRegistered, **facts)
    if withdrawn:
        for stream in live_schedules(slug):
            schedules.halt(changes, changes.at(Schedule, stream), "capability_withdrawn")
    return agent


def save_policy(changes: Changes, workspace: str, slug: str, version: str) -> Agent:
    agent = changes.get(Agent, workspace, slug)
    if agent.policy_version != version:
        changes.record(agent, PolicySaved, policy_version=version)
    return agent
