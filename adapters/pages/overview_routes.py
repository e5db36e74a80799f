"""The overviews, and pausing for maintenance."""

from fastapi import Response

from timekept.adapters.operations import agents, overview, schedules, workspaces
from timekept.adapters.pages import gate, wording
from timekept.adapters.pages.gate import Cursor, Id, Visiting

everywhere, in_workspace = gate.router(""), gate.router()
ROUTERS = (everywhere, in_workspace)
_AGENTS, _WORKSPACES = 6, 20
_FAR_BEHIND = 10_000  # Events.
_CAPS = {"most_paused": overview.MOST_PAUSED, "most_runs": overview.MOST_RUNS}


@everywhere.get("/")
async def front_page(visit: Visiting) -> Response:
    workspace = visit.access.caller.workspace
    return visit.redirect(f"/workspaces/{workspace}" if workspace else "/admin")


@everywhere.get("/admin")
async def admin_overview(visit: Visiting, cursor: Cursor = None) -> Response:
    found, health = await overview.of_all(visit.access)
    # The list waits for the views, which is no use to somebody who came to see why they are behind.
    is_slow = any(reader.kind == "view" and reader.behind > _FAR_BEHIND for reader in health.readers)
    listing = None if is_slow else await workspaces.page(visit.access, _WORKSPACES, cursor)
    return await visit.render(
        "admin.html", overview=found, health=health, listing=listing, cursor=cursor, **_CAPS
    )


@everywhere.get("/workspaces")
async def find_workspace(visit: Visiting, id: Id = None) -> Response:
    return visit.redirect(f"/workspaces/{id}" if id else "/")


@in_workspace.get("")
async def workspace_overview(visit: Visiting) -> Response:
    return await visit.render(
        "workspace.html",
        overview=await overview.of_workspace(visit.access),
        account=await workspaces.get(visit.access),
        listing=await agents.page(visit.access, _AGENTS),
        **_CAPS,
    )


@in_workspace.post("/pause-all")
async def pause_all(visit: Visiting, agent: Id = None) -> Response:
    async def action() -> str:
        paused = await schedules.pause_all(visit.access, agent)
        return f"Paused {wording.count(paused.count, 'schedule')} for maintenance."

    return await visit.act(action())


@in_workspace.post("/resume-all")
async def resume_all(visit: Visiting, agent: Id = None) -> Response:
    async def action() -> str:
        resumed = await schedules.resume_all(visit.access, agent)
        return (
            f"Resumed {wording.count(resumed.count, 'schedule')}. Any paused for another reason stay paused."
        )

    return await visit.act(action())
