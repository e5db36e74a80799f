"""Workspaces, their grants and their suites."""

from datetime import datetime
from functools import partial
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Listing, Resource
from timekept.domain.grading.suite import MAX_SCENARIOS, Suite
from timekept.domain.values import SuiteRef, Text, Value, WorkspaceId
from timekept.domain.workspace.events import Allowance
from timekept.domain.workspace.keys import READERS
from timekept.domain.workspace.workspace import Workspace
from timekept.projections import directory

_Limit = Annotated[StrictInt, Field(ge=0, le=1_000_000_000)]


class NewWorkspace(Value):
    id: WorkspaceId
    metered: StrictBool = True
    schedule_limit: _Limit = 5
    own_model_key: StrictBool = False


class WorkspaceChange(Value):
    metered: StrictBool | None = None
    schedule_limit: _Limit | None = None
    own_model_key: StrictBool | None = None


class Grant(Value):
    runs: Annotated[StrictInt, Field(ge=1, le=1_000_000_000)]
    source: Literal["plan", "grant"] = "grant"


class NewSuite(SuiteRef):
    scenarios: Annotated[list[Text], Field(min_length=1, max_length=MAX_SCENARIOS)]


class WorkspaceResource(Resource):
    id: str
    metered: bool
    schedule_limit: int
    own_model_key: bool
    runs_left: int | None = Field(description="Null when the workspace is unmetered.")
    allowances: dict[Allowance, int]
    slots_left: int


class SuiteSummary(Resource):
    name: str
    version: str
    scenario_count: int
    created_at: datetime


class SuiteResource(SuiteSummary):
    scenarios: list[str]


async def create(access: Access, body: NewWorkspace) -> WorkspaceResource:
    access.caller.require()
    return await access.command(
        lambda tx: _resource(tx.execute(access.actor, partial(Workspace.create, **dict(body))))
    )


async def get(access: Access) -> WorkspaceResource:
    access.caller.require(*READERS)
    return _resource(await access.get(Workspace, access.workspace))


async def page(
    access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[WorkspaceResource]:
    """All workspaces for the admin, and their own for anybody else."""
    access.caller.require(*READERS)
    found = await access.view(
        lambda sql: directory.page(sql, Workspace.KIND, access.caller.workspace, limit=limit, cursor=cursor)
    )
    return Listing(items=list(map(_resource, await access.listed(Workspace, found))), next=found.next)


async def change(access: Access, body: WorkspaceChange) -> WorkspaceResource:
    access.caller.require()
    wanted = body.model_dump(exclude_none=True)
    return _resource(
        await access.app.run(
            lambda tx: access.change(tx, Workspace, access.workspace, Workspace.configure, **wanted)
        )
    )


async def grant(access: Access, body: Grant) -> WorkspaceResource:
    access.caller.require()
    return await access.command(
        lambda tx: _resource(access.change(tx, Workspace, access.workspace, Workspace.grant, **dict(body)))
    )


async def publish_suite(access: Access, body: NewSuite) -> SuiteResource:
    access.caller.require("manager")
    ref = SuiteRef(name=body.name, version=body.version)

    def publish(tx: Transaction) -> SuiteResource:
        tx.execute(access.actor, lambda uow: Suite.publish(uow, access.workspace, ref, body.scenarios))
        return SuiteResource(**dict(body), scenario_count=len(body.scenarios), created_at=tx.now)

    return await access.command(publish)


async def suites(
    access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[SuiteSummary]:
    access.caller.require(*READERS)
    found = await access.view(
        lambda sql: directory.page(sql, "suite", access.workspace, limit=limit, cursor=cursor)
    )
    return Listing(items=[SuiteSummary.model_validate(row) for row in found.rows], next=found.next)


def _resource(workspace: Workspace) -> WorkspaceResource:
    return WorkspaceResource.model_validate(workspace)
