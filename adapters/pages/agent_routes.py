"""The list of agents, and each agent's page."""

from fastapi import Response

from timekept.adapters.pages import charts, middleware
from timekept.adapters.pages.context import Context
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.middleware import Cursor, PageContext
from timekept.application.use_cases import agents, trends, workspaces

router = middleware.router()
ROUTERS = (router,)
_AGENTS, _CARDS, _RUNS = 18, 10, 10


@router.get("/agents")
async def agent_list(context: PageContext, cursor: Cursor = None) -> Response:
    return await context.render(
        "agents.html", listing=await agents.page(context.access, _AGENTS, cursor), cursor=cursor
    )


@router.get("/agents/{agent}")
async def agent_page(context: PageContext, agent: str) -> Response:
    access = context.access
    found = await agents.get(access, agent)
    live = [each for each in found.schedules if each.status in ("active", "paused")]
    # If not all fit, paused schedules are shown first, since they need a person's attention.
    chosen = {each.id for each in sorted(live, key=lambda each: each.status != "paused")[:_CARDS]}
    cards = [each for each in reversed(live) if each.id in chosen]
    return await context.render(
        "agent.html",
        agent=found,
        live=live,
        cards=cards,
        ended=[each for each in found.schedules if each.status not in ("active", "paused")],
        runs=found.runs[:_RUNS],
        account=await workspaces.get(access),
        strips=await trends.recent_outcomes(access, [each.id for each in cards]),
        set_aside=await trends.set_aside(access, cards),
        titles=await trends.schedule_titles(access, found.runs[:_RUNS]),
        charts=charts.pass_rates(await trends.reported_runs(access, agent)),
    )


@router.get("/agents/{agent}/policy")
async def policy_page(context: PageContext, agent: str) -> Response:
    return await _policy_form(context, agent, None)


@router.post("/agents/{agent}/policy")
async def save_policy(context: PageContext, agent: str) -> Response:
    form = Form({"version": context.form.get("version", "")})
    if not (policy := form.build(agents.Policy, version=form.read("version", str))):
        return await _policy_form(context, agent, form)
    await agents.save_policy(context.access, agent, policy)
    return context.redirect(f"{context.home}/agents/{agent}", f"Runs now carry policy {policy.version}.")


async def _policy_form(context: Context, slug: str, sent: Form | None) -> Response:
    context.access.caller.require("manager")
    agent = await agents.get(context.access, slug)
    form = sent or Form({"version": agent.policy_version or ""})
    return await context.render("policy.html", 422 if sent else 200, agent=agent, form=form)
