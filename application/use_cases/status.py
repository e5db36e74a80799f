"""How the service is doing, and the admin's upkeep."""

from dataclasses import asdict
from datetime import datetime
from functools import partial
from typing import Any, Literal, get_args

from eventsourcing.persistence import Tracking
from pydantic import Field

from timekept.application.ports.recorders import SHADOW
from timekept.application.store.tickets import RunPhase
from timekept.application.store.timekept import Timekept
from timekept.application.use_cases import restoring
from timekept.application.use_cases.access import Access, Service
from timekept.application.use_cases.schemas import Resource
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.values import Value
from timekept.projections import due_times
from timekept.projections.tables import Sql

_MAX_SET_ASIDE = 50


class Reader(Resource):
    """Something that follows the log."""

    name: str
    kind: Literal["view", "relay", "seals", "webhooks"]
    position: int
    behind: int
    rebuilt_to: int | None = Field(None, description="How far a rebuild has come. Null when there is none.")


class LoopStatus(Resource):
    name: str
    silent_seconds: float
    stalled: bool
    problem: str | None


class Status(Resource):
    ready: bool = Field(description="What `/readyz` says of the node that answers.")
    unconfirmed_backup_at: datetime | None = Field(
        description="Set while the store is a backup, made at this time, that calls nobody until it is confirmed."
    )
    head: int = Field(description="The position of the newest event.")
    readers: list[Reader]
    loops: list[LoopStatus] = Field(description="Of the node that answers.")
    tickets: dict[str, int]
    oldest_due_seconds: float
    oldest_start_seconds: float = Field(description="How long a run has waited for a dispatcher to take it.")
    clock_behind_seconds: float
    schedules_ahead: int = Field(description="Schedules last decided at a time that is still to come.")
    set_aside: list[str] = Field(description="Schedules and runs that cannot be processed.")


class Identity(Resource):
    key_id: str
    role: str
    workspace: str | None
    person: str | None
    public_url: str


class Rebuild(Value):
    views: list[str] = Field([], description="All of them, unless named.")


class SealKey(Resource):
    kid: str


def identity(access: Access) -> Identity:
    return Identity(**asdict(access.caller), public_url=access.service.public_url)


async def get(access: Access) -> Status:
    access.caller.require()
    return await of(access.service)


async def of(service: Service) -> Status:
    app, node, queue = service.app, service.node, service.app.storage.queue
    is_ready, loops = node.why_not_ready is None, list(map(LoopStatus.model_validate, node.loops.values()))

    def read() -> Status:
        head, readers = _readers(app, ["seals", "webhooks", *(["relay"] if service.bus else [])])
        now, earliest = app.clock().timestamp(), due_times.earliest(app.database.sql)
        suspects = due_times.found_unreadable(app.database.sql, _MAX_SET_ASIDE)
        return Status(
            ready=is_ready,
            unconfirmed_backup_at=node.backed_up_at,
            head=head,
            readers=readers,
            loops=loops,
            tickets={phase: queue.count(phase) for phase in get_args(RunPhase)},
            oldest_due_seconds=max(0, now - earliest) if earliest else 0,
            oldest_start_seconds=max(0, -queue.seconds_until_due("start", now)),
            clock_behind_seconds=service.corrector.clock_behind_seconds,
            schedules_ahead=service.corrector.schedules_ahead,
            set_aside=sorted(app.repository.damaged(suspects) + queue.set_aside(_MAX_SET_ASIDE)),
        )

    return await app.read(read)


async def rebuild(access: Access, body: Rebuild) -> Status:
    """Begins the rebuild, and returns. The live views go on serving until it ends."""
    access.caller.require()
    known = _view_names(access.app)
    if unknown := [name for name in body.views if name not in known]:
        raise Invalid("views", f"there is no view {unknown[0]!r}; the views are {', '.join(known)}")
    for tables in (access.storage.views, access.storage.due_times):
        names = [name for name in body.views or known if name in tables.views]
        await tables.database.call(partial(tables.begin_rebuild, names))
    status = await of(access.service)
    access.service.node.wake()
    return status


async def rotate_seal_key(access: Access) -> SealKey:
    """Seal with a new key from now on. Old seals still verify."""
    access.caller.require()
    return await access.command(lambda tx: SealKey(kid=tx.storage.signing_keys.add("seal", tx.now)))


async def republish(access: Access) -> Status:
    """Send the whole log to NATS again."""
    access.caller.require()
    if access.service.bus is None:
        raise Refusal("no_nats", "This service has no NATS to publish to. Start it with --nats.")
    restoring.require_confirmed(access)
    await access.service.bus.forget_ids()

    def rewind(sql: Sql) -> None:
        sql.lock("relay")
        access.storage.positions.insert_tracking(Tracking("relay", 0))

    await access.app.database.write(rewind)
    access.service.node.wake()
    return await of(access.service)


def _readers(app: Timekept, followers: list[str]) -> tuple[int, list[Reader]]:
    storage = app.storage
    with storage.views.database.reading():
        at = storage.views.positions(strict=False) | storage.due_times.positions(strict=False)
    at |= {name: storage.positions.max_tracking_id(name) or 0 for name in followers}
    head = app.recorder.head()  # Last, so that nothing is ahead of it.

    def reader(name: str, kind: Any) -> Reader:
        position = head if name in storage.due_times.views else at.get(name, 0)
        rebuilt_to = at.get(name + SHADOW)
        return Reader(name=name, kind=kind, position=position, behind=head - position, rebuilt_to=rebuilt_to)

    return head, [*(reader(name, "view") for name in _view_names(app)), *map(reader, followers, followers)]


def _view_names(app: Timekept) -> list[str]:
    return [*app.storage.views.views, *app.storage.due_times.views]
