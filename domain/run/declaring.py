"""Declaring a run. Schedules and Start now share these checks and this counting."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.errors import Refusal
from timekept.domain.grading.suite import scenarios_of
from timekept.domain.reasons import KEY_REVOKED, PAUSES
from timekept.domain.run.events import RunDeclared
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import EncryptedInput, SuiteRef
from timekept.domain.workspace.meter import Meter

DEFAULT_TIMEOUT_SECONDS = 3600
_LATE = timedelta(minutes=1)


class RunRequest(NamedTuple):
    """The values of a Start now. A schedule's spec has the same ones."""

    agent: str
    mission_id: str | None = None
    suite: SuiteRef | None = None
    timeout_seconds: int | None = None


def declare(
    meter: Meter, run_id: str, agent: Agent, request: RunRequest | Spec, *, start_at: datetime, **origin: Any
) -> Run:
    """Declare and count a run that has no obstacle. `origin` says who started it, and with which input."""
    uow, workspace, suite = meter.uow, meter.workspace, request.suite
    timeout_seconds = request.timeout_seconds or agent.capabilities.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    counted_from = uow.now if uow.now - start_at > _LATE else start_at
    return uow.create(
        Run,
        workspace.id,
        run_id,
        RunDeclared,
        agent=agent.id,
        mission_id=request.mission_id or workspace.id,
        suite=suite,
        scenario_count=len(scenarios_of(uow, workspace.id, suite)) if suite else None,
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


def start_now(
    uow: UnitOfWork, workspace: str, run_id: str, request: RunRequest, input: EncryptedInput
) -> Run:
    return _start(uow, workspace, run_id, request, input_digest=input.digest, private=input.stored)


def start_schedule_now(uow: UnitOfWork, schedule: Schedule, run_id: str) -> Run:
    """Start now with a schedule's values. The run is the caller's: the schedule does not notice it."""
    schedule.require_not_replaced(uow)
    input = {"input_digest": schedule.input_digest, "input_from": schedule.stream}
    return _start(uow, schedule.workspace, run_id, schedule.spec, **input)


def _start(uow: UnitOfWork, workspace: str, run_id: str, request: RunRequest | Spec, **input: Any) -> Run:
    meter = Meter(uow, workspace)
    agent = Agent.named(uow, workspace, request.agent)
    scenarios_of(uow, workspace, request.suite)
    if not agent.capabilities.can_start:
        raise Refusal("cannot_start", f"Agent {agent.id} does not declare the v2 action job.start.")
    if agent.is_revoked(uow):
        raise Refusal("agent_key_revoked", " ".join(KEY_REVOKED))
    if obstacle := meter.obstacle(agent, request.suite):
        raise Refusal(obstacle, PAUSES[obstacle][0])
    run = declare(
        meter,
        run_id,
        agent,
        request,
        start_at=uow.now,
        started_by="person" if uow.actor.kind == "person" else "api_key",
        started_by_id=uow.actor.id,
        user_id=uow.actor.id,
        **input,
    )
    meter.record()
    return run
