"""The work queue's tickets: for each call that is to be made, when it is due and which node has leased it.

They are written in the same commit as the events that call for them, but retries and leases are not history.
"""

from typing import Literal, NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.aggregate import AnyEvent
from timekept.domain.grading.events import RunClosed, RunReported
from timekept.domain.run.events import RunDeclared, RunFinished, StopRequested, StopSent
from timekept.domain.run.run import Run
from timekept.projections.tables import Rows

# A run is first to "start". Then a "poll" is a routine check, and a "close" is a timeout, a stop or a last sync.
RunPhase = Literal["start", "poll", "close"]
# A schedule has a ticket for its "overlap" check, and a webhook has one while it has something to "deliver".
Phase = Literal[RunPhase, "overlap", "deliver"]
_AFFECT_THE_TICKET = {RunFinished, StopRequested, StopSent, RunReported, RunClosed}


class Ticket(NamedTuple):
    stream: str  # The run's or the schedule's, or the webhook's id.
    agent: str  # Whom the call goes to: an agent's stream, or the webhook's id.
    phase: Phase
    next_at: float  # When it is due, or when its lease ends.
    holder: str | None = None
    attempts: int = 0
    error_count: int = 0
    first_at: float | None = None
    job_may_exist: int = 0
    problem: str | None = None
    job_id: str | None = None

    @property
    def may_have_arrived(self) -> bool:
        """A lease that was never handed back may stand for a call that got through."""
        return bool(self.job_may_exist or self.holder)


def far_ahead_seconds(phase: Phase) -> int:
    """No ticket is planned this far ahead, so such a time was written by a clock that ran ahead, and is due."""
    return 120 if phase == "deliver" else 600


def keep_ticket(tickets: Rows, run: Run, event: AnyEvent, consumer_grace: float) -> None:
    """Bring a run's ticket in line with a new event."""
    if type(event) is RunDeclared:
        _issue(tickets, run, "start", event.at.timestamp() + (consumer_grace if run.schedule_id else 0))
    elif type(event) in _AFFECT_THE_TICKET:
        if not run.needs_work:
            tickets.delete(run.stream)
        elif not run.is_open:
            _issue(tickets, run, "close", event.at.timestamp())


def _issue(tickets: Rows, run: Run, phase: Phase, next_at: float) -> None:
    agent = Agent.stream_of(run.workspace, run.agent)
    tickets.put(
        run.stream, agent=agent, phase=phase, next_at=next_at, attempts=0, error_count=0, job_may_exist=0
    )
