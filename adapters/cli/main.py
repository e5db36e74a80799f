"""The `timekept` command."""

import typer

from timekept.adapters.cli.serve import serve

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)
app.command()(serve)


@app.callback()
def _root() -> None:
    """Timekept: an event-sourced scheduler for AI agents."""


def main() -> None:
    app()
