"""`timekept webhook`."""

from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import Client, segment
from timekept.adapters.cli.options import PAGE, Cursor, Json, Limit, commands, connected, given
from timekept.adapters.cli.output import Columns, done, listing, note, print_json, say, when

app = commands("webhook", "Be told of pauses, failures and regressions.")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `timekept webhook list` shows it.")]
_TOPICS = "schedule.paused, run.failed, run.overdue or run.regressed"


@app.command()
@connected
def add(
    client: Client,
    url: Annotated[str, typer.Argument(metavar="URL")],
    event: Annotated[
        list[str] | None, typer.Option(metavar="TOPIC", help=f"{_TOPICS}. Repeatable. Default: all.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Add a webhook. Its secret alone goes to standard output, and is never shown again."""
    added = client.post("W/webhooks", given(url=url, events=event or None))
    if as_json:
        print_json(added)
    else:
        note(f"Added {added['id']} for {', '.join(added['events'])}.")
        note("Its signing secret is shown only this once:")
        say(added["secret"])


@app.command("list")
@connected
def list_(client: Client, limit: Limit = PAGE, cursor: Cursor = None, as_json: Json = False) -> None:
    """List webhooks."""
    columns: Columns = {"id": "id", "url": "url", "events": _events}
    page = client.get("W/webhooks", limit=limit, cursor=cursor)
    listing(page, as_json, "No webhooks. `timekept webhook add` adds one.", columns)


@app.command()
@connected
def remove(client: Client, id: Id, as_json: Json = False) -> None:
    """Remove a webhook, and its deliveries."""
    client.call("DELETE", f"W/webhooks/{segment(id)}")
    done({"id": id, "removed": True}, as_json, f"Removed {id}.")


@app.command()
@connected
def deliveries(
    client: Client, id: Id, limit: Limit = PAGE, cursor: Cursor = None, as_json: Json = False
) -> None:
    """List what was sent to a webhook, and what is still being retried."""
    columns: Columns = {
        "id": "id",
        "topic": "topic",
        "status": "status",
        "attempts": "attempts",
        "created (UTC)": lambda each: when(each["created_at"]),
        "next try (UTC)": lambda each: when(each["next_at"]),
        "problem": "problem",
    }
    page = client.get(f"W/webhooks/{segment(id)}/deliveries", limit=limit, cursor=cursor)
    listing(page, as_json, "No deliveries.", columns)


def _events(hook: dict[str, Any]) -> str:
    return "disabled (410 Gone)" if hook.get("disabled_at") else ", ".join(hook["events"])
