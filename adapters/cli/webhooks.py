"""`timekept webhook`."""

from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import segment
from timekept.adapters.cli.options import Group, Json, Pager, WorkspaceClient, given
from timekept.adapters.cli.output import Columns, done, note, print_json, say, when

app = Group(name="webhook", help="Be told of pauses, failures and regressions.")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `timekept webhook list` shows it.")]
_TOPICS = "schedule.paused, run.failed, run.overdue or run.regressed"


@app.command()
def add(
    client: WorkspaceClient,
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
def list_(pager: Pager, client: WorkspaceClient) -> None:
    """List webhooks."""
    columns: Columns = {"id": "id", "url": "url", "events": _events}
    pager.show(client, "W/webhooks", columns, "No webhooks. `timekept webhook add` adds one.")


@app.command()
def remove(client: WorkspaceClient, id: Id, as_json: Json = False) -> None:
    """Remove a webhook, and its deliveries."""
    client.call("DELETE", f"W/webhooks/{segment(id)}")
    done({"id": id, "removed": True}, as_json, f"Removed {id}.")


@app.command()
def deliveries(pager: Pager, client: WorkspaceClient, id: Id) -> None:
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
    pager.show(client, f"W/webhooks/{segment(id)}/deliveries", columns, "No deliveries.")


def _events(hook: dict[str, Any]) -> str:
    return "disabled (410 Gone)" if hook.get("disabled_at") else ", ".join(hook["events"])
