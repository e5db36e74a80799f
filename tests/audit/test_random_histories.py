"""The rules find no fault with what the real commands record, whatever happens in whichever order."""

from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

from tests.support.virtual_time import at
from timekept.domain.agent import Capabilities, Contact
from timekept.domain.audit.rules import Rules
from timekept.domain.changes import Changes
from timekept.domain.commands import agents, ending, firing, following, schedules, workspaces
from timekept.domain.errors import Refusal
from timekept.domain.news import News
from timekept.domain.run import Run
from timekept.domain.schedule import Schedule, ScheduleCreated
from timekept.domain.terms import Terms
from timekept.domain.values import CLOCK, EncryptedInput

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


class Walk:
    def __init__(self, seed, zone, *, wrong_clocks):
        self.chance, self.zone, self.wrong_clocks = Random(seed), zone, wrong_clocks
        self.now = at(self.chance.choice(("2027-03-24T00:00Z", "2027-10-27T00:00Z")))
        self.state, self.events = {}, []
        self.do(lambda changes: workspaces.create(changes, "w"))
        self.do(self.register)

    def do(self, command):
        changes = Changes(self.state.get, self.now, CLOCK)
        with suppress(Refusal):
            command(changes)
            self.state |= changes.changed
            self.events += changes.events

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

    def some_schedule(self, changes):
        return changes.get(Schedule, "w", self.chance.choice(self.live() or ["none"]))

    def terms(self):
        choice = self.chance.choice
        cron = {"kind": "cron", "expression": choice(EXPRESSIONS), "timezone": self.zone}
        return Terms(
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

    def register(self, changes):
        allowed = Capabilities(protocol=2, scheduled_start=True, can_start=True)
        registration = agents.Registration("a", allowed, None, Contact(name="A", endpoint=""))
        agents.register(changes, "w", registration, key_id="k", key_is_live=bool, live_schedules=list)

    def create(self, changes):
        schedules.create(changes, "w", f"s{len(self.events)}", self.terms(), INPUT)

    def replace(self, changes):
        if self.chance.random() < 0.3:
            schedules.replace(
                changes, self.some_schedule(changes), f"s{len(self.events)}", self.terms(), INPUT
            )

    def command(self, changes):
        command = self.chance.choice([schedules.cancel, *[schedules.pause] * 3, *[schedules.resume] * 12])
        command(changes, self.some_schedule(changes))

    def maintenance(self, changes):
        command = self.chance.choice([schedules.pause_all, *[schedules.resume_all] * 4])
        command(changes, [changes.get(Schedule, "w", id) for id in self.live()])

    def end_run(self, changes):
        for run in [
            changes.get(Run, "w", each.id)
            for each in self.state.values()
            if isinstance(each, Run) and each.is_open
        ]:
            if status := self.chance.choice(("completed", "completed", "completed", "failed", None)):
                following.hear(changes, run, News(status), "sync")
            else:
                ending.cancel(changes, run, may_exist=False)

    def grant(self, changes):
        workspaces.grant(changes, "w", 3, self.chance.choice(("plan", "grant")))

    def tick(self, changes):
        for question in firing.decide_due(changes, "w", self.live()):
            firing.decide_due(changes, "w", [question.schedule.id], [question.key])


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
