"""Reads the log after every commit, holds it against the rules, and keeps what the other checks need."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from hashlib import sha256

from tests.support.log import decoded, notifications
from timekept.application.store.public_form import event_id
from timekept.domain.audit.findings import Violation
from timekept.domain.audit.rules import Rules

_DECISIONS = ("schedule.fired", "schedule.skipped", "schedule.missed", "schedule.paused")
_STATUSES = {
    "schedule.paused": "paused",
    "schedule.resumed": "active",
    "schedule.cancelled": "cancelled",
    "schedule.completed": "completed",
}


@dataclass(slots=True)
class LoggedSchedule:
    line: str  # The first of the schedules that replaced each other.
    next_due_at: datetime | None
    spread_seconds: int
    planned_at: datetime
    status: str = "active"


@dataclass(slots=True)
class LoggedRun:
    workspace: str
    agent: str
    line: str | None
    start_at: datetime
    clock_ahead: timedelta  # Of the node that declared it, against the loop's own time.
    is_counted: bool
    owes_report: bool
    barred_at: float | None = None  # When it ended, or its agent withdrew.
    was_withdrawn: bool = False
    ending: str | None = None
    is_confirmed: bool = False
    was_given_back: bool = False
    owes_stop: bool = False
    verdicts: dict = field(default_factory=dict)


class History:
    def __init__(self, world):
        self.head = 0
        self.digest = sha256()
        self.topics = Counter()
        self.occurrences = 0
        self.schedules = defaultdict(dict)
        self.runs = {}
        self.open_runs = defaultdict(dict)
        self.granted = Counter()
        self.commits_of = defaultdict(set)  # By command.
        self.topics_of = defaultdict(Counter)
        self.registrations = set()
        self.rules = defaultdict(Rules)
        self.last_firing = None
        self._world = world
        self._fired = set()

    def catch_up(self, process):
        entries = notifications(self._world.store, self.head)
        for entry in entries:
            event = decoded(entry)
            self.digest.update(b"%b %b" % (entry.originator_id.encode(), entry.state))
            self._world.trace(process, entry.originator_id, entry.topic, entry.state)
            if self._world.named_events.setdefault(event_id(entry), entry.state) != entry.state:
                self._world.broke("an id names one event", f"{event_id(entry)} names two")
            try:
                self.rules[event.workspace].check(event)
            except Violation as violation:
                self._world.broke("the audit", f"{entry.topic} of {entry.originator_id}: {violation}")
            self.topics[entry.topic] += 1
            if event.actor.kind == "person":
                self.commits_of[event.actor.id].add(entries[0].id)
                self.topics_of[event.actor.id][entry.topic] += 1
            if entry.topic.startswith("run."):
                self._note_run(event, process)
            elif entry.topic.startswith("schedule."):
                self._note_schedule(event)
            else:
                self._note_other(event)
            self.head = entry.id

    def _note_schedule(self, event):
        known, id, topic = self.schedules[event.workspace], event.aggregate_id, event.TOPIC
        if topic == "schedule.created":
            line = known[event.replaces].line if event.replaces else id
            known[id] = LoggedSchedule(line, event.next_due_at, event.terms.spread_seconds or 0, event.at)
            return
        schedule = known[id]
        schedule.status = _STATUSES.get(topic, schedule.status)
        if "next_due_at" in vars(event):
            schedule.next_due_at, schedule.planned_at = event.next_due_at, event.at
        if topic == "schedule.corrected" and event.next_due_at:
            schedule.status = "active"
        if topic in _DECISIONS and event.due_at:
            self.occurrences += 1
            self._world.calls.check_decision(event, schedule)
        if topic == "schedule.fired":
            if (schedule.line, event.due_at) in self._fired:
                self._world.broke("one run for an occurrence", f"{id} fired twice for {event.due_at}")
            self._fired.add((schedule.line, event.due_at))
            self.last_firing = event.workspace, id

    def _note_run(self, event, process):
        id, workspace = event.aggregate_id, event.workspace
        if event.TOPIC == "run.declared":
            self.runs[id] = self.open_runs[workspace][id] = LoggedRun(
                workspace,
                event.agent,
                self.schedules[workspace][event.schedule_id].line if event.schedule_id else None,
                event.start_at,
                self._world.clock_ahead(process),
                is_counted=event.charged_to != "unmetered",
                owes_report=event.suite is not None,
            )
        run = self.runs[id]
        match event.TOPIC:
            case "run.finished":
                run.ending, run.is_confirmed = event.status, event.confirmed
                run.barred_at = run.barred_at or self._world.loop.time()
                self.open_runs[workspace].pop(id, None)
                self._world.calls.check_against_its_job(id)
            case "run.end_checked" if event.confirmed:
                if (job := self._world.calls.jobs.get(id)) and job.is_running:
                    self._world.broke("a confirmed end is true", f"the job of run {id} is running")
            case "run.stop_requested":  # A manager's own may be met by a timeout's stop that is on its way.
                run.owes_stop = event.actor.kind == "system"
            case "run.given_back":
                run.was_given_back = True
                self._world.calls.check_against_its_job(id)
            case "run.verdicts_received":
                if run.verdicts.keys() & event.verdicts.keys() or not run.owes_report:
                    self._world.broke("a verdict counts once", f"run {id} took {event.verdicts}")
                run.verdicts |= event.verdicts
            case "run.reported" | "run.closed":
                reported = {each.scenario: each.verdict for each in vars(event).get("verdicts", ())}
                if reported != run.verdicts or not run.owes_report:
                    self._world.broke(
                        "one true report", f"run {id} had {run.verdicts}, and reports {reported}"
                    )
                run.owes_report = False

    def _note_other(self, event):
        match event.TOPIC:
            case "workspace.created":
                self.granted[event.workspace] += event.trial_runs
            case "workspace.runs_granted":
                self.granted[event.workspace] += event.runs
            case "agent.registered":
                self.registrations.add(event.agent_version)
                for run in (
                    () if event.capabilities.scheduled_start else self.open_runs[event.workspace].values()
                ):
                    if run.line and run.agent == event.aggregate_id:
                        run.was_withdrawn, run.barred_at = True, run.barred_at or self._world.loop.time()
