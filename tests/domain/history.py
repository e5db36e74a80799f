"""Given events, when a command, then events, a refusal or nothing.

Every history begins on Monday 1 March 2027 at 00:30 UTC, with the unmetered workspace `acme` and its agent
`reporter`. An event belongs to the schedule `SCHEDULE` or the run `RUN` unless it gives another `id`.
"""

from contextlib import contextmanager
from datetime import datetime

import pytest

from timekept.domain.agent.agent import Agent
from timekept.domain.agent.events import AgentRegistered, Capabilities
from timekept.domain.errors import Refusal
from timekept.domain.grading.suite import SuitePublished, suite_id
from timekept.domain.run.events import RunDeclared, RunFinished, RunStarted
from timekept.domain.run.run import Run
from timekept.domain.schedule.events import ScheduleCreated, ScheduleFired, SchedulePaused
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.streams import stream_name
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Actor, EncryptedInput, SuiteRef
from timekept.domain.workspace.events import KeyRevoked, RunsCounted, WorkspaceConfigured, WorkspaceCreated
from timekept.domain.workspace.workspace import Workspace

SCHEDULE, RUN = "schedule-1", "run-00"
MANAGER = Actor(kind="person", id="manager")
INPUT = EncryptedInput(ciphertext="ciphertext", digest="digest", fingerprint="fingerprint")
SMOKE = SuiteRef(name="smoke", version="1")
HOURLY = {"kind": "cron", "expression": "0 * * * *"}
UNKNOWN_ZONE = {**HOURLY, "timezone": "Mars/Olympus"}
_IDS = {"workspace": "acme", "agent": "reporter", "schedule": SCHEDULE, "run": RUN, "suite": suite_id(SMOKE)}


def t(time, day=1):
    """A time in March 2027: t("06:00"), t("06:00:30", day=2)."""
    return datetime.fromisoformat(f"2027-03-{day:02}T{time}Z")


START = t("00:30")


def event(kind, **fields):
    return kind, fields


def given(*history, now=START, by=MANAGER):
    """The unit of work of a command that comes after these events. One with no `at` has the previous one's."""
    workspace = event(WorkspaceCreated, metered=False, schedule_limit=5, own_model_key=False, trial_runs=3)
    aggregates, at = {}, START
    for kind, fields in (workspace, registered(), *history):
        fields = {"at": at, "actor": MANAGER, **fields}
        subject = kind.TOPIC.partition(".")[0]
        stream, at = stream_name("acme", subject, fields.pop("id", _IDS[subject])), fields["at"]
        before = aggregates.get(stream)
        version = before.version + 1 if before else 1
        aggregates[stream] = kind(originator_id=stream, originator_version=version, **fields).mutate(before)
    return UnitOfWork(aggregates.get, now, by)


def then(uow, *expected):
    """Exactly these events were recorded, in this order. Only the fields that are named are compared."""
    assert [type(each) for each in uow.events] == [kind for kind, _ in expected]
    for actual, (_, fields) in zip(uow.events, expected, strict=True):
        values = {"id": actual.aggregate_id, **dict(actual)}
        assert {name: values[name] for name in fields} == fields


def then_nothing(uow):
    assert uow.events == []


@contextmanager
def refused(code, saying=""):
    with pytest.raises(Refusal) as caught:
        yield caught
    assert caught.value.code == code
    assert saying in caught.value.message


def workspace(uow):
    return Workspace.get(uow, "acme")


def agent(uow):
    return uow.get(Agent, "acme", "reporter")


def schedule(uow, id=SCHEDULE):
    return uow.get(Schedule, "acme", id)


def run(uow, id=RUN):
    return uow.get(Run, "acme", id)


def spec(calendar=HOURLY, agent="reporter", **more):
    return Spec(agent=agent, calendar=calendar, **more)


def once(at):
    return {"kind": "once", "at": at}


def every(seconds):
    return {"kind": "interval", "seconds": seconds}


def capabilities(**changes):
    full = {"scheduled_start": True, "can_start": True, "can_stop": True, "sync_action": "job.sync"}
    return Capabilities(**{"protocol": 2, **full, **changes})


# The events that most histories need, with their usual fields.


def registered(id="reporter", key="agent-key", version="1.0", **changes):
    facts = {"owner_key_id": key, "agent_version": version, "capabilities": capabilities(**changes)}
    return event(AgentRegistered, id=id, **facts)


def revoked(key="agent-key"):
    return event(KeyRevoked, key_id=key)


def configured(metered=False, schedule_limit=5, own_model_key=False):
    return event(
        WorkspaceConfigured, metered=metered, schedule_limit=schedule_limit, own_model_key=own_model_key
    )


def trial(runs_left=3):
    """Two events, which make the workspace metered and leave it so many of its three runs."""
    spent = {f"earlier-{number}": "trial" for number in range(3 - runs_left)}
    return configured(metered=True), event(RunsCounted, runs=spent)


def published(scenarios=("greet", "refund", "close"), suite=SMOKE):
    return event(SuitePublished, id=suite_id(suite), suite=suite, scenarios=scenarios)


def created(wanted=None, **fields):
    """By default an hourly schedule, first due at 01:00."""
    usual = {"anchor_at": START, "offset_ms": 0, "next_due_at": t("01:00")}
    input = {"input_digest": INPUT.digest, "private": INPUT.stored}
    return ScheduleCreated, {"terms": wanted or spec(), **usual, **input, **fields}


def fired(due_at, next_due_at, **fields):
    return ScheduleFired, {
        "at": due_at,
        "due_at": due_at,
        "next_due_at": next_due_at,
        "run_id": RUN,
        **fields,
    }


def paused(reason="manual", **fields):
    return event(SchedulePaused, agent="reporter", reason=reason, **fields)


def declared(**fields):
    """By default a Start now of 01:00, which times out at 01:10."""
    who = {"agent": "reporter", "started_by": "person", "started_by_id": "manager", "user_id": "manager"}
    what = {
        "mission_id": "acme",
        "input_digest": "digest",
        "charged_to": "unmetered",
        "model_key": "platform",
    }
    when = {"at": t("01:00"), "start_at": t("01:00"), "deadline_at": t("01:10"), "timeout_seconds": 600}
    return RunDeclared, {**who, **what, **when, **fields}


def scheduled(due_at, **fields):
    """The declaration of the schedule's run."""
    origin = {"started_by": "schedule", "started_by_id": SCHEDULE, "schedule_id": SCHEDULE}
    return declared(**origin, at=due_at, due_at=due_at, start_at=due_at, **fields)


def started(**fields):
    usual = {"basis": "reply", "started_at": t("01:00"), "seen_running": True, "via": "consumer"}
    return RunStarted, usual | fields


def finished(status="completed", reason="sync", confirmed=True, **fields):
    return event(RunFinished, agent="reporter", status=status, reason=reason, confirmed=confirmed, **fields)
