"""`timekept workspace`."""

from typing import Annotated, Any, Literal

import typer

from timekept.adapters.cli.client import segment
from timekept.adapters.cli.options import Group, Json, Options, Pager, ServiceClient, WorkspaceClient, given
from timekept.adapters.cli.output import Columns, resource

app = Group(name="workspace", help="Create workspaces, set their limits and grant them runs.")

Id = Annotated[str, typer.Argument(metavar="WORKSPACE", help="The workspace's id.")]


def _settings(
    metered: Annotated[
        bool | None,
        typer.Option("--metered/--unmetered", help="Whether runs are counted. At first they are."),
    ] = None,
    schedule_limit: Annotated[
        int | None, typer.Option(metavar="N", help="The most active and paused schedules. At first 5.")
    ] = None,
    own_model_key: Annotated[
        bool | None, typer.Option(help="Whether its own model key grades its runs. At first not.")
    ] = None,
) -> dict[str, Any]:
    return given(metered=metered, schedule_limit=schedule_limit, own_model_key=own_model_key)


Settings = Annotated[dict[str, Any], Options(_settings)]


@app.command()
def create(settings: Settings, client: ServiceClient, id: Id, as_json: Json = False) -> None:
    """Create a workspace."""
    resource(client.post("/v1/workspaces", {"id": id, **settings}), as_json, _describe)


@app.command("list")
def list_(pager: Pager, client: ServiceClient) -> None:
    """List the workspaces that the key can see."""
    columns: Columns = {
        "id": "id",
        "runs left": _runs_left,
        "schedules": _slots,
        "own model key": "own_model_key",
    }
    pager.show(client, "/v1/workspaces", columns, "No workspaces.")


@app.command()
def show(
    client: WorkspaceClient,
    id: Annotated[str | None, typer.Argument(metavar="[WORKSPACE]", help="The same as --workspace.")] = None,
    as_json: Json = False,
) -> None:
    """Show a workspace's limits and what is left of them."""
    resource(client.get(_path(id or client.workspace)), as_json, _describe)


@app.command("set")
def set_(settings: Settings, client: ServiceClient, id: Id, as_json: Json = False) -> None:
    """Change a workspace's settings."""
    if not settings:
        raise typer.BadParameter("Give an option that says what to change.")
    resource(client.call("PATCH", _path(id), settings), as_json, _describe)


@app.command()
def grant(
    client: ServiceClient,
    id: Id,
    runs: Annotated[int, typer.Argument(metavar="RUNS", help="How many to add.")],
    source: Annotated[Literal["plan", "grant"], typer.Option(help="The allowance to add to.")] = "grant",
    as_json: Json = False,
) -> None:
    """Give a workspace more runs."""
    resource(client.post(f"{_path(id)}/grants", {"runs": runs, "source": source}), as_json, _describe)


def _path(id: str) -> str:
    return f"/v1/workspaces/{segment(id)}"


def _runs_left(workspace: dict[str, Any]) -> object:
    return workspace["runs_left"] if workspace["metered"] else "unmetered"


def _slots(workspace: dict[str, Any]) -> str:
    return f"{workspace['slots_left']} of {workspace['schedule_limit']} free"


def _describe(workspace: dict[str, Any]) -> dict[str, object]:
    allowances = ", ".join(f"{name} {left}" for name, left in workspace["allowances"].items())
    return {
        "Id": workspace["id"],
        "Runs left": _runs_left(workspace),
        "Allowances": allowances if workspace["metered"] else None,
        "Schedules": _slots(workspace),
        "Own model key": workspace["own_model_key"],
    }
