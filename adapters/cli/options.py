"""Options that many commands share.

@app.command()
@connected
def show(client: Client, id: str, as_json: Json = False) -> None:
    client.get(f"W/runs/{segment(id)}")
"""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import MAX_PAGE, Client, connect
from timekept.adapters.terminal import safe

PAGE = 50
Command = Callable[..., None]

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
Limit = Annotated[int, typer.Option(min=1, max=MAX_PAGE, metavar="N", help="The most items to list.")]
Cursor = Annotated[
    str | None, typer.Option("--cursor", metavar="TEXT", help="Go on where an earlier list stopped.")
]
Agent = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's slug.")]
OfAgent = Annotated[str | None, typer.Option("--agent", metavar="SLUG", help="Only this agent's.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def with_options(build: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, and what that returns as its first parameter."""
    shared = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(*built: object, **values: Any) -> None:
            command(build(**{name: values.pop(name) for name in shared}), *built, **values)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = own + [each.replace(kind=each.KEYWORD_ONLY) for each in shared.values()]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


@with_options
def connected(workspace: Workspace = None, data: Data = None) -> Client:
    return connect(data, workspace)


@with_options
def connected_to_service(data: Data = None) -> Client:
    """For a command that is not about one workspace."""
    return connect(data)


def read_as(reader: Callable[[str], object], metavar: str, help: str, *names: str) -> Any:
    """An option whose text passes through one of the readers in `typed`."""

    def parse(text: str) -> object:
        try:
            return reader(text)
        except ValueError as error:
            raise typer.BadParameter(safe(error)) from None

    return typer.Option(*names, parser=parse, metavar=metavar, help=help)


def confirm(question: str, yes: bool) -> None:
    """Ask a person at a terminal. A script has already made up its mind."""
    if not yes and sys.stdin.isatty():
        typer.confirm(safe(question), abort=True, err=True)


def given(**values: object) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in values.items() if value is not None}


def commands(name: str, help: str) -> typer.Typer:
    """A group of commands, such as `timekept schedule`."""
    return typer.Typer(name=name, help=help, no_args_is_help=True, rich_markup_mode=None)


def group(app: typer.Typer, name: str, help: str) -> typer.Typer:
    """The same, added to an application."""
    app.add_typer(added := commands(name, help))
    return added
