"""Tickets: for each run that needs work, when it is next due and who is at it.

They are written in the same commit as the run's events, but retries and leases are not history.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from timekept.adapters.store.schema import TICKETS
from timekept.domain.agent import Agent
from timekept.domain.run import Run, RunDeclared
from timekept.projections.tables import Rows, Sql, one

# "poll" is a routine look. "close" is a timeout, a stop or a last sync, which a burst does not hold up.
Phase = Literal["start", "poll", "close"]
_COLUMNS = ", ".join(f"t.{name}" for name in TICKETS.columns)
_WIDTH = len(TICKETS.columns)
# Nothing is planned this far ahead, so such a time was written by a clock that ran ahead.
_FAR_AHEAD_SECONDS = 600


class Ticket(NamedTuple):
    stream: str
    agent: str
    phase: Phase
    next_at: float
    holder: str | None
    attempts: int
    error_count: int
    first_at: float | None
    job_may_exist: int
    problem: str | None
    job_id: str | None

    @property
    def may_have_arrived(self) -> bool:
        """A lease that was never handed back may stand for a call that got through."""
        return bool(self.job_may_exist or self.holder)


def issue(rows: Rows, run: Run, phase: Phase, next_at: float) -> None:
    agent = Agent.stream_of(run.workspace, run.agent)
    rows.put(
        run.stream, agent=agent, phase=phase, next_at=next_at, attempts=0, error_count=0, job_may_exist=0
    )


def first(event: RunDeclared, next_at: float) -> Ticket:
    agent = Agent.stream_of(event.workspace, event.agent)
    return Ticket(event.originator_id, agent, "start", next_at, None, 0, 0, None, 0, None, None)


def named(sql: Sql, streams: Sequence[str]) -> list[Ticket]:
    query = f"SELECT {_COLUMNS} FROM batch CROSS JOIN tickets t WHERE t.stream = batch.stream"
    rows = sql.batch({"stream": "text"}, [(stream,) for stream in streams], query, width=_WIDTH)
    return list(map(Ticket._make, rows))


def held_by(sql: Sql, node: str, streams: Sequence[str]) -> set[str]:
    query = "SELECT t.stream FROM batch CROSS JOIN tickets t WHERE t.stream = batch.stream AND t.holder = ?"
    rows = sql.batch({"stream": "text"}, [(stream,) for stream in streams], query, (node,), width=1)
    return {stream for (stream,) in rows}


def due(sql: Sql, phase: Phase, now: float, limit: int) -> list[Ticket]:
    query = f"SELECT {_COLUMNS} FROM tickets t WHERE phase = ? AND next_at {{}} ? ORDER BY next_at LIMIT ?"
    rows = sql.all(query.format("<="), (phase, now, limit), width=_WIDTH)
    if len(rows) < limit:
        rows += sql.all(query.format(">"), (phase, now + _FAR_AHEAD_SECONDS, limit - len(rows)))
    return list(map(Ticket._make, rows))


def seconds_until_due(sql: Sql, phase: Phase, now: float) -> float:
    bound = "(SELECT {}(next_at) FROM tickets WHERE phase = ?)"
    bounds = f"SELECT {bound.format('min')}, {bound.format('max')}"
    earliest, latest = sql.all(bounds, (phase, phase))[0]
    if earliest is None:
        return float("inf")
    return 0.0 if latest > now + _FAR_AHEAD_SECONDS else float(earliest - now)


def with_job_id(sql: Sql, workspace: str, job_id: str) -> list[str]:
    """The open runs, oldest first, whose agent gave their job this id of its own."""
    streams = sql.all("SELECT stream FROM tickets WHERE job_id = ?", (job_id,))
    return sorted(stream for (stream,) in streams if stream.startswith(f"{workspace}/"))


def agents_being_called(sql: Sql, workspace: str) -> list[str]:
    query = (
        "SELECT DISTINCT agent FROM tickets WHERE stream > ? AND stream < ? AND attempts > 0 "
        "AND phase || '' = 'start'"  # Keeps the planner off the index on phase, which spans all workspaces.
    )
    return [agent for (agent,) in sql.all(query, (f"{workspace}/", f"{workspace}0"))]


def expire_leases(sql: Sql, now: float) -> None:
    """For a process that has the store to itself: whoever held a lease is gone."""
    sql.execute(
        "UPDATE tickets SET next_at = ? WHERE holder IS NOT NULL OR (phase = 'start' AND attempts = 0)",
        (now,),
    )


def count(sql: Sql, phase: Phase) -> int:
    return int(one(sql, "SELECT count(*) FROM tickets WHERE phase = ?", (phase,)))


def set_aside(sql: Sql, limit: int) -> list[str]:
    query = "SELECT stream FROM tickets WHERE problem = 'cannot_process' LIMIT ?"
    return [stream for (stream,) in sql.all(query, (limit,))]
