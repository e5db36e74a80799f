"""Registering an agent, and what a withdrawn capability does to its schedules."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.agent.events import AgentRegistered, Capabilities, Contact
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.workspace.workspace import Workspace


class Registration(NamedTuple):
    slug: str
    capabilities: Capabilities
    agent_version: str | None
    contact: Contact


def register(
    uow: UnitOfWork,
    workspace: str,
    registration: Registration,
    *,
    key_id: str,
    key_is_live: Callable[[str], bool],
    live_schedules: Callable[[str], Iterable[str]],
) -> Agent:
    Workspace.get(uow, workspace)
    slug, capabilities, version, contact = registration
    if capabilities.scheduled_start and not capabilities.can_start:
        raise Invalid("capabilities.scheduled_start", f"agent {slug} must also declare the action job.start")
    facts = {
        "owner_key_id": key_id,
        "capabilities": capabilities,
        "agent_version": version,
        "private": contact,
    }
    agent = uow.find(Agent, workspace, slug)
    if agent is None:
        return uow.create(Agent, workspace, slug, AgentRegistered, **facts)
    if (owner := agent.owner_key_id) != key_id and key_is_live(owner):
        message = f"Agent {slug} belongs to the key {owner}. Register with it, or revoke it first."
        raise Refusal("slug_taken", message)
    withdrawn = agent.capabilities.scheduled_start and not capabilities.scheduled_start
    uow.record(agent, AgentRegistered, **facts)
    for stream in live_schedules(slug) if withdrawn else ():
        uow.at(Schedule, stream).pause(uow, "capability_withdrawn")
    return agent
