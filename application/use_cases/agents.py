"""The agent's page, and its policy."""

from typing import Any

from pydantic import Field

from timekept.application.use_cases import run_schemas, schedule_schemas
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.run_schemas import RunResource
from timekept.application.use_cases.schedule_schemas import Occurrence, ScheduleResource
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Listing, Resource
from timekept.domain.agent.agent import Agent
from timekept.domain.values import Text, Value
from timekept.domain.workspace.keys import READERS
from timekept.domain.workspace.workspace import Workspace
from timekept.projections import directory, occurrences, runs, schedules
from timekept.projections.tables import Sql

_SCHEDULES = {"active": 50, "paused": 50, "completed": 10, "cancelled": 10}
_RUNS = 20


class Policy(Value):
    version: Text


class ScheduleOnPage(ScheduleResource):
    last_skip: Occurrence | None
    newer_suite_version: str | None = Field(description="Set when the schedule's suite has a newer version.")


class AgentPage(Resource):
    slug: str
    name: str
    version: str | None
    url: str | None
    scheduled_start: bool
    can_start: bool
    why_not_schedulable: str | None
    key_revoked: bool = Field(description="It is not called until a live key registers its slug.")
    policy_version: str | None
    schedules: list[ScheduleOnPage] = Field(
        description="The newest active and paused ones, then a few ended ones."
    )
    more_schedules: bool
    runs: list[RunResource] = Field(description="The newest.")


async def get(access: Access, slug: str) -> AgentPage:
    access.caller.require(*READERS)
    return (await _pages(access, [await access.get(Agent, slug)]))[0]


async def page(access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None) -> Listing[AgentPage]:
    access.caller.require(*READERS)
    found = await access.view(
        lambda sql: directory.page(sql, Agent.KIND, access.workspace, limit=limit, cursor=cursor)
    )
    return Listing(items=await _pages(access, await access.listed(Agent, found)), next=found.next)


async def save_policy(access: Access, slug: str, body: Policy) -> AgentPage:
    access.caller.require("manager")
    await access.app.run(lambda tx: access.change(tx, Agent, slug, Agent.save_policy, body.version))
    return await get(access, slug)


async def _pages(access: Access, listed: list[Agent]) -> list[AgentPage]:
    found = await access.view(lambda sql: [_rows(sql, agent) for agent in listed])
    workspace = await access.get(Workspace, access.workspace)
    rows = [row for schedule_rows, _, _ in found for row in schedule_rows]
    on_page = {
        resource.id: ScheduleOnPage(
            **vars(resource), last_skip=row["last_skip"], newer_suite_version=row["newer_suite_version"]
        )
        for row, resource in zip(rows, await schedule_schemas.of_rows(access, rows), strict=True)
    }
    return [
        AgentPage(
            slug=agent.id,
            name=agent.contact.name if agent.contact else agent.id,
            version=agent.agent_version,
            url=agent.contact.endpoint if agent.contact else None,
            scheduled_start=agent.capabilities.scheduled_start,
            can_start=agent.capabilities.can_start,
            why_not_schedulable=agent.why_not_schedulable,
            key_revoked=workspace.has_revoked(agent),
            policy_version=agent.policy_version,
            schedules=[on_page[row["id"]] for row in schedule_rows],
            more_schedules=more,
            runs=[run_schemas.shown_to(access, run) for run in run_list],
        )
        for agent, (schedule_rows, more, run_list) in zip(listed, found, strict=True)
    ]


def _rows(sql: Sql, agent: Agent) -> tuple[list[dict[str, Any]], bool, list[RunResource]]:
    workspace = agent.workspace
    pages = [schedules.page(sql, workspace, agent=agent.id, status=s, limit=n) for s, n in _SCHEDULES.items()]
    rows = [row for found in pages for row in found.rows]
    rows.sort(key=lambda row: (row["status"] in ("active", "paused"), row["position"]), reverse=True)
    for row in rows:
        skips = occurrences.page(sql, workspace, schedule=row["id"], outcome="skipped", limit=1).rows
        suite = schedule_schemas.timetable_of(row).spec.suite
        newest = suite and directory.newest_version(sql, workspace, suite.name)
        row["last_skip"] = schedule_schemas.occurrence(skips[0]) if skips else None
        row["newer_suite_version"] = newest if suite and newest != suite.version else None
    run_rows = runs.page(sql, workspace, agent=agent.id, limit=_RUNS).rows
    return rows, any(found.next for found in pages), [run_schemas.of_row(row) for row in run_rows]
