"""What people do to schedules."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import occurrences, workspaces
from timekept.domain.commands.declaring import Meter, named_agent
from timekept.domain.errors import Refusal
from timekept.domain.reasons import PAUSES
from timekept.domain.run import Run
from timekept.domain.schedule import (
    PauseReason,
    Schedule,
    ScheduleCancelled,
    ScheduleCorrected,
    ScheduleCreated,
    SchedulePaused,
    ScheduleResumed,
    StoredInput,
)
from timekept.domain.terms import Terms
from timekept.domain.timetable import Timetable
from timekept.domain.values import EncryptedInput
from timekept.domain.workspace import ChargedTo, ModelKey, SlotFreed, SlotTaken

CLOCK_SKEW = timedelta(minutes=1)


@dataclass(frozen=True)
class Preview:
    times: list[datetime]
    description: str
    charged_to: ChargedTo | None
    model_key: ModelKey
    runs_left: int | None
    slots_left: int
    warnings: list[str]


def preview(
    changes: Changes,
    workspace_id: str,
    terms: Terms,
    input: EncryptedInput,
    count: int = 5,
    replacing: Schedule | None = None,
) -> Preview:
    meter = Meter(changes, workspace_id)
    workspace = meter.workspace
    timetable, agent = _plan(changes, workspace_id, terms, input, replacing)
    warnings = [agent.why_not_schedulable]
    for obstacle in dict.fromkeys((meter.obstacle(agent, terms.suite), meter.obstacle(agent, None))):
        if obstacle:
            warnings.append(
                f"{PAUSES[obstacle][0]} Unless that changes, the schedule pauses at its first time."
            )
    if not workspace.slots_left and not replacing:
        warnings.append(_no_slot(workspace_id, workspace.schedule_limit).message)
    return Preview(
        times=timetable.starts_after(changes.now, count),
        description=timetable.describe(),
        charged_to=workspace.next_charge(),
        model_key=workspace.model_key,
        runs_left=workspace.runs_left,
        slots_left=workspace.slots_left,
        warnings=[warning for warning in warnings if warning],
    )


def create(changes: Changes, workspace_id: str, id: str, terms: Terms, input: EncryptedInput) -> Schedule:
    workspace = workspaces.get(changes, workspace_id)
    timetable, agent = _plan(changes, workspace_id, terms, input, None)
    _require_schedulable(agent, "not_schedulable")
    if not workspace.slots_left:
        raise _no_slot(workspace_id, workspace.schedule_limit)
    schedule = _create(changes, workspace_id, id, timetable, input, None)
    changes.record(workspace, SlotTaken, schedule_id=id)
    return schedule


def replace(changes: Changes, old: Schedule, id: str, terms: Terms, input: EncryptedInput) -> Schedule:
    _require_live(old)
    timetable, agent = _plan(changes, old.workspace, terms, input, old)
    pause_reason = old.pause_reason
    if not (pause_reason and terms.agent == old.terms.agent):
        _require_schedulable(agent, "not_schedulable")
    occurrences.skip_undecided(changes, old, "schedule_replaced")
    changes.record(old, ScheduleCancelled, replaced_by=id)
    successor = _create(changes, old.workspace, id, timetable, input, old)
    if pause_reason:
        changes.record(successor, SchedulePaused, agent=terms.agent, reason=pause_reason)
    return successor


def pause(changes: Changes, schedule: Schedule) -> Schedule:
    _require_live(schedule)
    if schedule.status == "active":
        halt(changes, schedule, "manual")
    return schedule


def halt(changes: Changes, schedule: Schedule, reason: PauseReason) -> None:
    """Pause for any reason. A real cause replaces maintenance, so that resuming all leaves it paused."""
    if schedule.status == "active" or schedule.pause_reason == "maintenance" != reason:
        if reason != "too_many_failures":  # For that it pauses itself, at the occurrence that is due.
            occurrences.skip_undecided(changes, schedule, "schedule_paused")
        due_at = occurrences.undecided(changes, schedule)
        changes.record(schedule, SchedulePaused, agent=schedule.terms.agent, reason=reason, due_at=due_at)


def resume(changes: Changes, schedule: Schedule) -> Schedule:
    _require_live(schedule)
    if schedule.status == "paused":
        _require_cause_gone(changes, schedule)
        if schedule.decided_until and schedule.decided_until > changes.now + CLOCK_SKEW:
            _correct(changes, schedule)
        after = max(changes.now, schedule.decided_until or changes.now)
        changes.record(schedule, ScheduleResumed, next_due_at=schedule.next_after(after))
        occurrences.complete_if_done(changes, schedule)
    return schedule


def cancel(changes: Changes, schedule: Schedule) -> Schedule:
    if schedule.status != "cancelled":
        _require_live(schedule)
        occurrences.skip_undecided(changes, schedule, "schedule_cancelled")
        changes.record(schedule, ScheduleCancelled)
        changes.record(workspaces.get(changes, schedule.workspace), SlotFreed, schedule_id=schedule.id)
    return schedule


def pause_all(changes: Changes, schedules: Iterable[Schedule]) -> list[Schedule]:
    active = [schedule for schedule in schedules if schedule.status == "active"]
    for schedule in active:
        halt(changes, schedule, "maintenance")
    return active


def resume_all(changes: Changes, schedules: Iterable[Schedule]) -> list[Schedule]:
    resumed = []
    for schedule in schedules:
        if schedule.pause_reason == "maintenance":
            try:
                resumed.append(resume(changes, schedule))
            except Refusal as refusal:
                unusable = refusal.code == "calendar_unusable"
                halt(changes, schedule, "calendar_unusable" if unusable else "capability_withdrawn")
    return resumed


def _plan(
    changes: Changes, workspace: str, terms: Terms, input: EncryptedInput, old: Schedule | None
) -> tuple[Timetable, Agent]:
    timetable = Timetable.new(
        terms, changes.now, f"{workspace}/{input.fingerprint}", old.timetable if old else None
    )
    agent = named_agent(changes, workspace, terms.agent)
    if terms.suite:
        workspaces.named_suite(changes, workspace, terms.suite)
    return timetable, agent


def _create(
    changes: Changes,
    workspace: str,
    id: str,
    timetable: Timetable,
    input: EncryptedInput,
    old: Schedule | None,
) -> Schedule:
    return changes.create(
        Schedule,
        workspace,
        id,
        ScheduleCreated,
        terms=timetable.terms,
        anchor_at=timetable.anchor_at,
        offset_ms=timetable.offset_ms,
        input_digest=input.digest,
        next_due_at=timetable.next_after(changes.now),
        replaces=old and old.id,
        last_run_id=old and old.last_run_id,
        private=StoredInput(ciphertext=input.ciphertext, fingerprint=input.fingerprint),
    )


def _correct(changes: Changes, schedule: Schedule) -> None:
    """Reopen the times that a wrong clock decided, except those that it fired."""
    fired = set(schedule.already_fired)  # Past ones too, since the clock may step back again.
    run_id = schedule.last_run_id
    while run_id:
        run = changes.get(Run, schedule.workspace, run_id)
        if run.schedule_id != schedule.id or run.due_at is None or run.due_at <= changes.now:
            break
        fired.add(run.due_at)
        run_id = run.previous_run_id
    changes.record(
        schedule, ScheduleCorrected, was_decided_until=schedule.decided_until, already_fired=sorted(fired)
    )


def _require_cause_gone(changes: Changes, schedule: Schedule) -> None:
    agent = changes.get(Agent, schedule.workspace, schedule.terms.agent)
    _require_schedulable(agent, "capability_withdrawn")
    if schedule.pause_reason in ("no_policy", "no_runs_left"):
        obstacle = Meter(changes, schedule.workspace).obstacle(agent, schedule.terms.suite)
        if obstacle:
            raise Refusal(obstacle, " ".join(PAUSES[obstacle]))
    try:
        next(schedule.timetable.runnable_after(changes.now), None)
    except occurrences.UNUSABLE_CALENDAR:
        raise Refusal("calendar_unusable", " ".join(PAUSES["calendar_unusable"])) from None


def _require_schedulable(agent: Agent, code: str) -> None:
    if why := agent.why_not_schedulable:
        raise Refusal(code, why)


def _require_live(schedule: Schedule) -> None:
    if not schedule.is_live:
        raise Refusal(
            f"schedule_{schedule.status}", f"The schedule is {schedule.status}, which is permanent."
        )


def _no_slot(workspace: str, limit: int) -> Refusal:
    return Refusal(
        "schedule_limit_reached",
        f"The workspace has reached its limit of {limit} active or paused schedules. Cancel one, or have an "
        f"admin raise schedule_limit: timekept workspace set {workspace} --schedule-limit {limit + 5}",
    )
