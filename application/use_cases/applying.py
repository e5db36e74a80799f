"""Making a workspace's schedules match a file, all or nothing."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StrictBool

from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schedule_schemas import ScheduleBody
from timekept.application.use_cases.schedules import live_schedules
from timekept.application.use_cases.schemas import MAX_PAGE, Resource
from timekept.domain.schedule import applying
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Value
from timekept.projections import schedules as schedule_view


class Application(Value):
    schedules: Annotated[list[ScheduleBody], Field(max_length=MAX_PAGE)]
    prune: StrictBool = False
    dry_run: StrictBool = False


class Step(Resource):
    name: str
    action: Literal["create", "replace", "unchanged", "cancel"]
    id: str | None = Field(description="Null in a dry run, for a schedule that does not exist yet.")
    status: str
    changed: list[str]
    appear: list[datetime] = Field(description="Among the next ten starts.")
    vanish: list[datetime]


class Applied(Resource):
    dry_run: bool
    steps: list[Step]


async def apply(access: Access, body: Application) -> Applied:
    """Make the workspace's schedules match a list, by name, in one commit."""
    access.caller.require("manager")
    workspace, vault = access.workspace, access.service.vault
    wanted = [
        applying.Wanted(each.spec, vault.encrypt_input(each.input), access.new_id())
        for each in body.schedules
    ]
    names = [each.name for each in body.schedules if each.name]
    namesakes = await access.view(
        lambda sql: [
            schedule_view.newest_named(sql, workspace, name) or Schedule.stream_of(workspace, name)
            for name in names
        ]
    )

    def work(tx: Transaction) -> Applied:
        tx.preload(namesakes)
        completed = [
            each for each in namesakes if (found := tx.peek(Schedule, each)) and found.status == "completed"
        ]
        streams = live_schedules(tx, workspace) + completed

        def command(uow: UnitOfWork) -> list[applying.Change]:
            existing = [uow.at(Schedule, stream) for stream in streams]
            return applying.apply(uow, workspace, wanted, existing, prune=body.prune)

        steps = [
            Step.model_validate(step) for step in tx.execute(access.actor, command, keep=not body.dry_run)
        ]
        for step in steps:
            if body.dry_run and step.action in ("create", "replace"):
                step.id = None
        return Applied(dry_run=body.dry_run, steps=steps)

    return await access.command(work)
