"""`timekept demo` from start to end."""

import asyncio
import signal

import aiohttp
import typer
import uvloop

from timekept.adapters import logs
from timekept.adapters.demo import story
from timekept.adapters.demo.advice import advise
from timekept.adapters.demo.checks import run_checks
from timekept.adapters.demo.client import DemoFailed
from timekept.adapters.demo.narrator import heading
from timekept.adapters.demo.stage import Stage, set_up

_MAX_STORY_SECONDS = 120


def run(*, once: bool) -> None:
    """Raises DemoFailed unless all went as it should."""
    logs.configure("error")  # The story's pause is a warning, and the narration tells it better.
    try:
        uvloop.run(_until_signalled(once))
    except aiohttp.ClientError as error:
        raise DemoFailed(f"The demo lost its service: {error}") from None


async def _until_signalled(once: bool) -> None:
    signalled = asyncio.Event()
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, signalled.set)
    async with set_up() as stage:
        # Only the performance is cancelled, so that no signal can cut the clearing up short.
        performance = asyncio.create_task(_perform(stage, once))
        ending = asyncio.create_task(signalled.wait())
        await asyncio.wait([performance, ending], return_when=asyncio.FIRST_COMPLETED)
        performance.cancel()
        ending.cancel()
        await asyncio.wait([performance, ending])
        if not performance.cancelled():
            performance.result()
        elif once:
            raise DemoFailed("The demo was stopped before its checks.")


async def _perform(stage: Stage, once: bool) -> None:
    typer.echo(f"Timekept is serving at {stage.admin.url}, on SQLite in a temporary folder.")
    typer.echo("Each line with a time tells an event from its log.")
    try:
        async with asyncio.timeout(_MAX_STORY_SECONDS):
            await story.play(stage)
    except TimeoutError:
        raise DemoFailed(f"The story did not reach its end in {_MAX_STORY_SECONDS} seconds.") from None
    if once:
        await _check(stage)
    else:
        await advise(stage)
        await asyncio.Event().wait()


async def _check(stage: Stage) -> None:
    heading("Checks")
    claims = await run_checks(stage)
    for claim, holds in claims.items():
        mark = typer.style("ok    ", fg="green") if holds else typer.style("FAILED", fg="red")
        typer.echo(f"  {mark}  {claim}")
    if not all(claims.values()):
        raise DemoFailed("A check failed.")
    typer.echo("\nAll checks passed.")
