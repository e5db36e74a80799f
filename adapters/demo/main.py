"""`timekept demo` from start to end."""

import asyncio
import signal

import aiohttp
import typer
import uvloop

from timekept.adapters import logs
from timekept.adapters.demo import walkthrough
from timekept.adapters.demo.checks import run_checks
from timekept.adapters.demo.client import DemoFailed
from timekept.adapters.demo.environment import Environment, set_up
from timekept.adapters.demo.event_printer import heading
from timekept.adapters.demo.next_steps import print_next_steps

_MAX_SECONDS = 120


def run(*, once: bool) -> None:
    """Raises DemoFailed if a step or a check fails."""
    logs.configure("error")  # The demo prints the schedule's pause itself, so its warning is not logged.
    try:
        uvloop.run(_until_signalled(once))
    except aiohttp.ClientError as error:
        raise DemoFailed(f"The demo lost its service: {error}") from None


async def _until_signalled(once: bool) -> None:
    signalled = asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, signalled.set)
    async with set_up() as env:
        # A signal cancels only this task, so that it cannot interrupt the cleanup.
        running = asyncio.create_task(_run_demo(env, once))
        ending = asyncio.create_task(signalled.wait())
        await asyncio.wait([running, ending], return_when=asyncio.FIRST_COMPLETED)
        running.cancel()
        ending.cancel()
        await asyncio.wait([running, ending])
        if not running.cancelled():
            running.result()
        elif once:
            raise DemoFailed("The demo was stopped before its checks.")


async def _run_demo(env: Environment, once: bool) -> None:
    typer.echo(f"Timekept is serving at {env.admin.url}, on SQLite in a temporary folder.")
    typer.echo("Each line with a time tells an event from its log.")
    try:
        async with asyncio.timeout(_MAX_SECONDS):
            await walkthrough.run(env)
    except TimeoutError:
        raise DemoFailed(f"The demo did not finish in {_MAX_SECONDS} seconds.") from None
    if once:
        await _check(env)
    else:
        await print_next_steps(env)
        await asyncio.Event().wait()


async def _check(env: Environment) -> None:
    heading("Checks")
    claims = await run_checks(env)
    for claim, holds in claims.items():
        result = typer.style("ok    ", fg="green") if holds else typer.style("FAILED", fg="red")
        typer.echo(f"  {result}  {claim}")
    if not all(claims.values()):
        raise DemoFailed("A check failed.")
    typer.echo("\nAll checks passed.")
