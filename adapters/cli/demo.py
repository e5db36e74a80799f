"""`timekept demo`."""

from typing import Annotated

import typer

from timekept.adapters.cli.client import Failure


def demo(
    once: Annotated[bool, typer.Option("--once", help="Check what happened and exit, with 0 or 1.")] = False,
) -> None:
    """Watch a schedule re-test an agent and find a regression.

    It runs the real service and a small agent on loopback, with data in a temporary folder.
    """
    from timekept.adapters.demo import main
    from timekept.adapters.demo.client import DemoFailed

    try:
        main.run(once=once)
    except DemoFailed as failure:
        raise Failure(str(failure)) from None
