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
    why,
    workspaces,
)
from timekept.adapters.cli.client import Failure
from timekept.adapters.cli.options import Group
from timekept.adapters.cli.output import note
from timekept.adapters.cli.serve import serve


class _Root(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            note(f"Error: {failure}")
        except (typer.Exit, BrokenPipeError):
            raise  # Typer ends quietly on a closed pipe, as in `| head`.
        except OSError as error:
            note(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
        except _store_errors() as error:
            note(f"Error: {' '.join(str(error).split())}")
        raise typer.Exit(1)


def _store_errors() -> tuple[type[Exception], ...]:
    """The errors of commands that open a store themselves. They are imported only after a command has failed."""
    from timekept.application.errors import CannotStart, Unavailable

    return CannotStart, Unavailable


app = Group(cls=_Root, pretty_exceptions_enable=False)
for command in (serve, status.status, apply.apply, demo.demo, why.why, upkeep.backup, upkeep.move):
    app.command()(command)
for module in (schedules, runs, agents, suites, workspaces, keys, webhooks, events, restore):
    app.add_typer(module.app)
app.add_typer(status.projections)
app.add_typer(audit.app)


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
