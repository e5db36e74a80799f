import itertools
import os

import pytest

from tests.cli.terminal import Terminal
from tests.support.node import Node
from tests.support.prompt_agent import PromptAgent
from tests.support.world import ADMIN_KEY

_numbers = itertools.count()


@pytest.fixture(autouse=True)
def _blank_surroundings(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TIMEKEPT_")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="package")
def node():
    with Node() as node:
        yield node


@pytest.fixture(scope="package")
def agent():
    with PromptAgent() as agent:
        yield agent


@pytest.fixture
def workspace(node, agent):
    id = f"team-{next(_numbers)}"
    body = {"id": id, "metered": False, "schedule_limit": 100}
    node.admin.post("/v1/workspaces", json=body).raise_for_status()
    agent.register(node, id)
    return id


@pytest.fixture
def cli(node, workspace):
    """The admin, in a workspace of the test's own that has the agent `reporter`."""
    return Terminal(URL=node.url, KEY=ADMIN_KEY, WORKSPACE=workspace)


@pytest.fixture
def full_schedule(cli):
    """With every field set."""
    cli("suite publish smoke 1.10 greets")
    return cli.json(
        "schedule create reporter --cron '30 6 * * 1-5' --timezone Europe/Oslo --name full --mission-id 007 "
        "--suite smoke@1.10 --on-failure pause --max-failures 3 --timeout 1h30m --starts-at 2098-01-01T00:00Z "
        "--ends-at 2099-01-01T00:00Z --max-runs 20 --exclude-date 2098-12-27 --exclude-date 2098-12-28 "
        """--exclude-holidays no --spread 10m --input '{"topic": "sales"}'"""
    )
