"""`timekept key`."""

from typing import Annotated, Literal

import typer

from timekept.adapters.cli.client import Client, Refused, connect, segment
from timekept.adapters.cli.options import Data, Group, Json, Pager, Workspace, WorkspaceClient
from timekept.adapters.cli.output import Columns, done, note, print_json, say, when

app = Group(name="key", help="Issue and revoke a workspace's keys, and the service's monitor keys.")


@app.command()
def create(
    role: Annotated[
        Literal["manager", "viewer", "agent", "monitor"],
        typer.Option(help="What the key may do. A monitor reads the whole service's metrics and status."),
    ],
    person: Annotated[str | None, typer.Option(metavar="NAME", help="Whose actions it records.")] = None,
    as_json: Json = False,
    workspace: Workspace = None,
    data: Data = None,
) -> None:
    """Issue a key. It alone goes to standard output, and is never shown again."""
    client = connect(data, workspace)
    issued = client.post(_path(role == "monitor", workspace), {"role": role, "person": person})
    if as_json:
        print_json(issued)
    else:
        scope = "of the whole service" if role == "monitor" else f"in workspace {client.workspace}"
        note(f"Issued {issued['id']}, {role} {scope}. It is shown only this once:")
        say(issued["key"])


@app.command("list")
def list_(
    pager: Pager,
    monitor: Annotated[bool, typer.Option("--monitor", help="List the service's monitor keys.")] = False,
    workspace: Workspace = None,
    data: Data = None,
) -> None:
    """List keys, without their secrets."""
    columns: Columns = {
        "id": "id",
        "role": "role",
        "created (UTC)": lambda key: when(key["created_at"]),
        "person": "person",
    }
    client, path = connect(data, workspace), _path(monitor, workspace)
    pager.show(client, path, columns, "No keys. `timekept key create` issues one.")


@app.command()
def revoke(
    client: WorkspaceClient,
    id: Annotated[str, typer.Argument(metavar="ID", help="As `timekept key list` shows it.")],
    as_json: Json = False,
) -> None:
    """Revoke a key. It stops working at once."""
    if id.startswith("tk_"):  # In a URL, a secret would reach the logs of proxies.
        raise typer.BadParameter("That is the key itself. Give its id, from `timekept key list`.")
    try:
        client.call("DELETE", f"W/keys/{segment(id)}")
    except Refused as refusal:
        if refusal.status != 404 or not _is_monitor_key(client, id):
            raise
        client.call("DELETE", f"/v1/keys/{segment(id)}")
    done({"id": id, "revoked": True}, as_json, f"Revoked {id}.")


def _path(monitor: bool, workspace: str | None) -> str:
    if monitor and workspace:
        raise typer.BadParameter("A monitor key is for the whole service. Leave out --workspace.")
    return "/v1/keys" if monitor else "W/keys"


def _is_monitor_key(client: Client, id: str) -> bool:
    return client.me["role"] == "admin" and any(key["id"] == id for key in client.items("/v1/keys"))
