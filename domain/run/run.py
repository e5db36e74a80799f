"""A run: one job on an agent, from its declaration to its end."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Literal

from timekept.domain.agent.agent import Agent
from timekept.domain.aggregate import Aggregate
from timekept.domain.errors import Refusal
from timekept.domain.grading import reports
from timekept.domain.grading.grading import Grading
from timekept.domain.run import events
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.events import FAILURES, Ending, Feed, StartedBy, UpdateSource
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import CLOCK_SKEW, SuiteRef
from timekept.domain.workspace.events import ChargedTo, ModelKey, RunRefunded
from timekept.domain.workspace.workspace import Workspace

RunStatus = Literal["declared", "running", Ending]


@dataclass(slots=True)
class Run(Aggregate):
    KIND: ClassVar[str] = "run"

    # As it was declared.
    agent: str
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
    policy_version: str | None
    agent_version: str | None
    agent_withdrawals: int
    charged_to: ChargedTo
    model_key: ModelKey
    declared_at: datetime
    timeout_seconds: int

    grading: Grading
    job_id: str
    deadline_at: datetime
    status: RunStatus = "declared"

    # Its start.
    started_at: datetime | None = None
    via: Feed | None = None
    problem: str | None = None  # Why the start is only assumed.
    awaits_reply: bool = False
    seen_running: bool = False

    # Stopping its job.
    overdue: bool = False
    stop_owed: bool = False
    stops_requested: int = 0
    stop_sent: bool = False  # Since the latest request for one.

    # Its end.
    finished_at: datetime | None = None
    reason: str | None = None
    end_confirmed: bool = False
    job_goes_on: bool = False  # The run has ended, but the agent reports its job running.
    attempts_at_cancel: int | None = None
    given_back: bool = False

    @property
    def is_open(self) -> bool:
        return self.finished_at is None

    @property
    def is_starting(self) -> bool:
        """Its start call is not over, so the agent may not know the job, or not by the id that we have."""
        return self.is_open and (self.status == "declared" or self.awaits_reply)

    @property
    def report_owed(self) -> bool:
        return self.suite is not None and not self.is_open and not self.grading.closed

    @property
    def needs_work(self) -> bool:
        return self.is_open or self.stop_owed or self.report_owed or self.job_goes_on

    @property
    def stopped_is_final(self) -> bool:
        """`stopped` is also a job's status before it begins."""
        return self.seen_running or self.overdue or self.stop_sent

    def get_agent(self, uow: UnitOfWork) -> Agent:
        return uow.get(Agent, self.workspace, self.agent)

    def take_update(self, uow: UnitOfWork, update: StatusUpdate, source: UpdateSource) -> None:
        """An update may be repeated, late or early. The first ending stands."""
        if self.status == "declared":
            uow.record(
                self, events.RunStarted, basis="news", started_at=uow.now, seen_running=update.says_running
            )
        if update.verdicts:
            supplier = str(uow.actor) if source == "results" else f"agent:{self.agent}"
            reports.take_verdicts(uow, self, update.verdicts, supplier)
        being_stopped = source == "agent_event" and self._is_being_stopped(uow)
        status = update.ending(stopped_is_final=self.stopped_is_final or being_stopped)
        if not self.is_open:
            if status and not self.end_confirmed:
                uow.record(self, events.EndChecked, confirmed=True)
        elif status == "cancelled" and (self.overdue or being_stopped):
            self.finish(uow, "timed_out", "timeout", close_report=source == "sync")
        elif status:
            self.finish(uow, status, source, close_report=source == "sync", message=update.message)
        elif update.says_running and not self.seen_running:
            uow.record(self, events.RunSeenRunning)

    def take_results(self, uow: UnitOfWork, update: StatusUpdate) -> None:
        reports.check_slice(uow, self, update.verdicts)
        if update.status or update.verdicts:
            self.take_update(uow, update, "results")

    def finish(
        self,
        uow: UnitOfWork,
        status: Ending,
        reason: str,
        *,
        confirmed: bool = True,
        close_report: bool = False,
        message: str | None = None,
        attempts: int | None = None,
    ) -> None:
        """End an open run. A suite run's report waits for one more sync, unless that could bring no verdict."""
        uow.record(
            self,
            events.RunFinished,
            agent=self.agent,
            schedule_id=self.schedule_id,
            status=status,
            reason=reason,
            confirmed=confirmed,
            attempts=attempts,
            private=events.AgentMessage(ciphertext=message) if message else None,
        )
        if self.schedule_id and status in (*FAILURES, "completed"):
            schedule = uow.get(Schedule, self.workspace, self.schedule_id).latest_successor(uow)
            schedule.count_run(uow, self.id, failed=status != "completed")
        if self.suite and (close_report or not self.get_agent(uow).capabilities.sync_action):
            reports.close(uow, self)

    def cancel(self, uow: UnitOfWork, *, may_exist: bool, attempts: int = 0) -> None:
        """End it for a manager. `may_exist` says whether any of the `attempts` can have reached the handler."""
        if self.status == "cancelled":
            return
        if not self.is_open:
            raise Refusal("run_finished", f"The run has already ended as {self.status}.")
        never_sent = self.status == "declared" and not may_exist
        self.finish(
            uow,
            "cancelled",
            "cancelled_by_manager",
            confirmed=never_sent,
            close_report=never_sent,
            attempts=attempts if self.status == "declared" else None,
        )
        if never_sent:
            self.give_back(uow)
        else:
            self.request_stop(uow)

    def request_stop(self, uow: UnitOfWork) -> None:
        if self.get_agent(uow).capabilities.can_stop:
            uow.record(self, events.StopRequested)

    def give_back(self, uow: UnitOfWork) -> None:
        """Return it to the allowance that paid for it."""
        if self.charged_to != "unmetered" and not self.given_back:
            uow.record(self, events.RunGivenBack)
            uow.record(
                Workspace.get(uow, self.workspace), RunRefunded, run_id=self.id, source=self.charged_to
            )

    def correct_deadline(self, uow: UnitOfWork) -> None:
        """A run declared while the clock ran ahead would otherwise block its schedule until then."""
        latest = uow.now + timedelta(seconds=self.timeout_seconds)
        if self.is_open and self.deadline_at > latest + CLOCK_SKEW:
            uow.record(self, events.DeadlineMoved, deadline_at=latest, reason="clock_stepped_back")

    def _is_being_stopped(self, uow: UnitOfWork) -> bool:
        """An agent's event about our stop can come before its reply to that stop."""
        if not self.is_open:
            return self.stop_owed
        return uow.now >= self.deadline_at and self.get_agent(uow).capabilities.can_stop
