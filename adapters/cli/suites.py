"""`timekept suite`."""

from pathlib import Path
from typing import Annotated

import typer

from timekept.adapters.cli import files
from timekept.adapters.cli.client import Client, Failure
from timekept.adapters.cli.options import PAGE, Cursor, Json, Limit, commands, connected
from timekept.adapters.cli.output import Columns, counted, done, listing, when

app = commands("suite", "Publish the suites that agents are tested on.")


@app.command()
@connected
def publish(
    client: Client,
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
@connected
def list_(client: Client, limit: Limit = PAGE, cursor: Cursor = None, as_json: Json = False) -> None:
    """List published versions, newest first."""
    columns: Columns = {
        "name": "name",
        "version": "version",
        "scenarios": "scenario_count",
        "published (UTC)": lambda suite: when(suite["created_at"]),
    }
    page = client.get("W/suites", limit=limit, cursor=cursor)
    listing(page, as_json, "No suites. `timekept suite publish` adds one.", columns)


def _lines(file: Path) -> list[str]:
    try:
        return [line.strip() for line in files.read(file).decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise Failure(f"{file} is not UTF-8. Save it as UTF-8.") from None
