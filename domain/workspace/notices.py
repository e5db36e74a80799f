"""Which events are worth a webhook, and what it says about them."""

from typing import Literal, NamedTuple

from timekept.domain.aggregate import AnyEvent
from timekept.domain.grading.events import RunReported
from timekept.domain.reasons import PAUSES, RUNS
from timekept.domain.run.events import FAILURES, RunFinished, RunOverdue
from timekept.domain.schedule.events import PAUSES_BY_PEOPLE, SchedulePaused
from timekept.domain.streams import split_stream

Topic = Literal["schedule.paused", "run.failed", "run.overdue", "run.regressed"]
WATCHED = tuple(event.TOPIC for event in (SchedulePaused, RunFinished, RunOverdue, RunReported))


class Notice(NamedTuple):
    topic: Topic
    message: str


def notice_of(event: AnyEvent, schedule_name: str | None = None) -> Notice | None:
    topic: Topic
    match event:
        case SchedulePaused() if event.reason not in PAUSES_BY_PEOPLE:
            topic, what = "schedule.paused", f"paused. {' '.join(PAUSES[event.reason])}"
        case RunFinished() if event.status in FAILURES:
            topic, what = "run.failed", f"ended as {event.status}. {RUNS.get(event.reason, '')}".rstrip()
        case RunOverdue():
            topic, what = "run.overdue", "is past its timeout and still going."
        case RunReported(comparison=comparison) if comparison and comparison.regressed:
            topic, what = "run.regressed", f"regressed on {len(comparison.regressed)} of its scenarios."
        case _:
            return None
    # People pass the message on to a chat without the event, so it says which one it means.
    workspace, kind, id = split_stream(event.originator_id)
    named = f' ("{schedule_name}")' if schedule_name else ""
    return Notice(topic, f"The {kind} {id}{named} of {event.agent} in workspace {workspace} {what}")


def schedule_of(event: AnyEvent) -> str | None:
    """The id of the schedule that a watched event is about."""
    return (
        event.schedule_id if isinstance(event, RunFinished | RunOverdue | RunReported) else event.aggregate_id
    )
