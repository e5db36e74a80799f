"""Replays the rules over one workspace's history.

It shares only the timetable and the events with the aggregates, so that it can catch a fault in their rules. To save
memory it keeps only agents, open runs, live schedules, and completed schedules that a correction could reopen.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from timekept.domain.agent.events import AgentRegistered
from timekept.domain.aggregate import AnyEvent
from timekept.domain.audit.due_times import named
from timekept.domain.audit.findings import Findings, Violation
from timekept.domain.audit.run_ledger import RunLedger
from timekept.domain.audit.schedule_account import ScheduleAccount
from timekept.domain.run import events as runs
from timekept.domain.schedule import events as schedules
from timekept.domain.streams import split_stream
from timekept.domain.workspace import events as workspaces

_TIME_TO_DECIDE = timedelta(minutes=1)


class Rules:
    def __init__(self) -> None:
        self._findings = Findings()
        self.tally = self._findings.tally
        self._ledger = ledger = RunLedger(self.tally)
        self._schedules: dict[str, ScheduleAccount] = {}
        self._completed: dict[str, ScheduleAccount] = {}
        self._schedule_limit = 0
        self._owners: dict[str, str] = {}  # The key that registered each agent.
        self._revoked: set[str] = set()
        self._schedulable: set[str] = set()
        self._versions: dict[str, int] = {}  # The last version of the workspace, each agent and each suite.
        self._now: datetime | None = None
        # Events that must still come in the current commit: the run of each firing, the successor of each
        # replaced schedule, and the pause or cancel that a skip gave as its reason.
        self._undeclared: dict[str, tuple[str, datetime]] = {}
        self._predecessors: dict[str, tuple[str, ScheduleAccount]] = {}
        self._awaiting_command: set[str] = set()
        self._checks: dict[type[AnyEvent], Callable[[Any], None]] = {
            workspaces.WorkspaceCreated: self._configured,
            workspaces.WorkspaceConfigured: self._configured,
            workspaces.RunsGranted: ledger.granted,
            workspaces.RunsCounted: ledger.counted,
            workspaces.RunRefunded: ledger.refunded,
            workspaces.KeyRevoked: lambda event: self._revoked.add(event.key_id),
            AgentRegistered: self._registered,
            runs.RunDeclared: self._declared,
            runs.RunStarted: ledger.started,
            runs.RunFinished: ledger.finished,
            runs.RunGivenBack: ledger.given_back,
        }

    def check(self, event: AnyEvent) -> None:
        """Take the next event, or raise Violation."""
        if event.at != self._now:  # The events of one commit share their time.
            if missing := self._close_commit():
                raise Violation(f"in the commit before it, {missing}")
            self._now = event.at
        _, kind, id = split_stream(event.originator_id)
        if kind == "schedule":
            return self._check_schedule(id, event)
        if kind != "run":
            stream = event.originator_id
            self._versions[stream] = _next_version(self._versions.get(stream, 0), event)
        elif isinstance(event, runs.RunDeclared):
            _next_version(0, event)
        elif run := self._ledger.open.get(id):
            run.version = _next_version(run.version, event)
        if check := self._checks.get(type(event)):
            check(event)
        return None

    def finish(self) -> list[str]:
        """Returns the warnings. An incomplete last commit is only a warning, since the history may be cut short."""
        if missing := self._close_commit():
            self._findings.warn("", "end", f"The history ends within a commit: so far, {missing}.")
        for id, account in self._schedules.items():
            due_at, now = account.next_due_at, self._now
            if due_at and now and due_at < now and account.times.start_of(due_at) + _TIME_TO_DECIDE < now:
                message = (
                    f"Schedule {id}: {named(due_at)} is due and has no decision yet. Is a clock running?"
                )
                self._findings.warn(id, "undecided", message)
        return self._findings.warnings

    def _check_schedule(self, id: str, event: AnyEvent) -> None:
        if isinstance(event, schedules.ScheduleCreated):
            return self._created(id, event)
        if isinstance(event, schedules.ScheduleCorrected) and id in self._completed:
            self._require_slot()
            self._schedules[id] = self._completed.pop(id)
        account = self._schedules.get(id)
        if account is None:
            raise Violation("the schedule was never created, or has ended")
        account.version = _next_version(account.version, event)
        if account.expected_topic:
            if account.expected_topic != event.TOPIC:
                raise Violation(
                    f"the skip before it names a command, but {account.expected_topic} does not follow"
                )
            account.expected_topic = None
            self._awaiting_command.remove(id)
        match event:
            case schedules.ScheduleFired():
                self._fired(id, account, event)
            case schedules.ScheduleSkipped():
                self._skipped(id, account, event)
            case schedules.ScheduleMissed():
                account.missed(event)
            case schedules.SchedulePaused():
                account.paused(event)
            case schedules.ScheduleResumed():
                account.resumed(event)
            case schedules.ScheduleCorrected():
                account.corrected(event)
            case schedules.CorrectionUndone():
                account.correction_undone(event)
            case schedules.ScheduleCompleted():
                account.completed(event)
                del self._schedules[id]
                if account.can_be_reopened:
                    self._completed[id] = account
            case schedules.ScheduleCancelled():
                account.require_nothing_due(event.at)
                del self._schedules[id]
                if event.replaced_by:
                    self._predecessors[event.replaced_by] = id, account
        return None

    def _created(self, id: str, event: schedules.ScheduleCreated) -> None:
        _next_version(self._schedules[id].version if id in self._schedules else 0, event)
        replaced, predecessor = self._predecessors.pop(id, (None, None))
        if event.replaces != replaced:
            raise Violation("it and the schedule that it replaces do not name each other")
        if predecessor is None:
            self._require_slot()
        self._schedules[id] = ScheduleAccount(event, predecessor, self._findings)
        self.tally.schedules += 1

    def _require_slot(self) -> None:
        if len(self._schedules) >= self._schedule_limit:
            raise Violation(f"it goes over the workspace's limit of {self._schedule_limit} schedules")

    def _fired(self, id: str, account: ScheduleAccount, event: schedules.ScheduleFired) -> None:
        previous = account.last_run_id
        account.fired(event)
        if previous in self._ledger.open or previous in self._undeclared:
            raise Violation(f"its run overlaps the previous one, {previous}, which had not ended")
        if account.spec.agent not in self._schedulable:
            raise Violation(f"it fired although the agent {account.spec.agent} did not allow scheduling")
        if event.run_id in self._undeclared:
            raise Violation(f"the run {event.run_id} belongs to another firing")
        self._undeclared[event.run_id] = id, event.due_at

    def _skipped(self, id: str, account: ScheduleAccount, event: schedules.ScheduleSkipped) -> None:
        account.skipped(event)
        if account.expected_topic:
            self._awaiting_command.add(id)
        if event.reason == "agent_key_revoked" and self._owners.get(account.spec.agent) not in self._revoked:
            raise Violation("it skips for a revoked key, though its agent's key is live")
        blocker = event.blocking_run_id
        if event.reason == "previous_run_active" and not (
            blocker == account.last_run_id and blocker in self._ledger.open
        ):
            raise Violation(f"it skips for the run {blocker}, which is not an open run of this schedule")

    def _declared(self, event: runs.RunDeclared) -> None:
        firing = self._undeclared.pop(event.aggregate_id, (None, None))
        if firing != (event.schedule_id, event.due_at) or (event.started_by == "schedule") != bool(firing[0]):
            raise Violation("the run does not match a firing of its schedule")
        self._ledger.declared(event)

    def _configured(self, event: workspaces.WorkspaceCreated | workspaces.WorkspaceConfigured) -> None:
        self._schedule_limit = event.schedule_limit
        self._ledger.configured(event)

    def _registered(self, event: AgentRegistered) -> None:
        self._owners[event.aggregate_id] = event.owner_key_id
        if event.capabilities.scheduled_start:
            self._schedulable.add(event.aggregate_id)
        else:
            self._schedulable.discard(event.aggregate_id)

    def _close_commit(self) -> str | None:
        """Says which event the commit lacks, if any."""
        for run_id, (id, _) in self._undeclared.items():
            return f"schedule {id} fired without declaring its run {run_id}"
        for id in self._predecessors:
            return f"the successor {id} was not created"
        for id in self._awaiting_command:
            return f"schedule {id} skipped for a command that was not recorded"
        return self._ledger.close_commit()


def _next_version(version: int, event: AnyEvent) -> int:
    if event.originator_version != version + 1:
        raise Violation(
            f"it is number {event.originator_version} of its aggregate, where {version + 1} is next"
        )
    return version + 1
