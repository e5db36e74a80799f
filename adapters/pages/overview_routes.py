"""The overviews, and pausing for maintenance."""

from fastapi import Response

from timekept.adapters.pages import middleware, wording
from timekept.adapters.pages.middleware import Cursor, Id, PageContext
from timekept.application.use_cases import agents, overview, schedules, workspaces

everywhere, in_workspace = middleware.router(""), middleware.router()
ROUTERS = (everywhere, in_workspace)
_AGENTS, _WORKSPACES = 6, 20
_FAR_BEHIND = 10_000  # Events.
_CAPS = {"most_paused": overview.MAX_PAUSED, "most_runs": overview.MAX_RUNS}


@everywhere.get("/")
async def front_page(context: PageContext) -> Response:
    workspace = context.access.caller.workspace
    return context.redirect(f"/workspaces/{workspace}" if workspace else "/admin")


@everywhere.get("/admin")
async def admin_overview(context: PageContext, cursor: Cursor = None) -> Response:
    found, health = await overview.of_all(context.access)
    # The list waits for the views, which is no use to somebody who came to see why they are behind.
    is_slow = any(reader.kind == "view" and reader.behind > _FAR_BEHIND for reader in health.readers)
    listing = None if is_slow else await workspaces.page(context.access, _WORKSPACES, cursor)
    return await context.render(
        "admin.html", overview=found, health=health, listing=listing, cursor=cursor, **_CAPS
    )


@everywhere.get("/workspaces")
async def find_workspace(context: PageContext, id: Id = None) -> Response:
    return context.redirect(f"/workspaces/{id}" if id else "/")


@in_workspace.get("")
async def workspace_overview(context: PageContext) -> Response:
    return await context.render(
        "workspace.html",
        overview=await overview.of_workspace(context.access),
        account=await workspaces.get(context.access),
        listing=await agents.page(context.access, _AGENTS),
        **_CAPS,
    )


@in_workspace.post("/pause-all")
async def pause_all(context: PageContext, agent: Id = None) -> Response:
    async def action() -> str:
        paused = await schedules.pause_all(context.access, agent)
        return f"Paused {wording.count(paused.count, 'schedule')} for maintenance."

    return await context.act(action())


@in_workspace.post("/resume-all")
async def resume_all(context: PageContext, agent: Id = None) -> Response:
    async def action() -> str:
        resumed = await schedules.resume_all(context.access, agent)
        return (
            f"Resumed {wording.count(resumed.count, 'schedule')}. Any paused for another reason stay paused."
        )

    return await context.act(action())
