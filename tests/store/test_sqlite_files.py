"""What keeps a SQLite data folder whole."""

import fcntl
import os
import shutil
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest
from typer.testing import CliRunner

from tests.support.world import every
from timekept.adapters.cli.main import app
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.store.sqlite import SQLite
from timekept.application.errors import CannotStart, Unavailable

F_FULLFSYNC = 51  # As on macOS.


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def arguments_of(name, request):
    if name == "backup":
        return "backup", request.getfixturevalue("tmp_path") / "backup"
    if name == "move":
        return "move", "--database", request.getfixturevalue("postgres_url")
    return "audit", "replay", "--as-of", "2030-01-01T00:00:00Z"


@pytest.fixture
def on_connect(monkeypatch):
    """A list of functions, which are each called with every new SQLite connection."""
    connect, callbacks = sqlite3.connect, []

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        for callback in callbacks:
            callback(connection)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    return callbacks


@pytest.fixture
def statements(on_connect):
    """For each file's name, each connection to it and the statements that it ran."""
    found = defaultdict(dict)

    def trace(connection):
        name = os.path.basename(connection.execute("PRAGMA database_list").fetchone()[2])
        connection.set_trace_callback(found[name].setdefault(connection, []).append)

    on_connect.append(trace)
    return found


@pytest.fixture
def crashed(sqlite_world, tmp_path):
    """A data folder whose latest commits are still in its write-ahead log."""
    sqlite_world.team().schedule()
    return shutil.copytree(sqlite_world.settings.data, tmp_path / "crashed")


def test_one_connection_makes_all_the_commits_and_checkpoints_of_a_file(statements, sqlite_world):
    sqlite_world.team().schedule(every(2))
    sqlite_world.wait(12)

    def connections(name, *words):
        ran = statements[name].items()
        return {each for each, texts in ran if any(word in text for text in texts for word in words)}

    for name in ("timekept.db", "views.db"):
        assert len(connections(name, "COMMIT", "wal_checkpoint")) == 1


@pytest.mark.parametrize("statement", ["INSERT INTO notes VALUES (2)", "PRAGMA wal_checkpoint"])
def test_a_reader_can_neither_commit_nor_checkpoint(tmp_path, statement):
    with closing(SQLite(tmp_path / "timekept.db")) as database:
        with database.writing() as sql:
            sql.execute("CREATE TABLE notes (number)")
        with pytest.raises(Unavailable), database.reading() as sql:
            sql.all(statement)


@pytest.mark.parametrize("name", ["backup", "move", "replay"])
def test_a_command_that_reads_a_folder_never_checkpoints_it(crashed, request, name):
    def contents():
        return [hash((crashed / file).read_bytes()) for file in ("timekept.db", "timekept.db-wal")]

    before = contents()
    result = command(*arguments_of(name, request), "--data", crashed)

    assert result.exit_code == 0, result.output
    assert contents() == before


def test_a_stopped_store_is_all_in_its_main_files(sqlite_world):
    sqlite_world.team().schedule()
    sqlite_world.crash()
    assert list(sqlite_world.settings.data.glob("*-wal")) == []


@pytest.mark.parametrize("name", ["backup", "move", "replay"])
def test_an_old_sqlite_is_refused_by_each_command(crashed, request, monkeypatch, name):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    result = command(*arguments_of(name, request), "--data", crashed)
    assert (result.exit_code, "needs SQLite 3.35" in result.stderr) == (1, True)


def test_an_old_sqlite_stops_the_start(make_world, tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(CannotStart, match="needs SQLite 3.35 or newer.* has 3.34.1"):
        make_world(data=tmp_path)


def test_a_file_that_is_no_database_is_refused_by_serve_and_replay(make_world, tmp_path, request):
    (tmp_path / "timekept.db").write_text("Not a database. " * 100)
    with pytest.raises(CannotStart, match="timekept.db cannot be read: file is not a database"):
        make_world(data=tmp_path)
    assert "file is not a database" in command(*arguments_of("replay", request), "--data", tmp_path).stderr


def test_each_connection_that_commits_asks_for_full_syncs(statements, sqlite_world):
    for name in ("timekept.db", "views.db"):
        (writer,) = (each for each, texts in statements[name].items() if "COMMIT" in texts)
        assert writer.execute("PRAGMA fullfsync").fetchone()[0] == 1


@pytest.fixture
def fully_synced(monkeypatch):
    """The inodes for which F_FULLFSYNC was asked, on a system that has it."""
    inodes = []

    def control(descriptor, operation):
        assert operation == F_FULLFSYNC
        inodes.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    return inodes


def test_a_new_key_and_then_its_folder_are_fully_synced(tmp_path, fully_synced):
    DataFolder(tmp_path).key("secret.key")
    assert fully_synced == [path.stat().st_ino for path in (tmp_path / "secret.key", tmp_path)]


def test_a_backup_and_the_folder_that_holds_it_are_fully_synced(crashed, tmp_path, fully_synced):
    out = tmp_path / "backup"
    assert command("backup", out, "--data", crashed).exit_code == 0
    assert fully_synced[-3:] == [path.stat().st_ino for path in (out / "timekept.db", out, tmp_path)]


def test_a_file_system_without_full_syncs_gets_plain_ones(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", -1, raising=False)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    DataFolder(tmp_path).key("secret.key")
    assert (tmp_path / "secret.key").stat().st_ino in synced
