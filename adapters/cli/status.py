"""`timekept status` and `timekept projections`."""

import time
from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import Failure
from timekept.adapters.cli.options import Group, Json, ServiceClient
from timekept.adapters.cli.output import Columns, counted, done, fields, print_json, progress, say, table, utc

projections = Group(name="projections", help="See how far the views are, and rebuild them.")

_READERS: Columns = {"name": "name", "position": "position", "behind": "behind", "rebuilt to": "rebuilt_to"}
_LOOPS: Columns = {
    "loop": "name",
    "state": lambda loop: "stalled" if loop["stalled"] else "running",
    "last step": lambda loop: f"{loop['silent_seconds']:.0f} s ago",
    "problem": "problem",
}
_POLL_SECONDS = 0.2


def status(client: ServiceClient, as_json: Json = False) -> None:
    """Show how the service is doing. Exit with 1 if it is not ready."""
    me = client.me
    found = client.get("/v1/status") if me["role"] in ("admin", "monitor") else {}
    if as_json:
        print_json({"url": client.url, "me": me, **found})
    else:
        within = f" in workspace {me['workspace']}" if me["workspace"] else ""
        fields({"Service": client.url, "Key": me["role"] + within, **(_figures(found) if found else {})})
        if found:
            say()
            table(found["loops"], _LOOPS)
            say()
            table(found["readers"], _READERS)
    client.get("/readyz")


@projections.command("status")
def projections_status(client: ServiceClient, as_json: Json = False) -> None:
    """Show how many events each view is behind the log."""
    found = client.get("/v1/status")
    views = [reader for reader in found["readers"] if reader["kind"] == "view"]
    if as_json:
        print_json({"head": found["head"], "views": views})
    else:
        table(views, _READERS)


@projections.command()
def rebuild(
    client: ServiceClient,
    views: Annotated[list[str] | None, typer.Argument(metavar="[VIEW]...", help="Default: all.")] = None,
    wait: Annotated[bool, typer.Option(help="Wait until it is done.")] = True,
    as_json: Json = False,
) -> None:
    """Rebuild views from the log, while the service keeps firing."""
    found = client.post("/v1/projections/rebuild", {"views": views or []})
    names = [
        each["name"]
        for each in found["readers"]
        if each["kind"] == "view" and each["name"] in (views or [each["name"]])
    ]
    if not wait:
        done(found, as_json, f"Rebuilding {', '.join(names)}. `timekept projections status` shows how far.")
        return
    with progress() as bars:
        tasks = {name: bars.add_task(name, total=found["head"]) for name in names}
        while True:
            reached = {each["name"]: each["rebuilt_to"] for each in found["readers"]}
            for name, task in tasks.items():
                at = reached[name]
                bars.update(task, total=found["head"], completed=found["head"] if at is None else at)
            if all(reached[name] is None for name in names):
                break
            _require_progress(found)
            time.sleep(_POLL_SECONDS)
            found = client.get("/v1/status")
    done(found, as_json, f"Rebuilt {', '.join(names)} from {counted(found['head'], 'event')}.")


def _require_progress(found: dict[str, Any]) -> None:
    for loop in found["loops"]:
        if loop["stalled"] and loop["name"] in ("views", "due-times"):
            raise Failure(f"The rebuild has stalled: {loop['problem'] or 'see the log of the service'}")


def _figures(found: dict[str, Any]) -> dict[str, object]:
    behind, ahead = found["clock_behind_seconds"], found["schedules_ahead"]
    backed_up_at = found["unconfirmed_backup_at"]
    return {
        "Backup": backed_up_at
        and f"of {utc(backed_up_at)}. It calls nobody until `timekept restore confirm`",
        "Events": f"{found['head']:,}",
        "Work owed": ", ".join(f"{count} {phase}" for phase, count in found["tickets"].items() if count)
        or "none",
        "Oldest due": f"{found['oldest_due_seconds']:.1f} s ago"
        if found["oldest_due_seconds"]
        else "nothing waits",
        "Clock": f"{behind:.0f} s behind the log's latest time" if behind else None,
        "Ahead": f"{counted(ahead, 'schedule')} last decided at a time still to come" if ahead else None,
        "Set aside": ", ".join(found["set_aside"]) or None,
    }
