"""What can happen to a run."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from timekept.domain.aggregate import Event
from timekept.domain.grading.grading import NOT_GRADED, Grading
from timekept.domain.values import StoredInput, SuiteRef, Value
from timekept.domain.workspace.events import ChargedTo, ModelKey

if TYPE_CHECKING:
    from timekept.domain.run.run import Run

Ending = Literal["completed", "failed", "cancelled", "failed_to_start", "timed_out", "unconfirmed"]
StartedBy = Literal["person", "api_key", "schedule"]
UpdateSource = Literal["start_reply", "sync", "stop_reply", "agent_event", "results"]
Feed = Literal["consumer", "sweep"]
FAILURES = ("failed", "failed_to_start", "timed_out")


class RunDeclared(Event["Run"]):
    """A run exists and is counted. The agent has not been called yet."""

    TOPIC = "run.declared"
    agent: str
    started_by: StartedBy
    started_by_id: str
    user_id: str
    mission_id: str
    input_digest: str
    input_from: str | None = None
    schedule_id: str | None = None
    due_at: datetime | None = None
    start_at: datetime
    previous_run_id: str | None = None
    suite: SuiteRef | None = None
    scenario_count: int | None = None
    policy_version: str | None = None
    agent_version: str | None = None
    agent_withdrawals: int = 0
    charged_to: ChargedTo
    model_key: ModelKey
    deadline_at: datetime
    timeout_seconds: int
    private: StoredInput | None = None

    def derived(self) -> dict[str, Any]:
        return {
            "input_from": self.input_from or self.originator_id,
            "declared_at": self.at,
            "grading": Grading(self.scenario_count, {}) if self.suite else NOT_GRADED,
            "job_id": self.aggregate_id,
        }


class ReportedJob(Value):
    """A job id of the agent's own choosing. Like all its free text, it is not published."""

    job_id: str


class RunStarted(Event["Run"]):
    """The job exists: the agent's `reply` or other `news` said so, or it is `assumed` after an unclear call."""

    TOPIC = "run.started"
    basis: Literal["reply", "news", "assumed"]
    started_at: datetime
    seen_running: bool = False
    via: Feed | None = None
    attempts: int | None = None
    problem: str | None = None
    private: ReportedJob | None = None

    def apply(self, run: "Run") -> None:
        run.status = "running"
        run.started_at = self.started_at
        run.via = self.via
        run.problem = self.problem
        run.awaits_reply = self.basis == "news"
        run.seen_running = self.seen_running
        if self.private:
            run.job_id = self.private.job_id


class RunAcknowledged(Event["Run"]):
    """The start call ended, with a reply or without, after other news of the job."""

    TOPIC = "run.acknowledged"
    via: Feed
    private: ReportedJob | None = None

    def apply(self, run: "Run") -> None:
        run.awaits_reply = False
        run.via = self.via
        if self.private:
            run.job_id = self.private.job_id


class RunSeenRunning(Event["Run"]):
    """The agent first said that the job is running, later than in its start reply."""

    TOPIC = "run.seen_running"

    def apply(self, run: "Run") -> None:
        run.seen_running = True


class DeadlineMoved(Event["Run"]):
    """The run got its full time again, since the service was late or its clock was wrong."""

    TOPIC = "run.deadline_moved"
    deadline_at: datetime
    reason: Literal["started_late", "clock_stepped_back"]

    def apply(self, run: "Run") -> None:
        run.deadline_at = self.deadline_at


class RunOverdue(Event["Run"]):
    """The timeout passed, and the agent still reports the job running."""

    TOPIC = "run.overdue"
    agent: str
    schedule_id: str | None = None

    def apply(self, run: "Run") -> None:
        run.overdue = True


class StopRequested(Event["Run"]):
    """The agent is to be sent `job.stop`."""

    TOPIC = "run.stop_requested"

    def apply(self, run: "Run") -> None:
        run.stop_owed = True
        run.stop_sent = False
        run.stops_requested += 1


class StopSent(Event["Run"]):
    """The agent was sent `job.stop`. `job_goes_on` is true if it reports the job running though the run ends."""

    TOPIC = "run.stop_sent"
    answered: bool
    job_goes_on: bool = False

    def apply(self, run: "Run") -> None:
        run.stop_owed = False
        run.stop_sent = True
        run.job_goes_on |= self.job_goes_on


class AgentMessage(Value):
    ciphertext: str


class RunFinished(Event["Run"]):
    """The run ended. `confirmed` is false when the job may in fact still be going.

    `attempts` counts the calls of `job.start` so far, if a manager ended the run while it was being started.
    """

    TOPIC = "run.finished"
    agent: str
    schedule_id: str | None = None
    status: Ending
    reason: str
    confirmed: bool
    attempts: int | None = None
    private: AgentMessage | None = None

    def apply(self, run: "Run") -> None:
        run.status = self.status
        run.finished_at = self.at
        run.reason = self.reason
        run.end_confirmed = self.confirmed
        run.attempts_at_cancel = self.attempts
        run.overdue = False


class EndChecked(Event["Run"]):
    """The agent `confirmed` the end of a run afterwards, or else its job is no longer followed."""

    TOPIC = "run.end_checked"
    confirmed: bool

    def apply(self, run: "Run") -> None:
        run.end_confirmed = self.confirmed
        run.job_goes_on = False
        run.stop_owed &= self.confirmed


class RunGivenBack(Event["Run"]):
    """The run never reached the agent's handler, and no longer counts."""

    TOPIC = "run.given_back"

    def apply(self, run: "Run") -> None:
        run.given_back = True
