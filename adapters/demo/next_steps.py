"""What to try next: a link, and commands to paste into another terminal."""

import shlex
import sys
from datetime import timedelta
from pathlib import Path

import typer

from timekept.adapters.demo.agent import SLUG
from timekept.adapters.demo.environment import WORKSPACE, Environment
from timekept.adapters.demo.event_printer import heading
from timekept.adapters.demo.walkthrough import NIGHTLY
from timekept.application.use_cases.sessions import LINK_LIFE


async def print_next_steps(env: Environment) -> None:
    admin = env.admin
    last_run = (await admin.oldest_first("runs"))[-1]
    skip = next(each for each in await admin.oldest_first("occurrences") if each["outcome"] == "skipped")
    minutes = LINK_LIFE // timedelta(minutes=1)
    sections = {
        f"Open the agent's page. The link signs you in, and works once, within {minutes} minutes:": [
            env.link()
        ],
        "Or paste this into another terminal,": [
            f'export PATH={shlex.quote(str(_program_folder()))}:"$PATH"',
            f"export TIMEKEPT_URL={admin.url} TIMEKEPT_WORKSPACE={WORKSPACE}",
            f"export TIMEKEPT_KEY={admin.key}",
        ],
        "then read the regression, and ask why a night was skipped:": [
            f"timekept run report {last_run['id']}",
            f"timekept why {NIGHTLY} {skip['due_at']}",
        ],
        "Grant more runs, resume, and add a schedule of your own:": [
            f"timekept workspace grant {WORKSPACE} 5",
            f"timekept schedule resume {NIGHTLY}",
            f"timekept schedule create {SLUG} --daily 6",
            f"timekept agent show {SLUG}",
        ],
    }
    for title, lines in sections.items():
        heading(title)
        for line in lines:
            typer.echo(f"  {line}")
    typer.echo("\nStill serving. Ctrl-C ends the demo and deletes its data.")


def _program_folder() -> Path:
    """Where `timekept` is. After `make demo` that is not on the PATH."""
    return Path(sys.argv[0]).absolute().parent
