"""Each page's `sh` blocks run in order, in an empty folder, against a new service with the agent `reporter`.

A block with a title, such as ```yaml title="schedules.yaml", is saved under that name. Shell examples that need
more than that are marked `console`.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, name, tokens
from tests.support.node import TIMEKEPT, Node, clean_environment
from tests.support.prompt_agent import PromptAgent
from tests.support.world import ADMIN_KEY

_CLIENT_COMMAND = re.compile(r"(\w+=\$\()?timekept (?!serve|demo)|#|$")


def blocks(page):
    return [token for token in tokens(page) if token.type == "fence"]


def holds_only_client_commands(block):
    # A line that is indented, or begins with an input's closing bracket, goes on with the command above it.
    return all(_CLIENT_COMMAND.match(line) for line in block.content.splitlines() if line[:1] not in " }]")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(each.info == "sh" for each in blocks(page))], ids=name
)
def test_the_examples_of_a_page_work(page, tmp_path):
    with Node() as node, PromptAgent() as agent:
        agent.register(node)
        environment = clean_environment(
            TIMEKEPT_URL=node.url,
            TIMEKEPT_KEY=ADMIN_KEY,
            PATH=f"{Path(TIMEKEPT).parent}{os.pathsep}{os.environ['PATH']}",
        )
        for block in blocks(page):
            place = f"{name(page)}, line {block.map[0] + 1}"
            if title := re.search(r'title="([\w.-]+)"', block.info):
                (tmp_path / title[1]).write_text(block.content)
            elif block.info == "sh":
                assert holds_only_client_commands(block), f"{place}: mark this block `console`"
                done = subprocess.run(
                    ["bash", "-exo", "pipefail", "-c", block.content],
                    cwd=tmp_path,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    timeout=60,
                )
                assert done.returncode == 0, f"{place}:\n{done.stderr}"
