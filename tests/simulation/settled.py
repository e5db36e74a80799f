"""What must hold once the faults have stopped and the service has had time."""

from collections import Counter
from datetime import timedelta

from tests.support.log import notifications
from timekept.adapters.store.chains import SqlChains
from timekept.adapters.store.signing_keys import SqlSigningKeys
from timekept.adapters.store.sqlite import SQLite
from timekept.adapters.store.view_tables import SqlViewTables
from timekept.application.audit.verify import verify_export
from timekept.application.store.public_form import event_id
from timekept.application.workers.projector import Projector
from timekept.domain.workspace.workspace import Workspace
from timekept.projections.catalog import VIEWS

_TIME_TO_DECIDE_SECONDS = 10


def undecided(world):
    now = world.clock()
    return [
        f"schedule {id} has not decided {each.next_due_at}, and it is {now}"
        for known in world.history.schedules.values()
        for id, each in known.items()
        if each.status == "active"
        and each.next_due_at + timedelta(seconds=each.spread_seconds + _TIME_TO_DECIDE_SECONDS) < now
    ]


def still_ahead(world):
    limit = world.clock() + timedelta(minutes=1)
    return [
        f"schedule {id} waits for {each.next_due_at}, as planned at {each.planned_at}"
        for known in world.history.schedules.values()
        for id, each in known.items()
        if each.status == "active" and each.planned_at > limit
    ]


def unfinished(world):
    runs = world.history.runs
    with world.store.reading() as sql:
        tickets = sql.all("SELECT stream FROM tickets")
    return [
        *(f"run {id} has not ended" for id, run in runs.items() if not run.ending),
        *(f"run {id} has no report" for id, run in runs.items() if run.owes_report),
        *(f"{stream} still has a ticket" for (stream,) in tickets),
    ]


def unpublished(world):
    if not world.plan.has_bus:
        return []
    entries = notifications(world.store)
    return [f"{id} is not on the bus" for each in entries if (id := event_id(each)) not in world.broker.ids]


def unsealed(world):
    with world.store.reading() as sql:
        [(links,)] = sql.all("SELECT count(*) FROM links")
    return [f"{links} of {world.history.head} events are sealed"] if links != world.history.head else []


def lost_runs(world):
    """A run may go without a job only if somebody called it off, or if its agent never took the last call."""
    for id, run in world.history.runs.items():
        calls = world.calls.starts.get(id)
        if not (id in world.calls.jobs or run.ending == "cancelled" or run.was_withdrawn):
            if not calls:
                yield f"run {id} ended {run.ending}, and was never sent"
            elif not any(call.has_failed for call in calls):
                yield f"run {id} ended {run.ending} without a job, though no call failed"


def unstopped(world):
    return [f"run {id} got no second stop" for id, run in world.history.runs.items() if run.owes_stop]


def miscounted_commands(world):
    history = world.history
    for command in (each for each in world.commands.given if not each.outlived_its_key):
        commits, topics = len(history.commits_of[command.name]), history.topics_of[command.name]
        if commits > command.was_acknowledged or (
            command.was_acknowledged and command.topic and topics[command.topic] != 1
        ):
            yield f"{command} left {dict(topics)} in {commits} commits"
    for version in world.commands.registrations:
        if version not in history.registrations:
            yield f"the registration {version} is not in the log"
    for id, verdicts in world.commands.slices:
        if not verdicts.items() <= history.runs[id].verdicts.items():
            yield f"run {id} lacks the verdicts {verdicts}"


async def wrong_balances(world, service):
    history = world.history
    spent = Counter(
        run.workspace for run in history.runs.values() if run.is_counted and not run.was_given_back
    )
    for id, granted in history.granted.items():
        workspace = await service.app.get(Workspace, id, id)
        live = sum(each.status in ("active", "paused") for each in history.schedules[id].values())
        held, expected = (
            (sum(workspace.allowances.values()), workspace.slots_used),
            (granted - spent[id], live),
        )
        if held != expected:
            yield f"{id} has the runs left and slots used {held}, and should have {expected}"


async def flaws_in_exports(world):
    with world.store.reading():
        keys = SqlSigningKeys(world.store, None).jwks("seal")
    for id in world.history.granted:
        if id != "crowd":  # It would double the time, and its events have passed the same rules.
            exported = b"".join(SqlChains(world.store).export(id))
            for problem in verify_export(exported.splitlines(keepends=True), keys).problems:
                yield f"{id}: {problem}"


async def stale_views(world, service):
    await service.views.wait_for(world.history.head)
    fresh = SQLite(world.store.path.with_name("rebuilt.db"), durable=False)
    try:
        tables = SqlViewTables(fresh, world.store, VIEWS, "rebuilt")
        tables.prepare()
        rebuild = Projector("rebuilt", service.app, tables)
        while not await rebuild.step():
            pass
        for view in VIEWS:
            query = f"SELECT * FROM {view.name}"
            with service.app.storage.views.database.reading() as live, fresh.reading() as rebuilt:
                if differing := set(live.all(query)) ^ set(rebuilt.all(query)):
                    yield f"{view.name} differs in {min(differing, key=str)}"
    finally:
        fresh.close()
