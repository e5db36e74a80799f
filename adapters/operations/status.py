"""How the service is doing, and the admin's upkeep."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import Field

from timekept.adapters.operations import restoring
from timekept.adapters.operations.access import Access
from timekept.adapters.operations.shapes import Resource
from timekept.adapters.service import Service
from timekept.adapters.store import log, set_aside, signing_keys, tickets
from timekept.adapters.store.schema import mark, set_mark
from timekept.adapters.store.tickets import Phase
from timekept.adapters.store.transaction import Transaction
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.values import Value
from timekept.projections import due_times
from timekept.projections.tables import Sql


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
    caller = access.caller
    return Identity(
        key_id=caller.key_id,
        role=caller.role,
        workspace=caller.workspace,
        person=caller.person,
        public_url=access.service.settings.issuer,
    )


async def get(access: Access) -> Status:
    access.caller.require()
    return await of(access.service)


async def of(service: Service) -> Status:
    views = [*await service.views.status(), *await service.due_times.status()]
    loop_statuses, is_ready = loops(service), why_not_ready(service) is None
    followers: list[Literal["relay", "seals", "webhooks"]] = ["seals", "webhooks"]
    if service.bus:
        followers.append("relay")

    def read(sql: Sql) -> Status:
        marks = {name: mark(sql, name) for name in followers}
        head, earliest = log.head(sql), due_times.earliest(sql)
        return Status(
            ready=is_ready,
            unconfirmed_backup_at=service.node_check.backed_up_at,
            head=head,
            readers=[
                *(Reader(kind="view", behind=head - view.position, **view._asdict()) for view in views),
                *(Reader(name=name, kind=name, position=at, behind=head - at) for name, at in marks.items()),
            ],
            loops=loop_statuses,
            tickets={phase: tickets.count(sql, phase) for phase in get_args(Phase)},
            oldest_due_seconds=max(0, service.clock().timestamp() - earliest) if earliest else 0,
            oldest_start_seconds=max(
                0, -tickets.seconds_until_due(sql, "start", service.clock().timestamp())
            ),
            clock_behind_seconds=service.corrector.clock_behind_seconds,
            schedules_ahead=service.corrector.schedules_ahead,
            set_aside=set_aside.streams(sql),
        )

    return await service.store.database.read(read)


def why_not_ready(service: Service) -> tuple[str, str] | None:
    """A code and a sentence. Anybody may read them, so a loop's own problem is left to the status."""
    if service.stopping.is_set():
        return "draining", "The node is stopping."
    if service.node_check.objection:
        return "node_unfit", service.node_check.objection
    if stalled := [name for name, loop in service.loops.items() if loop.is_stalled]:
        return "loop_stalled", f"Stalled: {', '.join(stalled)}."
    if not service.is_started:
        return "starting", "The node is starting: it is rebuilding the due times."
    return None


def loops(service: Service) -> list[LoopStatus]:
    return [
        LoopStatus(
            name=name, silent_seconds=loop.seconds_since_pass, stalled=loop.is_stalled, problem=loop.problem
        )
        for name, loop in service.loops.items()
    ]


async def rebuild(access: Access, body: Rebuild) -> Status:
    """Begins the rebuild, and returns. The live views go on serving until it ends."""
    access.caller.require()
    service = access.service
    projectors = {name: each for each in (service.views, service.due_times) for name in each.views}
    if unknown := [name for name in body.views if name not in projectors]:
        raise Invalid("views", f"there is no view {unknown[0]!r}; the views are {', '.join(projectors)}")
    for projector in (service.views, service.due_times):
        await projector.rebuild([name for name in body.views or projectors if projectors[name] is projector])
    status = await of(service)
    service.wake("views", "due-times")
    return status


async def rotate_seal_key(access: Access) -> SealKey:
    access.caller.require()

    def work(tx: Transaction) -> SealKey:
        return SealKey(kid=signing_keys.add(tx.sql, access.service.vault, "seal", tx.now))

    return await access.command(work)


async def republish(access: Access) -> Status:
    """Have the relay send the whole log again."""
    access.caller.require()
    if access.service.bus is None:
        raise Refusal("no_nats", "This service has no NATS to publish to. Start it with --nats.")
    restoring.require_confirmed(access)
    await access.service.bus.forget_ids()
    await access.service.store.database.write(lambda sql: set_mark(sql, "relay", 0))
    access.service.wake("relay")
    return await of(access.service)
