"""The options that many commands share, and the command group that adds them.

A command asks for a set of shared options by a parameter's type, as a FastAPI route asks for a dependency:

    @app.command()
    def show(client: WorkspaceClient, id: str) -> None:  # It takes --workspace and --data.
        client.get(f"W/runs/{segment(id)}")
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import typer

from timekept.adapters.cli.client import MAX_PAGE, Client, connect
from timekept.adapters.cli.output import Columns, note, print_json, table
from timekept.adapters.terminal import safe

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
Agent = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's slug.")]
OfAgent = Annotated[str | None, typer.Option("--agent", metavar="SLUG", help="Only this agent's.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


class Options(NamedTuple):
    """Marks a parameter whose value `build` makes. The parameters of `build` become options of the command."""

    build: Callable[..., object]


class Group(typer.Typer):
    """A group of commands, such as `timekept schedule`, whose parameters may be marked with `Options`."""

    def __init__(self, **settings: Any) -> None:
        # Rich's help pages take longer to import than all the rest.
        super().__init__(no_args_is_help=True, rich_markup_mode=None, **settings)

    def command(self, name: str | None = None, **settings: Any) -> Callable[[Callable[..., None]], Any]:
        register = super().command(name, **settings)
        return lambda command: register(_with_options_expanded(command))


def _with_options_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's signature, so each marked parameter is replaced there by its options."""
    own, builders = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        match get_args(parameter.annotation):
            case (_, Options(build)):
                builders[name] = build, inspect.signature(build).parameters
            case _:
                own.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        for name, (build, options) in reversed(builders.items()):
            values[name] = build(**{option: values.pop(option) for option in options})
        command(**values)

    shared = [option for _, options in builders.values() for option in options.values()]
    parameters = own + [option.replace(kind=option.KEYWORD_ONLY) for option in shared]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def _connect_to_workspace(workspace: Workspace = None, data: Data = None) -> Client:
    return connect(data, workspace)


def _connect_to_service(data: Data = None) -> Client:
    return connect(data)


@dataclass
class _Pager:
    limit: Annotated[int, typer.Option(min=1, max=MAX_PAGE, metavar="N", help="The most items to list.")] = 50
    cursor: Annotated[
        str | None, typer.Option("--cursor", metavar="TEXT", help="Go on where an earlier list stopped.")
    ] = None
    as_json: Json = False

    def show(self, client: Client, path: str, columns: Columns, if_empty: str, **filters: object) -> None:
        """Fetch one page of a list, and print it."""
        page = client.get(path, **filters, limit=self.limit, cursor=self.cursor)
        if self.as_json:
            print_json(page)
            return
        if page["items"]:
            table(page["items"], columns)
        else:
            note(if_empty)
        if page["next"]:
            note(f"There are more: add --cursor {page['next']}")


WorkspaceClient = Annotated[Client, Options(_connect_to_workspace)]
ServiceClient = Annotated[Client, Options(_connect_to_service)]
Pager = Annotated[_Pager, Options(_Pager)]


def read_as(reader: Callable[[str], object], metavar: str, help: str, *names: str) -> Any:
    """An option whose text is converted by one of the parsers in `parsing`."""

    def parse(text: str) -> object:
        try:
            return reader(text)
        except ValueError as error:
            raise typer.BadParameter(safe(error)) from None

    return typer.Option(*names, parser=parse, metavar=metavar, help=help)


def confirm(question: str, yes: bool) -> None:
    """Ask for confirmation only at a terminal, so that scripts are not blocked."""
    if not yes and sys.stdin.isatty():
        typer.confirm(safe(question), abort=True, err=True)


def given(**values: object) -> dict[str, Any]:
    """The options that were not left out."""
    return {name: value for name, value in values.items() if value is not None}
