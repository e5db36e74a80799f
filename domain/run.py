"""A run: one job on an agent, from its declaration to its end and its report."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import ClassVar, Literal

from timekept.domain.base import Aggregate, Event
from timekept.domain.schedule import StoredInput
from timekept.domain.values import SuiteRef, Value
from timekept.domain.workspace import ChargedTo, ModelKey

Ending = Literal["completed", "failed", "cancelled", "failed_to_start", "timed_out", "unconfirmed"]
RunStatus = Literal["declared", "running", Ending]
StartedBy = Literal["person", "api_key", "schedule"]
Grade = Literal["pass", "fail", "error"]
NewsSource = Literal["start_reply", "sync", "stop_reply", "agent_event", "results"]
Feed = Literal["consumer", "sweep"]
FAILURES = ("failed", "failed_to_start", "timed_out")


@dataclass(slots=True)
class Run(Aggregate):
    KIND: ClassVar[str] = "run"

    agent: str
    job_id: str
    started_by: StartedBy
    started_by_id: str
    user_id: str
    mission_id: str
    input_from: str  # The stream whose first event holds the input.
    schedule_id: str | None
    due_at: datetime | None
    start_at: datetime  # When it was meant to start: the due time plus any spread.
    previous_run_id: str | None
    suite: SuiteRef | None
    scenario_count: int | None
    policy_version: str | None
    agent_version: str | None
    agent_withdrawals: int  # As many as the agent had made when the run was declared.
    charged_to: ChargedTo
    model_key: ModelKey
    declared_at: datetime
    deadline_at: datetime
    timeout_seconds: int
    status: RunStatus = "declared"
    started_at: datetime | None = None
    via: Feed | None = None
    problem: str | None = None  # Why the start is only assumed.
    awaits_reply: bool = False
    seen_running: bool = False
    overdue: bool = False
    stop_owed: bool = False
    stops_requested: int = 0
    stop_sent: bool = False  # Since the latest request for one.
    finished_at: datetime | None = None
    reason: str | None = None
    end_confirmed: bool = False
    job_goes_on: bool = False  # The run has ended, but the agent reports its job running.
    attempts_at_cancel: int | None = None
    given_back: bool = False
    verdicts: dict[str, Grade] = field(default_factory=dict)
    supplied_by: tuple[str, ...] = ()
    closed: bool = False  # No further verdict is taken.
    has_report: bool = False
    regressions: int | None = None

    @property
    def is_open(self) -> bool:
        return self.finished_at is None

    @property
    def report_owed(self) -> bool:
        return self.suite is not None and not self.is_open and not self.closed

    @property
    def needs_work(self) -> bool:
        return self.is_open or self.stop_owed or self.report_owed or self.job_goes_on

    @property
    def verdict_count(self) -> int:
        return len(self.verdicts)

    @property
    def pass_count(self) -> int:
        return sum(grade == "pass" for grade in self.verdicts.values())


class RunDeclared(Event[Run]):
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

    def create(self, workspace: str, id: str) -> Run:
        return Run(
            workspace=workspace,
            id=id,
            agent=self.agent,
            job_id=id,
            started_by=self.started_by,
            started_by_id=self.started_by_id,
            user_id=self.user_id,
            mission_id=self.mission_id,
            input_from=self.input_from or self.originator_id,
            schedule_id=self.schedule_id,
            due_at=self.due_at,
            start_at=self.start_at,
            previous_run_id=self.previous_run_id,
            suite=self.suite,
            scenario_count=self.scenario_count,
            policy_version=self.policy_version,
            agent_version=self.agent_version,
            agent_withdrawals=self.agent_withdrawals,
            charged_to=self.charged_to,
            model_key=self.model_key,
            declared_at=self.at,
            deadline_at=self.deadline_at,
            timeout_seconds=self.timeout_seconds,
        )


class ReportedJob(Value):
    """A job id of the agent's own choosing. Like all its free text, it is not published."""

    job_id: str


class RunStarted(Event[Run]):
    """The job exists: the agent's `reply` or other `news` said so, or it is `assumed` after an unclear call."""

    TOPIC = "run.started"
    basis: Literal["reply", "news", "assumed"]
    started_at: datetime
    seen_running: bool = False
    via: Feed | None = None
    attempts: int | None = None
    problem: str | None = None
    private: ReportedJob | None = None

    def apply(self, run: Run) -> None:
        run.status = "running"
        run.started_at = self.started_at
        run.via = self.via
        run.problem = self.problem
        run.awaits_reply = self.basis == "news"
        run.seen_running = self.seen_running
        if self.private:
            run.job_id = self.private.job_id


class RunAcknowledged(Event[Run]):
    """The start call ended, with a reply or without, after other news of the job."""

    TOPIC = "run.acknowledged"
    via: Feed
    private: ReportedJob | None = None

    def apply(self, run: Run) -> None:
        run.awaits_reply = False
        run.via = self.via
        if self.private:
            run.job_id = self.private.job_id


class RunSeenRunning(Event[Run]):
    """The agent first said that the job is running, later than in its start reply."""

    TOPIC = "run.seen_running"

    def apply(self, run: Run) -> None:
        run.seen_running = True


class DeadlineMoved(Event[Run]):
    """The run got its full time again, since the service was late or its clock was wrong."""

    TOPIC = "run.deadline_moved"
    deadline_at: datetime
    reason: Literal["started_late", "clock_stepped_back"]

    def apply(self, run: Run) -> None:
        run.deadline_at = self.deadline_at


class RunOverdue(Event[Run]):
    """The timeout passed, and the agent still reports the job running."""

    TOPIC = "run.overdue"
    agent: str
    schedule_id: str | None = None

    def apply(self, run: Run) -> None:
        run.overdue = True


class StopRequested(Event[Run]):
    """The agent is to be sent `job.stop`."""

    TOPIC = "run.stop_requested"

    def apply(self, run: Run) -> None:
        run.stop_owed = True
        run.stop_sent = False
        run.stops_requested += 1


class StopSent(Event[Run]):
    """The agent was sent `job.stop`. `job_goes_on` is true if it reports the job running though the run ends."""

    TOPIC = "run.stop_sent"
    answered: bool
    job_goes_on: bool = False

    def apply(self, run: Run) -> None:
        run.stop_owed = False
        run.stop_sent = True
        run.job_goes_on |= self.job_goes_on


class AgentMessage(Value):
    ciphertext: str


class RunFinished(Event[Run]):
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

    def apply(self, run: Run) -> None:
        run.status = self.status
        run.finished_at = self.at
        run.reason = self.reason
        run.end_confirmed = self.confirmed
        run.attempts_at_cancel = self.attempts
        run.overdue = False


class EndChecked(Event[Run]):
    """The agent `confirmed` the end of a run afterwards, or else its job is no longer followed."""

    TOPIC = "run.end_checked"
    confirmed: bool

    def apply(self, run: Run) -> None:
        run.end_confirmed = self.confirmed
        run.job_goes_on = False
        run.stop_owed &= self.confirmed


class RunGivenBack(Event[Run]):
    """The run never reached the agent's handler, and no longer counts."""

    TOPIC = "run.given_back"

    def apply(self, run: Run) -> None:
        run.given_back = True


class VerdictDetails(Value):
    ciphertexts: dict[str, str]


class VerdictsReceived(Event[Run]):
    """A slice of new verdicts arrived. The counts cover all slices so far."""

    TOPIC = "run.verdicts_received"
    verdicts: dict[str, Grade]
    supplied_by: str
    verdict_count: int
    pass_count: int
    private: VerdictDetails | None = None

    def apply(self, run: Run) -> None:
        run.verdicts = run.verdicts | self.verdicts
        if self.supplied_by not in run.supplied_by:
            run.supplied_by += (self.supplied_by,)


class Verdict(Value):
    scenario: str
    verdict: Grade


class Comparison(Value):
    previous_run_id: str
    regressed: tuple[str, ...]
    fixed: tuple[str, ...]
    unchanged: tuple[str, ...]
    policy_changed: bool
    agent_version_changed: bool
    previous_policy_version: str | None = None
    previous_agent_version: str | None = None


class RunReported(Event[Run]):
    """A finished suite run got its report."""

    TOPIC = "run.reported"
    agent: str
    schedule_id: str | None = None
    status: Ending
    suite: SuiteRef
    policy_version: str | None = None
    agent_version: str | None = None
    model_key: ModelKey
    supplied_by: tuple[str, ...]
    verdicts: tuple[Verdict, ...]
    missing: tuple[str, ...]
    comparison: Comparison | None = None

    def apply(self, run: Run) -> None:
        run.closed = run.has_report = True
        run.regressions = len(self.comparison.regressed) if self.comparison else None


class RunClosed(Event[Run]):
    """A finished suite run produced no verdict, so it gets no report."""

    TOPIC = "run.closed"

    def apply(self, run: Run) -> None:
        run.closed = True
