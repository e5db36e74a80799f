"""What people do to schedules."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import correcting, occurrences, successors, workspaces
from timekept.domain.commands.declaring import Meter, named_agent
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.reasons import KEY_REVOKED, PAUSES
from timekept.domain.schedule import (
    PauseReason,
    Schedule,
    ScheduleCancelled,
    ScheduleCreated,
    SchedulePaused,
    ScheduleResumed,
    StoredInput,
    next_unfired,
)
from timekept.domain.terms import Terms
from timekept.domain.timetable import Timetable
from timekept.domain.values import EncryptedInput
from timekept.domain.workspace import ChargedTo, ModelKey, SlotFreed, SlotTaken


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
    """It makes the schedule in order to ask it for its times, so the caller must keep none of the changes."""
    meter = Meter(changes, workspace_id)
    workspace = meter.workspace
    if replacing:
        _require_live(changes, replacing)
        correcting.correct(changes, replacing)
    timetable, agent = _plan(changes, workspace_id, terms, input, replacing)
    times = _create(changes, workspace_id, "preview", timetable, input, replacing).next_starts(
        changes.now, count
    )
    warnings = [agent.why_not_schedulable, *timetable.warnings(changes.now, times)]
    if workspace.has_revoked(agent):
        warnings.append(" ".join(KEY_REVOKED))
    for obstacle in dict.fromkeys((meter.obstacle(agent, terms.suite), meter.obstacle(agent, None))):
        if obstacle:
            warnings.append(
                f"{PAUSES[obstacle][0]} Unless that changes, the schedule pauses at its first time."
            )
    if not workspace.slots_left and not replacing:
        warnings.append(_no_slot(workspace_id, workspace.schedule_limit).message)
    return Preview(
        times=times,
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
    _require_live(changes, old)
    timetable, agent = _plan(changes, old.workspace, terms, input, old)
    pause_reason, pause = old.pause_reason, {"paused_at": old.paused_at, "paused_by": old.paused_by}
    if not (pause_reason and terms.agent == old.terms.agent):
        _require_schedulable(agent, "not_schedulable")
    correcting.correct(changes, old)
    occurrences.skip_undecided(changes, old, "schedule_replaced")
    changes.record(old, ScheduleCancelled, replaced_by=id)
    successor = _create(changes, old.workspace, id, timetable, input, old)
    if pause_reason:
        changes.record(successor, SchedulePaused, agent=terms.agent, reason=pause_reason, **pause)
    return successor


def pause(changes: Changes, schedule: Schedule) -> Schedule:
    _require_live(changes, schedule)
    halt(changes, schedule, "manual")
    return schedule


def halt(changes: Changes, schedule: Schedule, reason: PauseReason) -> None:
    """Pause for any reason. Any other reason replaces maintenance, so that resuming all leaves it paused."""
    if schedule.status == "active" or schedule.pause_reason == "maintenance" != reason:
        if reason != "too_many_failures":  # For that it pauses itself, at the occurrence that is due.
            occurrences.skip_undecided(changes, schedule, "schedule_paused")
        due_at = occurrences.undecided(changes, schedule)
        changes.record(schedule, SchedulePaused, agent=schedule.terms.agent, reason=reason, due_at=due_at)


def resume(changes: Changes, schedule: Schedule) -> Schedule:
    _require_live(changes, schedule)
    if schedule.status == "paused":
        _require_cause_gone(changes, schedule)
        correcting.correct(changes, schedule)
        after = max(changes.now, schedule.decided_until or changes.now)
        changes.record(schedule, ScheduleResumed, next_due_at=schedule.next_after(after))
        occurrences.complete_if_done(changes, schedule)
    return schedule


def cancel(changes: Changes, schedule: Schedule) -> Schedule:
    if schedule.status != "cancelled" or schedule.replaced_by:
        _require_live(changes, schedule)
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
    decided_until, fired = (old.decided_until, old.already_fired) if old else (None, ())
    next_due_at = next_unfired(timetable, max(changes.now, decided_until or changes.now), fired)
    if next_due_at is None:
        raise Invalid("calendar", "has only times that the schedule has already decided")
    keeps_count = old and old.terms.max_runs and old.terms.max_runs == timetable.terms.max_runs
    return changes.create(
        Schedule,
        workspace,
        id,
        ScheduleCreated,
        terms=timetable.terms,
        anchor_at=timetable.anchor_at,
        offset_ms=timetable.offset_ms,
        input_digest=input.digest,
        next_due_at=next_due_at,
        replaces=old and old.id,
        last_run_id=old and old.last_run_id,
        decided_until=decided_until,
        already_fired=fired or None,
        runs_fired=old.runs_fired if old and keeps_count else None,
        private=StoredInput(ciphertext=input.ciphertext, fingerprint=input.fingerprint),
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


def _require_live(changes: Changes, schedule: Schedule) -> None:
    successors.require_none(changes, schedule)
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
