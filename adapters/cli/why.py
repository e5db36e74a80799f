"""`timekept why`."""

from datetime import UTC, datetime, tzinfo
from typing import Annotated, Any

import typer

from timekept.adapters.cli import lookup, output
from timekept.adapters.cli.client import Failure
from timekept.adapters.cli.options import Json, WorkspaceClient
from timekept.adapters.cli.output import Columns, when
from timekept.adapters.parsing import times

TIME_HELP = "Such as '2027-03-02 06:00', 'tuesday 06:00' or 2027-03-02T06:00:00Z."
_EVENTS: Columns = {
    "time (UTC)": lambda event: when(event["time"]),
    "event": lambda event: event["type"].removeprefix("timekept."),
    "caused by": lambda event: "{kind} {id}".format_map(event["data"]["actor"]),
    "id": "id",
}


def why(
    client: WorkspaceClient,
    schedule: Annotated[str, typer.Argument(help="Its id or name.")],
    time: Annotated[list[str], typer.Argument(help=TIME_HELP)],
    zone: Annotated[str | None, typer.Option(help="The zone of TIME. Default: the calendar's own.")] = None,
    as_json: Json = False,
) -> None:
    """Say why a schedule did or did not run at a time."""
    from timekept.domain.values import rfc3339

    found = lookup.schedule(client, schedule)
    zone = zone or found["calendar"].get("timezone") or "UTC"
    local, moment = _zone(zone), moment_of(" ".join(time), zone)
    if " ".join(time).lower() == "now":  # The answer shows whole seconds, so drop the fraction.
        moment = moment.replace(microsecond=0)
    explanation = client.get(f"W/schedules/{found['id']}/why", at=rfc3339(moment))
    # A name passes to each successor, so ask the schedule that had it at that time.
    while (
        schedule != found["id"]
        and explanation["outcome"] == "before_creation"
        and explanation["see_schedule_id"]
    ):
        explanation = client.get(f"W/schedules/{explanation['see_schedule_id']}/why", at=rfc3339(moment))
    if as_json:
        output.print_json(explanation)
    else:
        _show(explanation, local)


def moment_of(text: str, zone: str) -> datetime:
    try:
        return times.relative_to(text, datetime.now(UTC), zone)
    except ValueError as error:
        raise Failure(f"{error}.") from None


def _zone(name: str) -> tzinfo:
    from timekept.domain.calendar import zones

    try:
        return zones.zone(name)
    except zones.UnknownZone as unknown:
        raise Failure(f"--zone: {unknown}.") from None


def _show(document: dict[str, Any], zone: tzinfo) -> None:
    output.say(document["answer"])
    output.say()
    asked = f"{when(document['at'])} UTC"
    if str(zone) != "UTC":
        local = datetime.fromisoformat(document["at"]).astimezone(zone)
        asked += f", which is {local:%A %H:%M} in {zone}"
    output.fields({"Asked about": asked, "Schedule": document["schedule_id"]})
    output.say()
    output.table(document["events"], _EVENTS)
