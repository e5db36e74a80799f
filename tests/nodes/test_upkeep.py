"""`timekept backup` and `timekept move`."""

import json
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psycopg
import pytest
from typer.testing import CliRunner

from tests.support.counting_agent import CountingAgent
from tests.support.deployment import PATIENCE, Workspace, ok, timekept
from tests.support.node import Node
from tests.support.processes import wait_until
from tests.support.world import every
from timekept.adapters.cli.main import app
from timekept.adapters.store import move, schema

LARGE = 'é\\u0000\0"' * 12_000


class Original(NamedTuple):
    """A store that was backed up while it fired, and then stopped."""

    folder: Path
    backup: Path
    export: Path  # From before the backup.
    keys: Path
    workspace: Workspace
    schedule: str
    viewer_key: str


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def refusal(*arguments):
    result = command(*arguments)
    assert (result.exit_code, type(result.exception)) == (1, SystemExit), result.output
    return result.stderr


def export(workspace, path):
    response = workspace.node.admin.get(f"{workspace.path}/audit/export")
    assert response.is_success, response.text
    path.write_bytes(response.content)
    return path


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    here = tmp_path_factory.mktemp("original")
    with CountingAgent() as agent:
        with Node(data=here / "data", secret_key=None) as node:
            workspace = Workspace(node, agent)
            schedule = workspace.schedule(every(1), text=LARGE)["id"]
            viewer_key = workspace.post("keys", {"role": "viewer"})["key"]
            wait_until(lambda: workspace.keys_sent, PATIENCE, "a job")
            export(workspace, here / "export.jsonl")
            (here / "keys.json").write_text(node.admin.get("/.well-known/audit-keys.json").text)
            result = command("backup", here / "backup", "--data", here / "data")
            assert "It holds the secret key" in result.stdout, result.output
            node.stop()
        files = (here / name for name in ("data", "backup", "export.jsonl", "keys.json"))
        yield Original(*files, workspace, schedule, viewer_key)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "data")


def edit(folder, statement):
    with closing(sqlite3.connect(folder / "timekept.db")) as database, database:
        database.execute(statement)


def tables_of(url):
    with psycopg.connect(url) as database:
        return database.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()


def assert_carries_on(original, node, tmp_path):
    workspace = original.workspace
    workspace.node, earlier = node, set(workspace.keys_sent)

    wait_until(lambda: set(workspace.keys_sent) - earlier, PATIENCE, "the schedule to fire again")

    assert workspace.agent.calls[-1].input["text"] == LARGE
    as_viewer = {"Authorization": f"Bearer {original.viewer_key}"}
    listed = ok(node.admin.get(f"{workspace.path}/schedules", headers=as_viewer))["items"]
    assert [each["id"] for each in listed] == [original.schedule]
    later = export(workspace, tmp_path / "later.jsonl")
    verified = timekept("audit", "verify", later, "--jwks", original.keys, "--since", original.export)
    assert verified.returncode == 0, verified.stdout + verified.stderr


def test_a_backup_of_a_live_store_is_served_fires_and_continues_the_audit(original, tmp_path):
    with Node(data=shutil.copytree(original.backup, tmp_path / "restored"), secret_key=None) as node:
        ok(node.admin.post("/v1/restore/confirm"))
        assert_carries_on(original, node, tmp_path)


def test_a_backup_is_for_its_owner_alone(original):
    modes = {
        path.name: stat.S_IMODE(path.stat().st_mode) for path in (original.backup, *original.backup.iterdir())
    }
    assert modes == {"backup": 0o700, "timekept.db": 0o600, "secret.key": 0o600}


@pytest.mark.parametrize("key", [None, "a key that has since been rotated away"])
def test_a_backup_says_when_the_secret_key_is_not_in_it(folder, tmp_path, key):
    (folder / "secret.key").write_text(key or "")
    assert "does not hold the secret key" in command("backup", tmp_path / "out", "--data", folder).stdout


def test_a_backup_overwrites_nothing(original, folder):
    before = (original.backup / "timekept.db").read_bytes()
    assert "already exists" in refusal("backup", original.backup, "--data", folder)
    assert (original.backup / "timekept.db").read_bytes() == before


def remove(folder):
    (folder / "timekept.db").unlink()


def overwrite(folder):
    (folder / "timekept.db").write_text("Not a database. " * 100)


def empty(folder):
    (folder / "timekept.db").write_text("")


def advance_format(folder):
    edit(folder, f"UPDATE meta SET value = '{schema.FORMAT + 1}' WHERE name = 'format'")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (remove, "no Timekept store"),
        (overwrite, "not a database"),
        (empty, "not a Timekept store"),
        (advance_format, "newer Timekept"),
    ],
)
def test_what_is_not_a_store_of_this_version_is_neither_backed_up_nor_moved(
    folder, tmp_path, postgres_url, spoil, cause
):
    spoil(folder)
    assert cause in refusal("backup", tmp_path / "out", "--data", folder)
    assert cause in refusal("move", "--database", postgres_url, "--data", folder)
    assert list(tmp_path.iterdir()) == [folder]
    assert tables_of(postgres_url) == []


def test_a_moved_store_is_served_fires_and_continues_the_audit(original, folder, deployment, tmp_path):
    result = command("move", "--database", deployment.database_url, "--data", folder)
    assert str(folder / "secret.key") in result.stdout, result.output

    settings = {"secret_key": (folder / "secret.key").read_text().strip()}
    assert_carries_on(original, deployment.start(settings, settings)[0], tmp_path)


def test_a_move_copies_every_row_as_it_is(folder, postgres_url, monkeypatch):
    monkeypatch.setattr(move, "_BATCH_ROWS", 3)
    monkeypatch.setattr(move, "_BATCH_BYTES", 600)

    result = command("move", "--database", postgres_url, "--data", folder, "--json")

    with closing(sqlite3.connect(folder / "timekept.db")) as source, psycopg.connect(postgres_url) as target:
        events = source.execute("SELECT *, rowid FROM stored_events ORDER BY rowid").fetchall()
        assert target.execute("SELECT * FROM stored_events ORDER BY notification_id").fetchall() == events
        assert json.loads(result.stdout) == {"events": len(events), "has_secret_key": True}
        for table in schema.TABLES:
            query = f"SELECT * FROM {table.name} ORDER BY {', '.join(table.key_columns)}"
            assert target.execute(query).fetchall() == source.execute(query).fetchall()


def test_a_moved_folder_is_neither_served_nor_moved_again(folder, postgres_url):
    assert command("move", "--database", postgres_url, "--data", folder).exit_code == 0

    assert "was moved to PostgreSQL" in refusal("move", "--database", postgres_url, "--data", folder)
    assert "was moved to PostgreSQL" in timekept("serve", "--data", folder, "--port", 0).stderr


def test_a_folder_that_is_being_served_is_not_moved(make_world, tmp_path, postgres_url):
    make_world(data=tmp_path / "data")
    assert "Another Timekept is using" in refusal(
        "move", "--database", postgres_url, "--data", tmp_path / "data"
    )
    assert tables_of(postgres_url) == []


def test_a_move_into_a_database_that_is_not_empty_is_refused(folder, postgres_url):
    with psycopg.connect(postgres_url) as database:
        database.execute("CREATE TABLE invoices (id int)")
    assert "not empty: it has the table invoices" in refusal(
        "move", "--database", postgres_url, "--data", folder
    )
    assert tables_of(postgres_url) == [("invoices",)]


def test_a_move_does_not_show_a_password_that_needs_escaping(folder, postgres):
    url = f"postgresql://127.0.0.1:{postgres.port}/hunter2@127.0.0.1/postgres"
    message = refusal("move", "--database", url, "--data", folder)
    assert ("%2F" in message, "hunter2" in message) == (True, False)


def test_a_move_that_fails_midway_leaves_the_database_empty_and_the_folder_in_use(folder, postgres_url):
    edit(folder, "UPDATE checkpoints SET sequence = 'spoilt' WHERE rowid = 1")

    assert "Nothing was moved" in refusal("move", "--database", postgres_url, "--data", folder)

    assert tables_of(postgres_url) == []
    assert not (folder / move.MOVED).exists()
