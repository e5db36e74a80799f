"""`timekept suite`."""

from pathlib import Path
from typing import Annotated

import typer

from timekept.adapters.cli import files
from timekept.adapters.cli.client import Failure
from timekept.adapters.cli.options import Group, Json, Pager, WorkspaceClient
from timekept.adapters.cli.output import Columns, counted, done, when

app = Group(name="suite", help="Publish the suites that agents are tested on.")


@app.command()
def publish(
    client: WorkspaceClient,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    version: Annotated[str, typer.Argument(metavar="VERSION")],
    scenarios: Annotated[list[str] | None, typer.Argument(metavar="[SCENARIO]...", help="Their ids.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="More ids, one on each line.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Publish a version of a suite. It never changes afterwards."""
    ids = [*(scenarios or ()), *(_lines(file) if file else ())]
    if not ids:
        raise typer.BadParameter("Give the scenarios' ids, as arguments or in a --file.")
    suite = client.post("W/suites", {"name": name, "version": version, "scenarios": ids})
    done(suite, as_json, f"Published {name}@{version} with {counted(suite['scenario_count'], 'scenario')}.")


@app.command("list")
def list_(pager: Pager, client: WorkspaceClient) -> None:
    """List published versions, newest first."""
    columns: Columns = {
        "name": "name",
        "version": "version",
        "scenarios": "scenario_count",
        "published (UTC)": lambda suite: when(suite["created_at"]),
    }
    pager.show(client, "W/suites", columns, "No suites. `timekept suite publish` adds one.")


def _lines(file: Path) -> list[str]:
    try:
        return [line.strip() for line in files.read(file).decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise Failure(f"{file} is not UTF-8. Save it as UTF-8.") from None
