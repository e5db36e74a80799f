"""`timekept backup` and `timekept move`. They work on the data folder itself, not through the API."""

from pathlib import Path
from typing import Annotated

import typer

from timekept.adapters.cli.output import print_json, progress, say
from timekept.adapters.data_folder import DEFAULT_FOLDER, DataFolder

Folder = Annotated[Path, typer.Option(envvar="TIMEKEPT_DATA", metavar="DIR", help="The SQLite data folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def backup(
    out: Annotated[Path, typer.Argument(help="A new folder.", show_default=False)],
    data: Folder = DEFAULT_FOLDER,
    as_json: Json = False,
) -> None:
    """Copy a SQLite store, even while it is served."""
    from timekept.adapters.store.backup import back_up

    copied = back_up(DataFolder(data), out)
    if as_json:
        print_json(copied._asdict())
        return
    say(f"Backed up {copied.events:,} events to {out}. To restore, serve a copy of it with --data.")
    say("That copy calls nobody until you run `timekept restore confirm`.")
    if copied.has_secret_key:
        say("It holds the secret key, so guard it as you do the data folder.")
    else:
        say("It does not hold the secret key. Keep today's TIMEKEPT_SECRET_KEY, or it cannot be opened.")


def move(
    database: Annotated[
        str, typer.Option(envvar="TIMEKEPT_DATABASE", metavar="URL", help="An empty PostgreSQL database.")
    ],
    data: Folder = DEFAULT_FOLDER,
    as_json: Json = False,
) -> None:
    """Move a stopped SQLite store to PostgreSQL."""
    from timekept.adapters.store.move import move as move_store

    with progress() as bars:
        bar = bars.add_task("Moving rows", total=None)
        copied = move_store(
            DataFolder(data), database, lambda done, total: bars.update(bar, completed=done, total=total)
        )
    if as_json:
        print_json(copied._asdict())
        return
    key = (
        f"the key in {data / 'secret.key'}" if copied.has_secret_key else "the key that you have used so far"
    )
    say(f"Moved {copied.events:,} events. {data} keeps its data, but will not be served again.")
    say(f"Start nodes with --database, with TIMEKEPT_ADMIN_KEY, and with TIMEKEPT_SECRET_KEY set to {key}.")
