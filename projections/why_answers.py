"""The one sentence with which `why` answers each case."""

from datetime import datetime

from timekept.domain.aggregate import AnyEvent
from timekept.domain.calendar.calendars import in_words
from timekept.domain.calendar.exclusions import Excluded
from timekept.domain.reasons import PAUSES, RUNS
from timekept.domain.run.run import Run
from timekept.domain.schedule import events
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.values import Actor

_STATES = {
    "declared": "is waiting for the agent to take it",
    "running": "is still going",
    "completed": "completed",
    "failed": "failed",
    "cancelled": "was cancelled",
    "failed_to_start": "failed to start",
    "timed_out": "timed out",
    "unconfirmed": "ended unconfirmed",
}
_COMMANDS = {"schedule_paused": "paused", "schedule_cancelled": "cancelled", "schedule_replaced": "replaced"}
_WRONG_CLOCK = ", as decided by a clock that ran ahead; a correction reopens that time"


def who(actor: Actor) -> str:
    names = {
        "person": "{}",
        "api_key": "the key {}",
        "agent": "the agent with the key {}",
        "system": "the {}",
    }
    return names[actor.kind].format(actor.id)


def fired(event: events.ScheduleFired, run: Run, *, by_wrong_clock: bool) -> str:
    how = ""
    if by_wrong_clock:
        how = " by a clock that ran ahead, so it does not fire again"
    elif (delay := int((event.at - event.due_at).total_seconds())) >= 1:
        how = f", {delay:,} s later" + (" because of its spread" if run.start_at > event.due_at else "")
    return f"It fired for {in_words(event.due_at)}{how}, and its run {run.id} {_state(run)}."


def skipped(event: events.ScheduleSkipped, blocker: Run | None, now: datetime) -> str:
    if blocker:
        cause = f"the previous run, {blocker.id}, was still going"
    elif event.reason in _COMMANDS:
        cause = f"{who(event.actor)} {_COMMANDS[event.reason]} the schedule before the clock had fired it"
    elif event.reason == "agent_key_revoked":
        cause = "the key that registered the agent was revoked"
    else:
        cause = _exclusion(event.holiday)
    return f"It was skipped on {in_words(event.due_at)} because {cause}{_if_ahead(event.due_at, now)}."


def missed(due_at: datetime, event: events.ScheduleMissed, now: datetime) -> str:
    if due_at > now:
        return f"It is recorded as missed on {in_words(due_at)}{_WRONG_CLOCK}."
    return (
        f"It was missed on {in_words(due_at)} because no clock reached the schedule from {in_words(event.due_at)} "
        f"until {in_words(event.at)}, and missed runs are not caught up."
    )


def paused_itself(due_at: datetime, event: events.SchedulePaused) -> str:
    return (
        f"It did not run on {in_words(due_at)} but paused itself, because {_clause(PAUSES[event.reason][0])}."
    )


def during_pause(
    due_at: datetime, pause: events.SchedulePaused, resume: AnyEvent | None, now: datetime
) -> str:
    since = in_words(pause.paused_at or pause.at)
    if pause.reason in events.PAUSES_BY_PEOPLE:
        purpose = " for maintenance" if pause.reason == "maintenance" else ""
        cause = f"{who(pause.paused_by or pause.actor)} paused it{purpose} on {since}"
    else:
        cause = f"it was paused on {since} ({_clause(PAUSES[pause.reason][0])})"
    if resume:
        cause += f", and {who(resume.actor)} resumed it only on {in_words(resume.at)}"
    elif due_at > now:
        cause += ", unless it is resumed before then"
    return f"{_no_run(due_at, now)} because {cause}."


def before_creation(moment: datetime, schedule: Schedule) -> str:
    instead = f", to replace {schedule.replaces}" if schedule.replaces else ""
    return (
        f"It did not run on {in_words(moment)} because {who(schedule.created_by)} created the schedule "
        f"only on {in_words(schedule.created_at)}{instead}."
    )


def inherited(due_at: datetime, schedule: Schedule) -> str:
    return (
        f"It does not run on {in_words(due_at)} because the schedule that it replaces, {schedule.replaces}, "
        "had decided that time already."
    )


def after_end(
    moment: datetime, end: events.ScheduleCancelled | events.ScheduleCompleted, spec: Spec, now: datetime
) -> str:
    if isinstance(end, events.ScheduleCompleted):
        left = "no time left"
        if end.reason == "max_runs_reached":
            left = f"its max_runs of {spec.max_runs} reached"
        elif spec.ends_at:
            left += f" up to its ends_at, {in_words(spec.ends_at)}"
        cause = f"the schedule completed on {in_words(end.at)}, with {left}"
    elif end.replaced_by:
        cause = f"{who(end.actor)} replaced the schedule with {end.replaced_by} on {in_words(end.at)}"
    else:
        cause = f"{who(end.actor)} cancelled the schedule on {in_words(end.at)}"
    return f"{_no_run(moment, now)} because {cause}."


def not_due(moment: datetime, spec: Spec, previous: datetime | None, following: datetime | None) -> str:
    nearest = [in_words(each) for each in (previous, following) if each]
    hint = ("", "; the nearest is {}", "; the nearest are {} and {}")[len(nearest)].format(*nearest)
    if spec.starts_at and moment < spec.starts_at:
        return f"{in_words(moment)} is before the schedule's starts_at, so it is not a due time{hint}."
    if spec.ends_at and moment > spec.ends_at:
        return f"{in_words(moment)} is after the schedule's ends_at, so it is not a due time{hint}."
    return f"{in_words(moment)} is not one of the schedule's due times{hint}."


def calendar_unusable(moment: datetime) -> str:
    return f"Nothing is recorded for {in_words(moment)}, and {_clause(PAUSES['calendar_unusable'][0])}."


def undecided(due_at: datetime, *, is_backup: bool) -> str:
    if is_backup:
        return (
            f"It fell due on {in_words(due_at)} and has no decision here: this store is a backup, and decides "
            "nothing until an admin runs `timekept restore confirm`."
        )
    return (
        f"It fell due on {in_words(due_at)} and has no decision yet: the clock is waiting for the agent's word "
        "on the previous run, or is behind, or is not running."
    )


def upcoming(due_at: datetime, start_at: datetime, excluded: Excluded | None, schedule: Schedule) -> str:
    if excluded:
        return f"It will be skipped on {in_words(due_at)} because {_exclusion(excluded.holiday)}."
    spread = f", and its spread starts it on {in_words(start_at)}" if start_at > due_at else ""
    max_runs = schedule.spec.max_runs
    limit = ""
    if max_runs and due_at != schedule.next_due_at:
        limit = f", unless it reaches its max_runs first ({schedule.runs_left} left)"
    return f"It is still to come: it is due on {in_words(due_at)}{spread}{limit}."


def _state(run: Run) -> str:
    if run.overdue:
        return "is still going, past its timeout"
    explained = run.status not in ("completed", "failed", "timed_out") and run.reason in RUNS
    return _STATES[run.status] + (f" ({_clause(RUNS[str(run.reason)])})" if explained else "")


def _exclusion(holiday: str | None) -> str:
    return f"that day is a public holiday ({holiday})" if holiday else "that date is excluded"


def _no_run(moment: datetime, now: datetime) -> str:
    return f"It {'will' if moment > now else 'did'} not run on {in_words(moment)}"


def _if_ahead(moment: datetime, now: datetime) -> str:
    return _WRONG_CLOCK if moment > now else ""


def _clause(sentences: str) -> str:
    """The first sentence, to stand within another."""
    first = sentences.partition(". ")[0].removesuffix(".")
    return first[0].lower() + first[1:]
