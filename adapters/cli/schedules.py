"""`timekept schedule`."""

from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from timekept.adapters.cli import apply, lookup, runs
from timekept.adapters.cli.client import Client
from timekept.adapters.cli.options import (
    PAGE,
    Agent,
    Cursor,
    Json,
    Limit,
    OfAgent,
    Yes,
    commands,
    confirm,
    connected,
    given,
    read_as,
)
from timekept.adapters.cli.output import (
    Columns,
    counted,
    done,
    duration,
    fields,
    listing,
    note,
    print_json,
    resource,
    say,
    utc,
    when,
)
from timekept.adapters.cli.schedule_options import Body, job_options, laid_over, schedule_options, whole
from timekept.adapters.parsing import times

app = commands("schedule", "Create, inspect and change schedules.")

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
@connected
@job_options
@schedule_options
def create(terms: Body, job: Body, client: Client, agent: Agent, as_json: Json = False) -> None:
    """Schedule an agent's job.

    For example: timekept schedule create reporter --daily 6
    """
    created = client.post("W/schedules", whole({"agent": agent, **terms, **job}))
    resource(created, as_json, _describe)
    if created["name"] and len(lookup.live(lookup.named(client, created["name"]))) > 1:
        note("Warning: another schedule has this name, so both will run and commands need their ids.")
        note(f"If you meant to change that one, first undo this: timekept schedule cancel {created['id']}")


@app.command()
@connected
@job_options
@schedule_options
def preview(
    terms: Body,
    job: Body,
    client: Client,
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help="Without one, the calendar alone.")
    ] = None,
    count: Annotated[int, typer.Option(metavar="N", help="How many times to show.")] = 5,
    as_json: Json = False,
) -> None:
    """Show when a schedule would run. Nothing is saved."""
    body = whole({**terms, **job})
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
@connected
def list_(
    client: Client,
    agent: OfAgent = None,
    status: Literal["active", "paused", "cancelled", "completed"] | None = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """List schedules, newest first."""
    page = client.get("W/schedules", agent=agent, status=status, limit=limit, cursor=cursor)
    listing(page, as_json, "No schedules. `timekept schedule create` makes one.", COLUMNS)


@app.command()
@connected
def show(client: Client, schedule: Schedule, as_json: Json = False) -> None:
    """Show a schedule, and if it is paused, why."""
    resource(lookup.schedule(client, schedule), as_json, _describe)


@app.command()
@connected
def pause(
    client: Client,
    schedule: MaybeSchedule = None,
    all: All = False,
    agent: OfAgent = None,
    as_json: Json = False,
) -> None:
    """Pause a schedule, or all of them for maintenance."""
    _switch(client, "pause", schedule, all, agent, as_json)


@app.command()
@connected
def resume(
    client: Client,
    schedule: MaybeSchedule = None,
    all: All = False,
    agent: OfAgent = None,
    as_json: Json = False,
) -> None:
    """Resume a schedule, or all that were paused for maintenance."""
    _switch(client, "resume", schedule, all, agent, as_json)


@app.command()
@connected
def cancel(client: Client, schedule: Schedule, yes: Yes = False, as_json: Json = False) -> None:
    """Cancel a schedule. This is permanent."""
    id = lookup.schedule_id(client, schedule)
    confirm(f"Cancel {schedule} for good?", yes)
    resource(client.post(f"W/schedules/{id}/cancel"), as_json, _describe)


@app.command()
@connected
@job_options
@schedule_options
def replace(
    terms: Body,
    job: Body,
    client: Client,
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
    change = cleared | terms | job | given(agent=agent)
    if not change:
        raise typer.BadParameter("Give an option that says what to change.")
    old = lookup.schedule(client, schedule)
    resource(
        client.post(f"W/schedules/{old['id']}/replace", laid_over(change, old | cleared)), as_json, _describe
    )


@app.command()
@connected
def run(client: Client, schedule: Schedule, wait: runs.Wait = False, as_json: Json = False) -> None:
    """Start a run now, with a schedule's values."""
    runs.follow(client, client.post(f"W/schedules/{lookup.schedule_id(client, schedule)}/run"), wait, as_json)


@app.command()
@connected
def occurrences(
    client: Client,
    schedule: MaybeSchedule = None,
    outcome: Literal["fired", "skipped", "paused", "missed"] | None = None,
    reason: Annotated[str | None, typer.Option(metavar="CODE", help="Such as previous_run_active.")] = None,
    since: Annotated[str | None, read_as(times.range_start, "TIME", "A date or time.", "--from")] = None,
    until: Annotated[str | None, read_as(times.range_end, "TIME", "Inclusive.", "--to")] = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
    as_json: Json = False,
) -> None:
    """List what became of each due time, of one schedule or of all."""
    path = "W" if schedule is None else f"W/schedules/{lookup.schedule_id(client, schedule)}"
    span = {"from": since, "to": until}
    page = client.get(
        f"{path}/occurrences", outcome=outcome, reason=reason, **span, limit=limit, cursor=cursor
    )
    columns: Columns = {
        "due (UTC)": lambda each: when(each["due_at"]),
        "outcome": "outcome",
        **({} if schedule else {"schedule": "schedule_id"}),
        "run or reason": _fate,
    }
    listing(page, as_json, "No occurrences.", columns)


app.command()(apply.export)


def _switch(
    client: Client, verb: str, schedule: str | None, all: bool, agent: str | None, as_json: bool
) -> None:
    if schedule is not None and not all and agent is None:
        resource(
            client.post(f"W/schedules/{lookup.schedule_id(client, schedule)}/{verb}"), as_json, _describe
        )
    elif schedule is None and (all or agent is not None):
        affected = client.post(f"W/schedules/{verb}", agent=agent)
        done(affected, as_json, f"{verb.title()}d {counted(affected['count'], 'schedule')}.")
        if verb == "resume" and not affected["count"]:
            note("None was paused for maintenance. Resume others one at a time.")
    else:
        raise typer.BadParameter("Give either a schedule or --all.")


def _fate(occurrence: dict[str, Any]) -> str:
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
