"""Workspaces, their grants and their suites."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field, StrictBool, StrictInt

from timekept.adapters.operations.access import READERS, Access
from timekept.adapters.operations.shapes import DEFAULT_PAGE, Listing, Resource
from timekept.adapters.store import log
from timekept.adapters.store.transaction import Transaction
from timekept.domain.commands import workspaces
from timekept.domain.suite import MOST_SCENARIOS
from timekept.domain.values import SuiteRef, Text, Value, WorkspaceId
from timekept.domain.workspace import Allowance, Workspace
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
    scenarios: Annotated[list[Text], Field(min_length=1, max_length=MOST_SCENARIOS)]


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
        lambda tx: _resource(
            tx.attempt(access.actor, lambda changes: workspaces.create(changes, **dict(body)))
        )
    )


async def get(access: Access) -> WorkspaceResource:
    access.caller.require(*READERS)
    return _resource(await access.service.store.get(Workspace, access.workspace, access.workspace))


async def page(
    access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[WorkspaceResource]:
    """All workspaces for the admin, and their own for anybody else."""
    access.caller.require(*READERS)
    found = await access.view(
        lambda sql: directory.page(sql, Workspace.KIND, access.caller.workspace, limit=limit, cursor=cursor)
    )
    loaded = await access.read(lambda sql: log.load(sql, [row["stream"] for row in found.rows]))
    listed = (loaded[row["stream"]] for row in found.rows)
    return Listing(items=[_resource(each) for each in listed if isinstance(each, Workspace)], next=found.next)


async def change(access: Access, body: WorkspaceChange) -> WorkspaceResource:
    access.caller.require()
    wanted = body.model_dump(exclude_none=True)
    return _resource(
        await access.service.store.execute(
            access.actor, lambda c: workspaces.configure(c, access.workspace, **wanted)
        )
    )


async def grant(access: Access, body: Grant) -> WorkspaceResource:
    access.caller.require()
    return await access.command(
        lambda tx: _resource(
            tx.attempt(access.actor, lambda c: workspaces.grant(c, access.workspace, **dict(body)))
        )
    )


async def publish_suite(access: Access, body: NewSuite) -> SuiteResource:
    access.caller.require("manager")
    ref = SuiteRef(name=body.name, version=body.version)

    def publish(tx: Transaction) -> SuiteResource:
        tx.attempt(access.actor, lambda c: workspaces.publish_suite(c, access.workspace, ref, body.scenarios))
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
