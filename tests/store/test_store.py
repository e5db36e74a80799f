import asyncio
from contextlib import contextmanager
from typing import ClassVar

import pytest
from eventsourcing.application import Repository
from eventsourcing.persistence import EventStore
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

from tests.support.world import START, every
from timekept.adapters.store.sqlite import read_only_uri
from timekept.application.errors import Unavailable
from timekept.application.store import mapper
from timekept.application.store.repository import SNAPSHOT_EVERY
from timekept.domain.aggregate import Event
from timekept.domain.catalog import EVENTS
from timekept.domain.errors import Refusal
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.values import SETUP
from timekept.domain.workspace.workspace import Workspace


def together(world, *works):
    async def run():
        return await asyncio.gather(*map(world.service.app.run, works), return_exceptions=True)

    return world.run(run())


def grant(runs, then=None):
    def command(uow):
        Workspace.get(uow, "acme").grant(uow, runs, "grant")
        if then:
            raise then

    return lambda transaction: transaction.execute(SETUP, command)


def granted(team):
    return [event["data"]["runs"] for event in team.events("workspace.runs_granted")]


@pytest.mark.parametrize("failure", [Refusal("no", "No."), ZeroDivisionError()], ids=["refusal", "fault"])
def test_work_that_fails_leaves_no_trace_and_spares_the_rest_of_its_commit(world, team, failure):
    assert together(world, grant(1), grant(2, then=failure), grant(3)) == [None, failure, None]
    assert granted(team) == [1, 3]


@pytest.mark.parametrize("with_others", [False, True])
@pytest.mark.parametrize(
    "first_step",
    [
        lambda transaction: transaction.sql.execute("INSERT INTO meta VALUES ('stray', 'row')"),
        lambda transaction: transaction.sql.all("INSERT INTO meta VALUES ('stray', 'row') RETURNING 1"),
        lambda transaction: transaction.tickets.put("stray", phase="poll"),
        grant(2),
    ],
    ids=["statement", "statement with rows", "ticket", "event"],
)
def test_what_work_did_before_it_was_refused_is_not_kept(world, team, first_step, with_others):
    refusal = Refusal("no", "No.")

    def refused(transaction):
        first_step(transaction)
        raise refusal

    others = [grant(1)] * with_others
    assert (
        together(world, *others, refused, *others) == [None] * with_others + [refusal] + [None] * with_others
    )
    assert granted(team) == [1, 1] * with_others
    assert world.sql("SELECT name FROM meta WHERE name = 'stray' UNION SELECT stream FROM tickets") == []


def test_a_refused_statement_spares_the_rest_of_its_commit(world, team):
    repeated_key = "INSERT INTO meta SELECT * FROM meta"
    first, broken, last = together(world, grant(1), lambda t: t.sql.execute(repeated_key), grant(3))
    assert granted(team) == [1, 3]
    assert (first, isinstance(broken, Exception), last) == (None, True, None)


def test_the_repository_of_eventsourcing_reads_the_store(sqlite_world):
    team = sqlite_world.team()
    team.agent.starts_as = "completed"
    id = team.schedule(every(1))
    sqlite_world.wait(SNAPSHOT_EVERY + 2.5)
    recorder = SQLiteApplicationRecorder(
        SQLiteDatastore(read_only_uri(sqlite_world.service.app.database.path), originator_id_type="text")
    )
    repository = Repository(EventStore(mapper.EventMapper(), recorder))
    theirs = repository.get(Schedule.stream_of("acme", id))
    assert theirs.runs_fired == SNAPSHOT_EVERY + 2
    assert theirs == sqlite_world.run(sqlite_world.service.app.get(Schedule, "acme", id))


def test_an_event_of_an_older_shape_is_upcast(monkeypatch):
    class Before(Event[Workspace]):
        TOPIC = "workspace.renamed"
        name: str

    class After(Event[Workspace]):
        TOPIC = "workspace.renamed"
        class_version: ClassVar[int] = 2
        title: str

        @staticmethod
        def upcast_v1_v2(state):
            state["title"] = state.pop("name")

    monkeypatch.setitem(EVENTS, After.TOPIC, After)
    place = {"originator_id": "w/workspace/w", "originator_version": 2, "at": START, "actor": SETUP}
    expected = After(**place, title="Acme")
    for event in (Before(**place, name="Acme"), expected):
        assert mapper.EventMapper().to_domain_event(mapper.EventMapper().to_stored_event(event)) == expected


def test_a_lease_whose_commit_was_never_confirmed_is_not_waited_out(world, team, monkeypatch):
    database, cuts = world.service.app.database, []
    writing = database.writing

    @contextmanager
    def cut_after_the_firing():
        with writing() as sql:
            yield sql
            fired = sql.all("SELECT 1 FROM tickets WHERE holder IS NOT NULL")
        if fired and not cuts:
            cuts.append(world.clock())
            raise Unavailable("The connection was cut.")

    team.schedule()
    monkeypatch.setattr(database, "writing", cut_after_the_firing)
    world.go_to("2027-03-01T06:00Z")
    world.wait(2)
    assert (len(cuts), len(team.agent.calls())) == (1, 1)
    assert [event["data"]["attempts"] for event in team.events("run.started")] == [1]
