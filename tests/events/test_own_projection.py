import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import psycopg
import pytest

from tests.events.live import Space
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import Process

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_projection.py"


class Projection:
    def __init__(self, store, folder):
        self.file = folder / "failures.db"
        self.command = [sys.executable, EXAMPLE, store, self.file]

    @contextmanager
    def running(self):
        self.process = Process(self.command, self.file.with_name(f"{uuid4().hex}.log"))
        try:
            yield
        finally:
            self.process.stop(signal.SIGKILL)

    def reaches(self, **runs_by_workspace):
        expected = [(workspace, "reporter", runs) for workspace, runs in runs_by_workspace.items()]
        self.process.wait_for(lambda: self.failures() == expected)

    def failures(self):
        with suppress(sqlite3.OperationalError):  # Until the example has made its table.
            return self.execute("SELECT * FROM failures ORDER BY workspace")

    def execute(self, statement):
        with closing(sqlite3.connect(f"{self.file.as_uri()}?mode=rw", uri=True)) as view:
            return view.execute(statement).fetchall()

    def error(self):
        done = subprocess.run(self.command, capture_output=True, text=True, timeout=60)
        assert done.returncode == 1
        return done.stderr


def as_reader(url):
    role = f"reader_{uuid4().hex}"
    with psycopg.connect(url) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN; GRANT SELECT ON stored_events TO {role}")
    return url.replace("postgres@", f"{role}@")


def end_runs(space, *statuses):
    for status in statuses:
        space.post(f"runs/{space.post('runs', {'agent': 'reporter'})['id']}/results", {"status": status})


@pytest.fixture
def agent():
    with MockEndpoint() as agent:
        yield agent


@pytest.fixture
def folder_node():
    with Node() as node:
        yield node


def test_each_failure_counts_once_across_restarts_of_the_projection_and_of_the_service(
    database, agent, tmp_path
):
    with Node(**database) as node:
        projection = Projection(database.get("data") or as_reader(database["database"]), tmp_path)
        acme, other = Space(node, "acme", agent.url), Space(node, "other", agent.url)
        end_runs(acme, "failed", "completed")
        with projection.running():
            projection.reaches(acme=1)
            end_runs(other, "failed")
            projection.reaches(acme=1, other=1)
        end_runs(acme, "failed", "failed")
        node.stop()
        with projection.running():
            projection.reaches(acme=3, other=1)
            node.start()
            end_runs(other, "completed", "failed")
            projection.reaches(acme=3, other=2)


def test_a_view_that_cannot_be_written_keeps_its_position(folder_node, agent, tmp_path):
    projection, acme = (
        Projection(folder_node.settings["data"], tmp_path),
        Space(folder_node, "acme", agent.url),
    )
    end_runs(acme, "failed")
    with projection.running():
        projection.reaches(acme=1)
    end_runs(acme, "failed")
    projection.execute("CREATE TRIGGER full BEFORE UPDATE ON failures BEGIN SELECT raise(FAIL, 'full'); END")
    assert "IntegrityError: full" in projection.error()
    projection.execute("DROP TRIGGER full")
    with projection.running():
        projection.reaches(acme=2)


def test_a_restored_store_is_refused_though_it_has_passed_the_saved_position(folder_node, agent, tmp_path):
    node, data = folder_node, folder_node.settings["data"]
    projection, acme = Projection(data, tmp_path), Space(node, "acme", agent.url)
    node.stop()
    shutil.copytree(data, tmp_path / "copy")
    node.start()
    end_runs(acme, "failed")
    with projection.running():
        projection.reaches(acme=1)
    node.stop()
    shutil.rmtree(data)
    shutil.copytree(tmp_path / "copy", data)
    node.start()
    end_runs(acme, "failed", "failed", "failed")
    assert "The store was restored" in projection.error()
    assert projection.failures() == [("acme", "reporter", 1)]
