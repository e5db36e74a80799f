"""The forms that make a schedule, replace one, or start a run."""

from functools import partial

from fastapi import Response

from timekept.adapters.api.problems import status_of
from timekept.adapters.operations import agents, runs, schedules, workspaces
from timekept.adapters.operations.schedule_shapes import ScheduleBody, ScheduleResource
from timekept.adapters.pages import fields, gate, schedule_form, wording
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import Id, Visiting
from timekept.adapters.pages.visit import Visit
from timekept.domain.calendars import WEEKDAYS
from timekept.domain.errors import Refusal
from timekept.domain.values import SuiteRef
from timekept.domain.workspace import Workspace

router = gate.router()
ROUTERS = (router,)
_SUITES_OFFERED = 200


@router.api_route("/agents/{agent}/new-schedule", methods=["GET", "POST"])
async def new_schedule(visit: Visiting, agent: str, like: Id = None, version: str | None = None) -> Response:
    """`like` names a schedule to begin from, and `version` another version of its suite."""
    visit.access.caller.require("manager")
    values = {}
    if like:
        model = await schedules.get(visit.access, like)
        values = schedule_form.values_of(model)
        if model.suite and version:
            values["suite"] = fields.suite_text(model.suite.model_copy(update={"version": version}))
            values["name"] = f"{model.name} ({version})" if model.name else ""
    return await _schedule_form(visit, agent, values, None)


@router.api_route("/schedules/{schedule}/replace", methods=["GET", "POST"])
async def replace_schedule(visit: Visiting, schedule: str) -> Response:
    visit.access.caller.require("manager")
    old = await schedules.get(visit.access, schedule)
    if visit.request.method == "GET" and old.status not in ("active", "paused"):
        refusal = f"The schedule is {old.status}, so it cannot be replaced."
        return visit.redirect(f"{visit.home}/schedules/{schedule}", refusal, "bad")
    return await _schedule_form(visit, old.agent, schedule_form.values_of(old), old)


@router.api_route("/agents/{agent}/start", methods=["GET", "POST"])
async def start_run(visit: Visiting, agent: str) -> Response:
    visit.access.caller.require("manager")
    found, status = await agents.get(visit.access, agent), 422
    form = Form({name: visit.form.get(name, "") for name in ("suite", "input", "mission_id")})
    if visit.form and (body := form.build(runs.NewRun, agent=agent, **schedule_form.job_of(form))):
        try:
            return visit.redirect(f"{visit.home}/runs/{await visit.once(partial(runs.start, body=body))}")
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    suites = await _suite_options(visit, form)
    account = await visit.service.store.get(Workspace, visit.workspace, visit.workspace)
    return await visit.render(
        "start.html", status if form.errors else 200, agent=found, form=form, suites=suites, account=account
    )


async def _schedule_form(
    visit: Visit, slug: str, values: dict[str, str], old: ScheduleResource | None
) -> Response:
    """Shows the form with its preview, or saves it. A form sent with `preview` saves nothing."""
    agent = await agents.get(visit.access, slug)
    first = schedule_form.blank(visit.service.clock()) | values
    form = Form({name: visit.form.get(name, value) for name, value in first.items()})
    saving = bool(visit.form) and "preview" not in visit.form
    preview, status = None, 422
    if body := schedule_form.body_of(form, slug, old):
        try:
            if saving:
                return await _save(visit, body, old)
            preview = await schedules.preview(visit.access, body, replacing=old.id if old else None)
        except Refusal as refusal:
            form.refuse(refusal)
            status = status_of(refusal)
    else:
        await _mark_further_errors(visit, form, slug, old)
    return await visit.render(
        "schedule_form.html",
        status if saving else 200,
        agent=agent,
        form=form,
        old=old,
        preview=preview,
        refused=saving,
        suites=await _suite_options(visit, form),
        weekdays=WEEKDAYS,
        hours=[(hour, f"{hour:02}:00") for hour in range(24)],
    )


async def _mark_further_errors(visit: Visit, form: Form, slug: str, old: ScheduleResource | None) -> None:
    """Only a preview finds a wrong calendar, so one is made without the fields that could not be read."""
    rest = Form({**form.values, **dict.fromkeys(form.errors, "")})
    if body := schedule_form.body_of(rest, slug, old):
        try:
            await schedules.preview(visit.access, body, replacing=old.id if old else None)
        except Refusal as refusal:
            form.refuse(refusal)


async def _save(visit: Visit, body: ScheduleBody, old: ScheduleResource | None) -> Response:
    if old:
        whole = ScheduleBody(**dict(body))  # With every field given, a blank one clears.
        id = await visit.once(partial(schedules.replace, id=old.id, change=whole))
    else:
        id = await visit.once(partial(schedules.create, body=body))
    notice = "Schedule replaced." if old else "Schedule created."
    return visit.redirect(f"{visit.home}/agents/{body.agent}#schedule-{id}", notice)


async def _suite_options(visit: Visit, form: Form) -> dict[str, str]:
    """The newest suites, and the chosen one however old it is."""
    listed = (await workspaces.suites(visit.access, _SUITES_OFFERED)).items
    options = {"": "No suite: a plain job"}
    for each in listed:
        label = f"{each.name}, version {each.version} ({wording.count(each.scenario_count, 'scenario')})"
        options[fields.suite_text(SuiteRef(name=each.name, version=each.version))] = label
    if chosen := form.read("suite", fields.suite):
        options.setdefault(form["suite"], f"{chosen.name}, version {chosen.version}")
    return options
