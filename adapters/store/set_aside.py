"""What the loops have put off because it cannot be read."""

from timekept.adapters.store import log, tickets
from timekept.projections import due_times
from timekept.projections.tables import Sql

_MOST_LISTED = 50


def streams(sql: Sql) -> list[str]:
    suspects = log.load_each(sql, due_times.found_unreadable(sql, _MOST_LISTED))
    schedules = [stream for stream, found in suspects.items() if isinstance(found, log.Damaged)]
    return sorted(schedules + tickets.set_aside(sql, _MOST_LISTED))
