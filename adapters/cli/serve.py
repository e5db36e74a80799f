"""`timekept serve`."""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    data: Annotated[Path | None, typer.Option(help="The SQLite data folder. Default: timekept-data.")] = None,
    database: Annotated[str | None, typer.Option(help="A postgresql:// URL, instead of SQLite.")] = None,
    nats: Annotated[str | None, typer.Option(help="nats:// URLs, with commas between them.")] = None,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8470.")] = None,
    public_url: Annotated[
        str | None, typer.Option(help="How agents reach the service; the tokens' issuer.")
    ] = None,
    roles: Annotated[
        str | None, typer.Option(help="Some of api,clock,relay,dispatcher. Default: all.")
    ] = None,
    allow_networks: Annotated[
        str | None, typer.Option(help="Private networks that agents may be in: CIDR,...")
    ] = None,
) -> None:
    """Run the service. Each option is also a variable, such as TIMEKEPT_PORT."""
    given = {name: value for name, value in locals().items() if value is not None}
    from pydantic import ValidationError

    from timekept.adapters import server
    from timekept.adapters.settings import Settings

    try:
        server.serve(Settings(**given))
    except ValidationError as error:
        for each in error.errors():
            typer.echo(f"Error: TIMEKEPT_{str(each['loc'][0]).upper()}: {each['msg']}", err=True)
        raise typer.Exit(2) from None
