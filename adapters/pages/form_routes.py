"""The forms that make a schedule, replace one, or start a run."""

from functools import partial

from fastapi import Response

from timekept.adapters.pages import fields, middleware, schedule_form, wording
from timekept.adapters.pages.context import Context
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.middleware import Id, PageContext
from timekept.adapters.web.problems import status_of
from timekept.application.use_cases import agents, runs, schedules, workspaces
from timekept.application.use_cases.schedule_schemas import ScheduleBody, ScheduleResource
from timekept.domain.calendar.calendars import WEEKDAYS
from timekept.domain.errors import Refusal
from timekept.domain.values import SuiteRef
from timekept.domain.workspace.workspace import Workspace

router = middleware.router()
ROUTERS = (router,)
_SUITES_OFFERED = 200


@router.api_route("/agents/{agent}/new-schedule", methods=["GET", "POST"])
async def new_schedule(
    context: PageContext, agent: str, like: Id = None, version: str | None = None
) -> Response:
    """`like` names a schedule to begin from, and `version` another version of its suite."""
    context.access.caller.require("manager")
    values = {}
    if like:
        model = await schedules.get(context.access, like)
        values = schedule_form.values_of(model)
        if model.suite and version:
            values["suite"] = fields.suite_text(model.suite.model_copy(update={"version": version}))
            values["name"] = f"{model.name} ({version})" if model.name else ""
    return await _schedule_form(context, agent, values, None)


@router.api_route("/schedules/{schedule}/replace", methods=["GET", "POST"])
async def replace_schedule(context: PageContext, schedule: str) -> Response:
    context.access.caller.require("manager")
    old = await schedules.get(context.access, schedule)
    if context.request.method == "GET" and old.status not in ("active", "paused"):
        refusal = f"The schedule is {old.status}, so it cannot be replaced."
        return context.redirect(f"{context.home}/schedules/{schedule}", refusal, "bad")
    return await _schedule_form(context, old.agent, schedule_form.values_of(old), old)


@router.api_route("/agents/{agent}/start", methods=["GET", "POST"])
async def start_run(context: PageContext, agent: str) -> Response:
    context.access.caller.require("manager")
    found, status = await agents.get(context.access, agent), 422
    form = Form({name: context.form.get(name, "") for name in ("suite", "input", "mission_id")})
    if context.form and (body := form.build(runs.NewRun, agent=agent, **schedule_form.job_of(form))):
        try:
            id = await context.create_once(partial(runs.start, body=body))
            return context.redirect(f"{context.home}/runs/{id}")
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    suites = await _suite_options(context, form)
    account = await context.service.app.get(Workspace, context.workspace, context.workspace)
    return await context.render(
        "start.html", status if form.errors else 200, agent=found, form=form, suites=suites, account=account
    )


async def _schedule_form(
    context: Context, slug: str, values: dict[str, str], old: ScheduleResource | None
) -> Response:
    """Shows the form with its preview, or saves it. A form sent with `preview` saves nothing."""
    agent = await agents.get(context.access, slug)
    first = schedule_form.blank(context.service.app.clock()) | values
    form = Form({name: context.form.get(name, value) for name, value in first.items()})
    saving = bool(context.form) and "preview" not in context.form
    preview, status = None, 422
    if body := schedule_form.body_of(form, slug, old):
        try:
            if saving:
                return await _save(context, body, old)
            preview = await schedules.preview(context.access, body, replacing=old.id if old else None)
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    else:
        await _add_preview_errors(context, form, slug, old)
    return await context.render(
        "schedule_form.html",
        status if saving else 200,
        agent=agent,
        form=form,
        old=old,
        preview=preview,
        refused=saving,
        suites=await _suite_options(context, form),
        weekdays=WEEKDAYS,
        hours=[(hour, f"{hour:02}:00") for hour in range(24)],
    )


async def _add_preview_errors(context: Context, form: Form, slug: str, old: ScheduleResource | None) -> None:
    """Only a preview finds a wrong calendar, so one is made without the fields that could not be read."""
    rest = Form({**form.values, **dict.fromkeys(form.errors, "")})
    if body := schedule_form.body_of(rest, slug, old):
        try:
            await schedules.preview(context.access, body, replacing=old.id if old else None)
        except Refusal as refusal:
            form.refuse(refusal)


async def _save(context: Context, body: ScheduleBody, old: ScheduleResource | None) -> Response:
    if old:
        whole = ScheduleBody(**dict(body))  # With every field given, a blank one clears.
        id = await context.create_once(partial(schedules.replace, id=old.id, body=whole))
    else:
        id = await context.create_once(partial(schedules.create, body=body))
    notice = "Schedule replaced." if old else "Schedule created."
    return context.redirect(f"{context.home}/agents/{body.agent}#schedule-{id}", notice)


async def _suite_options(context: Context, form: Form) -> dict[str, str]:
    """The newest suites, and the chosen one however old it is."""
    listed = (await workspaces.suites(context.access, _SUITES_OFFERED)).items
    options = {"": "No suite: a plain job"}
    for each in listed:
        label = f"{each.name}, version {each.version} ({wording.count(each.scenario_count, 'scenario')})"
        options[fields.suite_text(SuiteRef(name=each.name, version=each.version))] = label
    if chosen := form.read("suite", fields.suite):
        options.setdefault(form["suite"], f"{chosen.name}, version {chosen.version}")
    return options
