"""`timekept audit`."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from timekept.adapters.cli import audit_files as files
from timekept.adapters.cli import why
from timekept.adapters.cli.client import Failure, connect
from timekept.adapters.cli.files import opened
from timekept.adapters.cli.options import Group, Json, ServiceClient, Workspace, WorkspaceClient
from timekept.adapters.cli.output import note, print_json, say
from timekept.adapters.data_folder import DEFAULT_FOLDER

app = Group(name="audit", help="Export, verify and replay a workspace's sealed history.")

_EXPORT = "W/audit/export"
Out = Annotated[Path | None, typer.Option("--out", "-o", metavar="FILE", help="Default: standard output.")]


@app.command()
def export(client: WorkspaceClient, out: Out = None, as_json: Json = False) -> None:
    """Save a workspace's history as JSON Lines, ending in a signed checkpoint."""
    with files.replacing(out) as file:
        events = 0
        for line in files.downloaded(client.lines(_EXPORT)):
            file.write(line + b"\n")
            events += line.startswith(b'{"sequence"')
    if out and as_json:
        print_json({"workspace": client.workspace, "events": events, "file": str(out)})
    elif out:
        note(f"Wrote {events:,} events of workspace {client.workspace} to {out}.")


@app.command()
def keys(client: ServiceClient, out: Out = None, as_json: Json = False) -> None:
    """Save the public seal keys, as the JWKS that `verify` takes."""
    jwks = client.get("/.well-known/audit-keys.json")
    with files.replacing(out) as file:
        file.write(f"{json.dumps(jwks, indent=2)}\n".encode())
    if out and as_json:
        print_json(jwks)
    elif out:
        note(f"Wrote {out}. Fingerprints, oldest first: {', '.join(key['kid'] for key in jwks['keys'])}")


@app.command()
def verify(
    file: Annotated[Path, typer.Argument(help="An export or a sealed report; - reads standard input.")],
    jwks: Annotated[Path, typer.Option(metavar="FILE", help="The public keys, from `timekept audit keys`.")],
    since: Annotated[
        Path | None, typer.Option(metavar="EARLIER", help="An earlier export that this one must extend.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check seals and rules, offline. Exits 0 if all holds, else 1."""
    from timekept.adapters.cli import audit_output
    from timekept.application.audit.verify import Verification, verify_export, verify_report

    result: Verification
    given_keys = files.jwks(jwks)
    with opened(file) as source, ExitStack() as stack:
        first = files.first_line(source)
        if files.begins_an_export(first):
            lines = stack.enter_context(files.reading(source, "Verifying", first))
            earlier = files.lines(stack.enter_context(opened(since))) if since else None
            result = verify_export(lines, given_keys, earlier)
        elif since:
            raise Failure(f"--since compares two exports, and {file} is not one.")
        else:
            result = verify_report(files.report(source, first), given_keys)
    audit_output.verification(result, as_json)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def replay(
    as_of: Annotated[
        str, typer.Option(metavar="TIME", help=f"{why.TIME_HELP} In UTC, unless it names a zone.")
    ],
    file: Annotated[Path | None, typer.Argument(help="An export. Without one, the store is read.")] = None,
    jwks: Annotated[Path | None, typer.Option(metavar="FILE", help="Check an export's seals too.")] = None,
    workspace: Workspace = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Read this SQLite data folder.")] = None,
    database: Annotated[str | None, typer.Option(metavar="URL", help="Read this PostgreSQL store.")] = None,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many runs to show, beside open ones.")
    ] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show schedules and runs as they stood at a time. Calls no agent and changes nothing."""
    from timekept.adapters.cli import audit_output
    from timekept.adapters.store.opening import read_workspace
    from timekept.application.audit import replay as replays
    from timekept.application.audit.export_reader import Problem
    from timekept.application.audit.public_keys import PublicKeys

    if sum(map(bool, (file, data, database))) > 1:
        raise Failure("Give one source: an export, --data or --database.")
    moment, given_keys = why.moment_of(as_of, "UTC"), PublicKeys(files.jwks(jwks)) if jwks else None
    with ExitStack() as stack:
        if file:
            lines = stack.enter_context(files.reading(stack.enter_context(opened(file)), "Replaying"))
            events = replays.exported_events(lines, given_keys)
        elif store := _local_store(data, database):
            if jwks:
                raise Failure("--jwks checks an export. Make one with `timekept audit export`.")
            workspace = workspace or os.environ.get("TIMEKEPT_WORKSPACE") or "default"
            events = replays.stored_events(read_workspace(*store, workspace))
        else:
            events = replays.exported_events(
                files.downloaded(connect(None, workspace).lines(_EXPORT)), given_keys
            )
        try:
            state = replays.replay(_of_workspace(events, workspace), moment, limit)
        except Problem as problem:
            raise Failure(str(problem)) from None
    audit_output.replayed_state(state, as_json)


@app.command()
def rotate_key(client: ServiceClient, as_json: Json = False) -> None:
    """Seal with a new key from now on. Old seals and reports still verify."""
    key = client.post("/v1/audit-keys")
    if as_json:
        print_json(key)
    else:
        say(f"Sealing with the key {key['kid']}.")
        note("Auditors need the keys again: timekept audit keys --out FILE")


def _local_store(data: Path | None, database: str | None) -> tuple[Path, str | None] | None:
    """The folder and the database to read directly, or None if the environment names a service to ask."""
    if not (data or database):
        if os.environ.get("TIMEKEPT_URL") or os.environ.get("TIMEKEPT_KEY"):
            return None
        database = os.environ.get("TIMEKEPT_DATABASE")
    return data or Path(os.environ.get("TIMEKEPT_DATA") or DEFAULT_FOLDER), database


def _of_workspace(events: Iterator[Any], workspace: str | None) -> Iterator[Any]:
    first = next(events, None)
    if first is None:
        raise Failure(f"The store has no workspace {workspace!r}. Name one with --workspace.")
    if workspace not in (None, first.workspace):
        raise Failure(f"The export is of workspace {first.workspace}, not {workspace}.")
    yield first
    yield from events
