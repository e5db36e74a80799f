"""The overviews, and pausing for maintenance."""

from fastapi import Response

from timekept.adapters.pages import middleware, wording
from timekept.adapters.pages.middleware import Cursor, Id, PageContext
from timekept.application.use_cases import agents, overview, schedules, workspaces

everywhere, in_workspace = middleware.router(""), middleware.router()
buttons = middleware.router(route=middleware.ButtonRoute)
ROUTERS = (everywhere, in_workspace, buttons)
_AGENTS, _WORKSPACES = 6, 20
_MAX_LAG_EVENTS = 10_000
_LIMITS = {"max_paused": overview.MAX_PAUSED, "max_runs": overview.MAX_RUNS}


@everywhere.get("/")
async def front_page(context: PageContext) -> Response:
    workspace = context.access.caller.workspace
    return context.redirect(f"/workspaces/{workspace}" if workspace else "/admin")


@everywhere.get("/admin")
async def admin_overview(context: PageContext, cursor: Cursor = None) -> Response:
    found, health = await overview.of_all(context.access)
    # The list would wait for the views to catch up, and this page must load to show that they are behind.
    is_slow = any(reader.kind == "view" and reader.behind > _MAX_LAG_EVENTS for reader in health.readers)
    listing = None if is_slow else await workspaces.page(context.access, _WORKSPACES, cursor)
    return await context.render(
        "admin.html", overview=found, health=health, listing=listing, cursor=cursor, **_LIMITS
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
        **_LIMITS,
    )


@buttons.post("/pause-all")
async def pause_all(context: PageContext, agent: Id = None) -> Response:
    paused = await schedules.pause_all(context.access, agent)
    return context.back(f"Paused {wording.count(paused.count, 'schedule')} for maintenance.")


@buttons.post("/resume-all")
async def resume_all(context: PageContext, agent: Id = None) -> Response:
    resumed = await schedules.resume_all(context.access, agent)
    return context.back(
        f"Resumed {wording.count(resumed.count, 'schedule')}. Any paused for another reason stay paused."
    )
