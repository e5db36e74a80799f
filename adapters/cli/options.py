"""Options that many commands share.

@app.command()
@connected
def show(client: Client, id: str, as_json: Json = False) -> None:
    client.get(f"W/runs/{segment(id)}")
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import LARGEST_PAGE, connect

PAGE = 50

Json = Annotated[bool, typer.Option("--json", help="Print JSON, as the API gives it.")]
Workspace = Annotated[
    str | None,
    typer.Option(
        "--workspace", "-w", metavar="ID", help="Default: TIMEKEPT_WORKSPACE, the key's own, or `default`."
    ),
]
Data = Annotated[
    Path | None, typer.Option("--data", metavar="DIR", help="Use the service that runs on this data folder.")
]
Limit = Annotated[int, typer.Option(min=1, max=LARGEST_PAGE, metavar="N", help="The most items to list.")]
Cursor = Annotated[str | None, typer.Option(help="Go on where an earlier list stopped.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def connected(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a Client as its first parameter, and the options --workspace and --data."""
    return _with_client(command, workspace=Workspace, data=Data)


def connected_to_service(command: Callable[..., None]) -> Callable[..., None]:
    """The same, for a command that is not about one workspace."""
    return _with_client(command, data=Data)


def group(app: typer.Typer, name: str, help: str) -> typer.Typer:
    """Add a group of commands, such as `timekept schedule`."""
    commands = typer.Typer(name=name, help=help, no_args_is_help=True, rich_markup_mode=None)
    app.add_typer(commands)
    return commands


def _with_client(command: Callable[..., None], **shared: object) -> Callable[..., None]:
    @wraps(command)
    def run(**given: Any) -> None:
        command(connect(**{name: given.pop(name) for name in shared}), **given)

    parameters = list(inspect.signature(command).parameters.values())[1:] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in shared.items()
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
