"""The rules find no fault with what the real commands record, whatever happens in whichever order."""

from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

from tests.support.virtual_time import at
from timekept.domain.agent import registering
from timekept.domain.agent.events import Capabilities, Contact
from timekept.domain.audit.rules import Rules
from timekept.domain.errors import Refusal
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.run import Run
from timekept.domain.schedule import commands, firing
from timekept.domain.schedule.events import ScheduleCreated
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import CLOCK, EncryptedInput
from timekept.domain.workspace.workspace import Workspace

INPUT = EncryptedInput(ciphertext="c", digest="d", fingerprint="f")
EXPRESSIONS = (
    "0 7 * * *",
    "30 2 * * *",
    "10 2 * * *",
    "0 1,2,3 * * *",
    "*/20 2 * * *",
    "0 */2 * * *",
    "15 0 * * 0",
)


def cancel(uow, schedule):
    schedule.cancel(uow)


def pause(uow, schedule):
    schedule.pause(uow)


class Walk:
    def __init__(self, seed, zone, *, wrong_clocks):
        self.chance, self.zone, self.wrong_clocks = Random(seed), zone, wrong_clocks
        self.now = at(self.chance.choice(("2027-03-24T00:00Z", "2027-10-27T00:00Z")))
        self.state, self.events = {}, []
        self.do(lambda uow: Workspace.create(uow, "w"))
        self.do(self.register)

    def do(self, command):
        uow = UnitOfWork(self.state.get, self.now, CLOCK)
        with suppress(Refusal):
            command(uow)
            self.state |= uow.changed
            self.events += uow.events

    def run(self, steps):
        moves = [
            self.create,
            self.replace,
            self.command,
            self.command,
            self.end_run,
            self.end_run,
            self.grant,
            self.maintenance,
        ]
        for _ in range(steps):
            minutes = self.chance.choice((0, 1, 20, 60, 60, 300, -600 if self.wrong_clocks else 5))
            self.now += timedelta(minutes=minutes)
            self.do(self.chance.choice([*moves, *[self.tick] * 6]))
        return self.events

    def live(self):
        return [each.id for each in self.state.values() if isinstance(each, Schedule) and each.is_live]

    def some_schedule(self, uow):
        return uow.get(Schedule, "w", self.chance.choice(self.live() or ["none"]))

    def terms(self):
        choice = self.chance.choice
        cron = {"kind": "cron", "expression": choice(EXPRESSIONS), "timezone": self.zone}
        return Spec(
            agent="a",
            calendar=choice(
                [cron, cron, cron, {"kind": "interval", "seconds": 5000}, {"kind": "daily", "hour": 3}]
            ),
            on_failure=choice(("continue", "pause")),
            max_runs=choice((None, None, 3)),
            ends_at=choice((None, None, self.now + timedelta(days=3))),
            spread_seconds=choice((None, None, 1800, 86400)),
            exclude=choice((None, {"holidays": "DE", "dates": [self.now.date() + timedelta(days=2)]})),
        )

    def register(self, uow):
        allowed = Capabilities(protocol=2, scheduled_start=True, can_start=True)
        registration = registering.Registration("a", allowed, None, Contact(name="A", endpoint=""))
        registering.register(uow, "w", registration, key_id="k", key_is_live=bool, live_schedules=list)

    def create(self, uow):
        commands.create(uow, "w", f"s{len(self.events)}", self.terms(), INPUT)

    def replace(self, uow):
        if self.chance.random() < 0.3:
            commands.replace(uow, self.some_schedule(uow), f"s{len(self.events)}", self.terms(), INPUT)

    def command(self, uow):
        command = self.chance.choice([cancel, *[pause] * 3, *[commands.resume] * 12])
        command(uow, self.some_schedule(uow))

    def maintenance(self, uow):
        command = self.chance.choice([commands.pause_all, *[commands.resume_all] * 4])
        command(uow, [uow.get(Schedule, "w", id) for id in self.live()])

    def end_run(self, uow):
        for run in [
            uow.get(Run, "w", each.id)
            for each in self.state.values()
            if isinstance(each, Run) and each.is_open
        ]:
            if status := self.chance.choice(("completed", "completed", "completed", "failed", None)):
                run.take_update(uow, StatusUpdate(status), "sync")
            else:
                run.cancel(uow, may_exist=False)

    def grant(self, uow):
        Workspace.get(uow, "w").grant(uow, 3, self.chance.choice(("plan", "grant")))

    def tick(self, uow):
        for question in firing.decide_due(uow, [f"w/schedule/{id}" for id in self.live() or ["none"]]):
            firing.decide_due(uow, [question.schedule.stream], [question.key])


def replayed(events):
    rules = Rules()
    for event in events:
        rules.check(event)
    return rules.tally, [warning for warning in rules.finish() if "no decision yet" not in warning]


def test_random_histories_with_wrong_clocks_keep_the_rules():
    results = [replayed(Walk(seed, "Europe/Berlin", wrong_clocks=True).run(400)) for seed in range(25)]
    assert not any(warnings for _, warnings in results)
    for count in ("fired", "skipped", "missed_spans", "paused", "corrections", "given_back"):
        assert sum(getattr(tally, count) for tally, _ in results) > 0, count


@pytest.mark.parametrize("theirs", ["Africa/Lagos", "Europe/London", "Europe/Athens", "Africa/Johannesburg"])
def test_histories_recorded_under_other_zone_rules_get_only_warnings(theirs):
    def called_berlin(event):
        if isinstance(event, ScheduleCreated) and event.terms.calendar.kind == "cron":
            calendar = event.terms.calendar.model_copy(update={"timezone": "Europe/Berlin"})
            return event.model_copy(update={"terms": event.terms.model_copy(update={"calendar": calendar})})
        return event

    histories = (Walk(seed, theirs, wrong_clocks=False).run(300) for seed in range(8))
    warnings = [replayed(map(called_berlin, events))[1] for events in histories]
    assert any(warnings)
