"""The simulation is itself on trial: each test breaks the real code, and names the rule that must notice."""

from dataclasses import replace
from itertools import count

import pytest

from tests.simulation.plan import Plan
from tests.simulation.run import simulate
from tests.simulation.world import Broken
from timekept.adapters.store import backup
from timekept.adapters.store.work_queue import SqlWorkQueue
from timekept.adapters.supervaizer.client import SupervaizerClient
from timekept.application.store import mapper
from timekept.application.use_cases.idempotency import Idempotency
from timekept.application.workers import corrector
from timekept.domain.audit.rules import Rules
from timekept.domain.run.run import Run
from timekept.domain.schedule import commands
from timekept.domain.schedule.events import ScheduleFired


def caught(**shape):
    """The first failure among seeds, after showing that its seed brings it back."""
    with pytest.raises(Broken) as first:
        for seed in range(1, 100):
            simulate(Plan.of(seed, **shape))
    with pytest.raises(Broken) as again:
        simulate(first.value.plan)
    assert str(again.value) == str(first.value)
    return first.value


def test_a_key_that_changes_on_a_retry(monkeypatch):
    invoke, attempts = SupervaizerClient._invoke, {}

    def with_the_attempt_in_the_key(self, run, action, more):
        if action == "job.start":
            more = more | {
                "idempotency_key": f"{run.id}-{next(attempts.setdefault((self, run.id), count()))}"
            }
        return invoke(self, run, action, more)

    monkeypatch.setattr(SupervaizerClient, "_invoke", with_the_attempt_in_the_key)
    assert caught().rule == "one key for a run"


def test_a_restart_that_drops_the_tickets_of_open_calls(monkeypatch):
    def drop(self, now):
        self._database.sql.execute("DELETE FROM tickets WHERE holder IS NOT NULL AND phase = 'start'")

    monkeypatch.setattr(SqlWorkQueue, "expire_leases", drop)
    # With nobody to cancel runs, whose missing ticket would break another rule first.
    assert caught(nodes=1, seconds=30, workspaces=0, crowd=20).rule == "every run ends"


def test_a_schedule_that_forgets_its_last_run(monkeypatch):
    apply = ScheduleFired.apply

    def forget(self, schedule):
        apply(self, schedule)
        schedule.last_run_id = None

    monkeypatch.setattr(ScheduleFired, "apply", forget)
    broken = caught()
    assert broken.rule == "the audit"
    assert "overlaps the previous one" in str(broken)


def test_an_end_that_passes_for_confirmed_though_the_agent_was_silent(monkeypatch):
    finish = Run.finish
    monkeypatch.setattr(Run, "finish", lambda *args, **how: finish(*args, **how | {"confirmed": True}))
    assert caught().rule == "a confirmed end is true"


def test_a_command_that_is_carried_out_again_after_an_unclear_commit(monkeypatch):
    monkeypatch.setattr(Idempotency, "once", lambda self, work, transaction: work(transaction))
    assert caught(nodes=1, seconds=30).rule == "a command is carried out once"


@pytest.mark.parametrize("rule", ["the audit", "one run for an occurrence"])
def test_a_successor_that_forgets_what_was_decided(monkeypatch, rule):
    create = commands._create

    def forget(changes, workspace, id, timetable, input, old):
        return create(changes, workspace, id, timetable, input, old and replace(old, decided_until=None))

    monkeypatch.setattr(commands, "_create", forget)
    if rule != "the audit":
        monkeypatch.setattr(Rules, "check", lambda self, event: None)
    assert caught().rule == rule


def test_a_clock_that_corrects_nothing(monkeypatch):
    monkeypatch.setattr(corrector, "_correct_batch", lambda streams, transaction: {})
    assert caught().rule == "schedules return from a wrong clock"


def test_events_that_share_their_tag(monkeypatch):
    monkeypatch.setattr(mapper.EventMapper, "new_tag", lambda self: b"0")
    assert caught(restores=True, has_faults=False, seconds=10).rule == "an id names one event"


def test_a_backup_that_is_not_marked(monkeypatch):
    monkeypatch.setattr(backup, "mark_as_backup", lambda sql: None)
    assert caught(restores=True, has_faults=False, seconds=10).rule == "a backup calls nobody"
