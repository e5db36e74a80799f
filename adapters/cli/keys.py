"""`timekept key`."""

from typing import Annotated, Literal

import typer

from timekept.adapters.cli.client import Client, segment
from timekept.adapters.cli.options import PAGE, Cursor, Json, Limit, commands, connected
from timekept.adapters.cli.output import Columns, done, listing, note, print_json, say, when

app = commands("key", "Issue and revoke a workspace's keys.")


@app.command()
@connected
def create(
    client: Client,
    role: Annotated[Literal["manager", "viewer", "agent"], typer.Option(help="What the key may do.")],
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Whose actions it records.")] = None,
    as_json: Json = False,
) -> None:
    """Issue a key. It alone goes to standard output, and is never shown again."""
    issued = client.post("W/keys", {"role": role, "person": person})
    if as_json:
        print_json(issued)
    else:
        note(f"Issued {issued['id']}, {role} in workspace {client.workspace}. It is shown only this once:")
        say(issued["key"])


@app.command("list")
@connected
def list_(client: Client, limit: Limit = PAGE, cursor: Cursor = None, as_json: Json = False) -> None:
    """List keys, without their secrets."""
    columns: Columns = {
        "id": "id",
        "role": "role",
        "created (UTC)": lambda key: when(key["created_at"]),
        "person": "person",
    }
    page = client.get("W/keys", limit=limit, cursor=cursor)
    listing(page, as_json, "No keys. `timekept key create` issues one.", columns)


@app.command()
@connected
def revoke(
    client: Client,
    id: Annotated[str, typer.Argument(metavar="ID", help="As `timekept key list` shows it.")],
    as_json: Json = False,
) -> None:
    """Revoke a key. It stops working at once."""
    if id.startswith("tk_"):  # In a URL, a secret would reach the logs of proxies.
        raise typer.BadParameter("That is the key itself. Give its id, from `timekept key list`.")
    client.call("DELETE", f"W/keys/{segment(id)}")
    done({"id": id, "revoked": True}, as_json, f"Revoked {id}.")
