"""`timekept audit` and `timekept why`."""

import typer


def register(app: typer.Typer) -> None:
    """Add these commands to the root application."""
