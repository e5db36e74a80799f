"""`timekept schedule`."""

from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from timekept.adapters.cli import apply, lookup, runs
from timekept.adapters.cli.options import (
    Agent,
    Group,
    Json,
    OfAgent,
    Pager,
    WorkspaceClient,
    Yes,
    confirm,
    given,
    read_as,
)
from timekept.adapters.cli.output import (
    Columns,
    counted,
    done,
    duration,
    fields,
    note,
    print_json,
    resource,
    say,
    utc,
    when,
)
from timekept.adapters.cli.schedule_options import Body, JobOptions, SpecOptions, check_complete, merged
from timekept.adapters.parsing import times

app = Group(name="schedule", help="Create, inspect and change schedules.")

Schedule = Annotated[str, typer.Argument(metavar="SCHEDULE", help="Its id or its name.")]
MaybeSchedule = Annotated[str | None, typer.Argument(metavar="[SCHEDULE]", help="Its id or its name.")]
All = Annotated[
    bool, typer.Option("--all", help="For maintenance: the workspace's, or with --agent one agent's.")
]

COLUMNS: Columns = {
    "id": "id",
    "name": "name",
    "agent": "agent",
    "status": lambda each: f"paused: {each['pause_reason']}" if each["pause_reason"] else each["status"],
    "next start (UTC)": lambda each: when(each["next_start_at"]),
    "calendar": "description",
}
_COSTS = ("charged_to", "model_key", "runs_left", "slots_left")
_CLEARED: Body = {
    "name": {"name": None},
    "input": {"input": {}},
    "suite": {"suite": None},
    "mission-id": {"mission_id": None},
    "starts-at": {"starts_at": None},
    "ends-at": {"ends_at": None},
    "max-runs": {"max_runs": None},
    "exclude": {"exclude": None},
    "spread": {"spread_seconds": None},
    "timeout": {"timeout_seconds": None},
}


@app.command()
def create(
    spec: SpecOptions, job: JobOptions, client: WorkspaceClient, agent: Agent, as_json: Json = False
) -> None:
    """Schedule an agent's job.

    For example: timekept schedule create reporter --daily 6
    """
    created = client.post("W/schedules", check_complete({"agent": agent, **spec, **job}))
    resource(created, as_json, _describe)
    if created["name"] and len(lookup.live(lookup.named(client, created["name"]))) > 1:
        note("Warning: another schedule has this name, so both will run and commands need their ids.")
        note(f"If you meant to change that one, first undo this: timekept schedule cancel {created['id']}")


@app.command()
def preview(
    spec: SpecOptions,
    job: JobOptions,
    client: WorkspaceClient,
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="Without one, the calendar alone.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many times to show.")] = 5,
    as_json: Json = False,
) -> None:
    """Show when a schedule would run. Nothing is saved."""
    body = check_complete({**spec, **job})
    if agent:
        found = client.post("W/schedules/preview", {"agent": agent, **body}, count=count)
    elif body.keys() <= {"calendar", "exclude"}:
        found = client.post("/v1/calendars/preview", {**body, "count": count})
    else:
        raise typer.BadParameter("Name the agent to preview more than a calendar and its exclusions.")
    if as_json:
        print_json(found)
        return
    say(found["description"])
    for time in found["times"]:
        say(f"  {_with_weekday(time)}")
    fields({name.replace("_", " ").capitalize(): found.get(name) for name in _COSTS})
    for warning in found.get("warnings", ()):
        note(f"Warning: {warning}")


@app.command("list")
def list_(
    pager: Pager,
    client: WorkspaceClient,
    agent: OfAgent = None,
    status: Literal["active", "paused", "cancelled", "completed"] | None = None,
) -> None:
    """List schedules, newest first."""
    if_empty = "No schedules. `timekept schedule create` makes one."
    pager.show(client, "W/schedules", COLUMNS, if_empty, agent=agent, status=status)


@app.command()
def show(client: WorkspaceClient, schedule: Schedule, as_json: Json = False) -> None:
    """Show a schedule, and if it is paused, why."""
    resource(lookup.schedule(client, schedule), as_json, _describe)


def _pause_or_resume(
    client: WorkspaceClient,
    context: typer.Context,
    schedule: MaybeSchedule = None,
    all: All = False,
    agent: OfAgent = None,
    as_json: Json = False,
) -> None:
    verb = str(context.info_name)
    if schedule is not None and not all and agent is None:
        id = lookup.schedule_id(client, schedule)
        resource(client.post(f"W/schedules/{id}/{verb}"), as_json, _describe)
    elif schedule is None and (all or agent is not None):
        affected = client.post(f"W/schedules/{verb}", agent=agent)
        done(affected, as_json, f"{verb.title()}d {counted(affected['count'], 'schedule')}.")
        if verb == "resume" and not affected["count"]:
            note("None was paused for maintenance. Resume others one at a time.")
    else:
        raise typer.BadParameter("Give either a schedule or --all.")


app.command("pause", help="Pause a schedule, or all of them for maintenance.")(_pause_or_resume)
app.command("resume", help="Resume a schedule, or all that were paused for maintenance.")(_pause_or_resume)


@app.command()
def cancel(client: WorkspaceClient, schedule: Schedule, yes: Yes = False, as_json: Json = False) -> None:
    """Cancel a schedule. This is permanent."""
    id = lookup.schedule_id(client, schedule)
    confirm(f"Cancel {schedule} for good?", yes)
    resource(client.post(f"W/schedules/{id}/cancel"), as_json, _describe)


@app.command()
def replace(
    spec: SpecOptions,
    job: JobOptions,
    client: WorkspaceClient,
    schedule: Schedule,
    agent: Annotated[str | None, typer.Option(metavar="SLUG", help="Move it to this agent.")] = None,
    clear: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help=f"Unset one of {', '.join(_CLEARED)}.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Change a schedule. Its successor has a new id, and keeps what is not given."""
    cleared: Body = {}
    for name in clear or ():
        if (unset := _CLEARED.get(name.replace("_", "-"))) is None:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(_CLEARED)}", param_hint="'--clear'")
        cleared |= unset
    change = cleared | spec | job | given(agent=agent)
    if not change:
        raise typer.BadParameter("Give an option that says what to change.")
    old = lookup.schedule(client, schedule)
    successor = client.post(f"W/schedules/{old['id']}/replace", merged(change, old | cleared))
    resource(successor, as_json, _describe)


@app.command()
def run(client: WorkspaceClient, schedule: Schedule, wait: runs.Wait = False, as_json: Json = False) -> None:
    """Start a run now, with a schedule's values."""
    runs.follow(client, client.post(f"W/schedules/{lookup.schedule_id(client, schedule)}/run"), wait, as_json)


@app.command()
def occurrences(
    pager: Pager,
    client: WorkspaceClient,
    schedule: MaybeSchedule = None,
    outcome: Literal["fired", "skipped", "paused", "missed"] | None = None,
    reason: Annotated[str | None, typer.Option(metavar="CODE", help="Such as previous_run_active.")] = None,
    since: Annotated[str | None, read_as(times.range_start, "TIME", "A date or time.", "--from")] = None,
    until: Annotated[str | None, read_as(times.range_end, "TIME", "Inclusive.", "--to")] = None,
) -> None:
    """List what became of each due time, of one schedule or of all."""
    path = "W" if schedule is None else f"W/schedules/{lookup.schedule_id(client, schedule)}"
    columns: Columns = {
        "due (UTC)": lambda each: when(each["due_at"]),
        "outcome": "outcome",
        **({} if schedule else {"schedule": "schedule_id"}),
        "run or reason": _run_or_reason,
    }
    filters = {"outcome": outcome, "reason": reason, "from": since, "to": until}
    pager.show(client, f"{path}/occurrences", columns, "No occurrences.", **filters)


app.command()(apply.export)


def _run_or_reason(occurrence: dict[str, Any]) -> str:
    if occurrence["outcome"] == "fired":
        return str(occurrence["run_id"])
    until = occurrence["until"]
    span = f"Until {when(until)}. " if until and until != occurrence["due_at"] else ""
    return f"{span}{occurrence['message']}"


def _with_weekday(time: str) -> str:
    return f"{datetime.fromisoformat(time):%a} {utc(time)}"


def _describe(schedule: dict[str, Any]) -> dict[str, object]:
    pauses, used = schedule["on_failure"] == "pause", schedule["runs_used"]
    return {
        "Id": schedule["id"],
        "Name": schedule["name"],
        "Agent": schedule["agent"],
        "Calendar": schedule["description"],
        "Status": schedule["status"],
        "Why": schedule["pause_message"],
        "Paused": schedule["paused_at"] and f"{utc(schedule['paused_at'])} by {schedule['paused_by']}",
        "To fix": schedule["pause_fix"],
        "Warning": " ".join(schedule["warnings"]) or None,
        "Next start": schedule["next_start_at"] and _with_weekday(schedule["next_start_at"]),
        "Starts": utc(schedule["starts_at"]),
        "Ends": utc(schedule["ends_at"]),
        "Runs used": None if used is None else f"{used:,} of {schedule['max_runs']:,}",
        "Excluded": ", ".join(schedule["exclude"]["dates"]) or None if schedule["exclude"] else None,
        "Spread": schedule["spread_seconds"] and f"up to {duration(schedule['spread_seconds'])}",
        "Timeout": schedule["timeout_seconds"] and duration(schedule["timeout_seconds"]),
        "Pauses after": f"{counted(schedule['max_failures'], 'failure')} in a row" if pauses else None,
        "Suite": runs.suite_of(schedule),
        "Mission": schedule["mission_id"],
        "Input": runs.input_of(schedule),
        "Last run": schedule["last_run_id"],
        "Replaces": schedule["replaces"],
        "Replaced by": schedule["replaced_by"],
        "Created": f"{utc(schedule['created_at'])} by {schedule['created_by']}",
    }
