"""The `timekept` command. Its modules import the service's libraries only in commands that need them."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from timekept.adapters.cli import (
    agents,
    apply,
    audit,
    demo,
    events,
    keys,
    restore,
    runs,
    schedules,
    status,
    suites,
    upkeep,
    webhooks,
    workspaces,
)
from timekept.adapters.cli.client import Failure
from timekept.adapters.cli.output import note
from timekept.adapters.cli.serve import serve


class _Root(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            note(f"Error: {failure}")
        except BrokenPipeError:
            raise  # As in `| head`. Typer ends quietly.
        except OSError as error:
            note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        raise typer.Exit(1)


# Rich's help pages take longer to import than all the rest.
app = typer.Typer(cls=_Root, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(serve)
app.command()(status.status)
app.command()(apply.apply)
for group in (schedules, runs, agents, suites, workspaces, keys, webhooks, events, restore):
    app.add_typer(group.app)
app.add_typer(status.projections)
for module in (demo, audit, upkeep):
    module.register(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"timekept {version('timekept')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Timekept: an event-sourced scheduler for AI agents.

    Client commands use the service at TIMEKEPT_URL with TIMEKEPT_KEY. Beside a local service's data folder
    they need neither.
    """


def main() -> None:
    app()
