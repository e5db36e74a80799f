"""The schedules that took a replaced one's place."""

from timekept.domain.changes import Changes
from timekept.domain.errors import Refusal
from timekept.domain.schedule import Schedule


def latest(changes: Changes, schedule: Schedule) -> Schedule:
    """The schedule itself, unless it was replaced."""
    while schedule.replaced_by:
        schedule = changes.get(Schedule, schedule.workspace, schedule.replaced_by)
    return schedule


def require_none(changes: Changes, schedule: Schedule) -> None:
    """Whoever commands a replaced schedule has not seen the replacement, and means the one that fires now."""
    if successor := schedule.replaced_by:
        last = latest(changes, schedule).id
        since = "" if last == successor else f", and since then by {last}"
        message = f"The schedule was replaced by {successor}{since}. Nothing was changed: use that one."
        raise Refusal("schedule_replaced", message, replaced_by=successor)
