"""Declaring a run. Schedules and Start now share these checks and this counting."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from timekept.domain.agent import DEFAULT_TIMEOUT_SECONDS, Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import successors, workspaces
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.reasons import KEY_REVOKED, PAUSES
from timekept.domain.run import Run, RunDeclared
from timekept.domain.schedule import Schedule, StoredInput
from timekept.domain.values import EncryptedInput, SuiteRef
from timekept.domain.workspace import Allowance, RunsCounted, Workspace

Obstacle = Literal["no_policy", "no_runs_left"]
_LATE = timedelta(minutes=1)


class Meter:
    """Counts the runs of one command, and records them as one event."""

    def __init__(self, changes: Changes, workspace: str) -> None:
        self.changes = changes
        self.workspace: Workspace = workspaces.get(changes, workspace)
        self._counted: dict[str, Allowance] = {}

    def obstacle(self, agent: Agent, suite: SuiteRef | None) -> Obstacle | None:
        if suite and agent.policy_version is None:
            return "no_policy"
        if self.workspace.next_charge(len(self._counted)) is None:
            return "no_runs_left"
        return None

    def count(self, run_id: str) -> str | None:
        source = self.workspace.next_charge(len(self._counted))
        if source and source != "unmetered":
            self._counted[run_id] = source
        return source

    def record(self) -> None:
        if self._counted:
            self.changes.record(self.workspace, RunsCounted, runs=self._counted)
            self._counted = {}


@dataclass(frozen=True)
class Order:
    """The values of a Start now. A schedule's terms have the same ones."""

    agent: str
    mission_id: str | None = None
    suite: SuiteRef | None = None
    timeout_seconds: int | None = None


def named_agent(changes: Changes, workspace: str, slug: str) -> Agent:
    agent = changes.find(Agent, workspace, slug)
    if agent is None:
        raise Invalid("agent", f"no agent {slug!r} has registered in workspace {workspace}", "unknown_agent")
    return agent


def declare(
    meter: Meter,
    run_id: str,
    agent: Agent,
    *,
    mission_id: str | None,
    suite: SuiteRef | None,
    timeout_seconds: int | None,
    start_at: datetime,
    **origin: Any,
) -> Run:
    """Declare and count a run that has no obstacle. `origin` says who started it, and with which input."""
    changes, workspace = meter.changes, meter.workspace
    timeout_seconds = timeout_seconds or agent.capabilities.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    counted_from = changes.now if changes.now - start_at > _LATE else start_at
    return changes.create(
        Run,
        workspace.id,
        run_id,
        RunDeclared,
        agent=agent.id,
        mission_id=mission_id or workspace.id,
        suite=suite,
        scenario_count=len(workspaces.named_suite(changes, workspace.id, suite).scenarios) if suite else None,
        policy_version=agent.policy_version,
        agent_version=agent.agent_version,
        agent_withdrawals=agent.withdrawals,
        charged_to=meter.count(run_id),
        model_key=workspace.model_key,
        start_at=start_at,
        deadline_at=counted_from + timedelta(seconds=timeout_seconds),
        timeout_seconds=timeout_seconds,
        **origin,
    )


def start_now(changes: Changes, workspace: str, run_id: str, order: Order, input: EncryptedInput) -> Run:
    stored = StoredInput(ciphertext=input.ciphertext, fingerprint=input.fingerprint)
    return _start(changes, workspace, run_id, order, input_digest=input.digest, private=stored)


def start_schedule_now(changes: Changes, schedule: Schedule, run_id: str) -> Run:
    """Start now with a schedule's values. The run is the caller's: the schedule does not notice it."""
    successors.require_none(changes, schedule)
    terms = schedule.terms
    order = Order(terms.agent, terms.mission_id, terms.suite, terms.timeout_seconds)
    return _start(
        changes,
        schedule.workspace,
        run_id,
        order,
        input_digest=schedule.input_digest,
        input_from=schedule.stream,
    )


def _start(changes: Changes, workspace: str, run_id: str, order: Order, **input: Any) -> Run:
    meter = Meter(changes, workspace)
    agent = named_agent(changes, workspace, order.agent)
    if order.suite:
        workspaces.named_suite(changes, workspace, order.suite)
    if not agent.capabilities.can_start:
        raise Refusal("cannot_start", f"Agent {agent.id} does not declare the v2 action job.start.")
    if meter.workspace.has_revoked(agent):
        raise Refusal("agent_key_revoked", " ".join(KEY_REVOKED))
    if obstacle := meter.obstacle(agent, order.suite):
        raise Refusal(obstacle, PAUSES[obstacle][0])
    run = declare(
        meter,
        run_id,
        agent,
        mission_id=order.mission_id,
        suite=order.suite,
        timeout_seconds=order.timeout_seconds,
        start_at=changes.now,
        started_by="person" if changes.actor.kind == "person" else "api_key",
        started_by_id=changes.actor.id,
        user_id=changes.actor.id,
        **input,
    )
    meter.record()
    return run
