"""What to try next: a link, and commands to paste into another terminal."""

import shlex
import sys
from pathlib import Path

import typer

from timekept.adapters.demo.agent import SLUG
from timekept.adapters.demo.narrator import heading
from timekept.adapters.demo.stage import WORKSPACE, Stage
from timekept.adapters.demo.story import NIGHTLY


async def advise(stage: Stage) -> None:
    admin = stage.admin
    last_run = (await admin.oldest_first("runs"))[-1]
    skip = next(each for each in await admin.oldest_first("occurrences") if each["outcome"] == "skipped")
    # No comments among the commands: an interactive zsh would take them for arguments.
    commands = [
        f'export PATH={shlex.quote(str(_program_folder()))}:"$PATH"',
        f"export TIMEKEPT_URL={admin.url} TIMEKEPT_WORKSPACE={WORKSPACE}",
        f"export TIMEKEPT_KEY={admin.key}",
        f"timekept agent show {SLUG}",
        f"timekept run report {last_run['id']}",
        f"timekept why {NIGHTLY} {skip['due_at']}",
        f"timekept workspace grant {WORKSPACE} 5",
        f"timekept schedule resume {NIGHTLY}",
        f"timekept schedule create {SLUG} --daily 6",
    ]
    heading("Open the agent's page. This link signs you in:")
    typer.echo(f"  {stage.link()}")
    heading("Or try these in another terminal:")
    for command in commands:
        typer.echo(f"  {command}")
    typer.echo("\nStill serving. Ctrl-C ends the demo and deletes its data.")


def _program_folder() -> Path:
    """Where `timekept` is. After `make demo` that is not on the PATH."""
    return Path(sys.argv[0]).absolute().parent
