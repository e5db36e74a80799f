"""SQLite, on the connection pool and the recorder of `eventsourcing`.

Before 3.51.3, SQLite can corrupt a file when one connection checkpoints while another commits (the WAL-reset bug,
https://sqlite.org/wal.html#walresetbug). So one connection does both, and every other is opened read-only.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast
from weakref import WeakSet

from eventsourcing.persistence import PersistenceError
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteDatastore,
)

from timekept.adapters.store.database import SqlDatabase
from timekept.adapters.store.recorders import BulkEventRecorder
from timekept.application.errors import CannotStart, Unavailable
from timekept.application.ports.database import THREADS
from timekept.projections.tables import Columns, ColumnType, Row, Sql, one

_MAX_PARAMETERS = 32_000  # SQLite allows 32,766 in one statement.
_OLDEST_VERSION = (3, 35, 0)  # The first with RETURNING.
# On macOS, a plain fsync leaves the data in the drive's cache.
_WRITER_PRAGMAS = ("fullfsync = ON", "cache_size = -65536", "journal_size_limit = 134217728")


class _Sql:
    types: Mapping[ColumnType, str] = {
        "text": "TEXT",
        "int": "INTEGER",
        "time": "REAL",
        "flag": "INTEGER",
        "bytes": "BLOB",
    }
    errors: type[Exception] = sqlite3.Error
    position = "rowid"
    workspace = "substr(originator_id, 1, instr(originator_id, '/') - 1)"
    clock = "NULL"

    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self.connection = cursor.connection
        self._cursor = cursor

    @property
    def writes(self) -> int:
        return self.connection.total_changes

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        return self._cursor.execute(statement, params).rowcount

    def all(self, statement: str, params: Sequence[Any] = ()) -> list[Row]:
        return self._cursor.execute(statement, params).fetchall()

    def batch(self, columns: Columns, rows: Sequence[Row], statement: str) -> list[Row]:
        found: list[Row] = []
        size, blanks = _MAX_PARAMETERS // len(columns), f"({','.join('?' * len(columns))})"
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            table = f"WITH batch ({', '.join(columns)}) AS (VALUES {','.join([blanks] * len(part))})"
            found += self.all(f"{table} {statement}", list(chain.from_iterable(part)))
        return found

    def lock(self, name: str) -> None:
        """A write already has the whole file to itself."""


class _SessionDatastore(SQLiteDatastore):
    """Has the library's recorder work in the current session, where it would begin a transaction of its own."""

    def __init__(self, database: "SQLite") -> None:
        super().__init__(read_only_uri(database.path), originator_id_type="text")
        self._database = database

    def transaction(self, *, commit: bool) -> Any:
        return closing(cast(_Sql, self._database.sql).connection.cursor())


class _Recorder(BulkEventRecorder, SQLiteApplicationRecorder):
    def __init__(self, database: "SQLite") -> None:
        super().__init__(_SessionDatastore(database))
        self.database = database


def require_usable_library() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise CannotStart(
            f"Timekept needs SQLite 3.35 or newer, and this Python has {found}. "
            "Use a Python with a newer SQLite, or PostgreSQL."
        )


def read_only_uri(path: Path) -> str:
    """Such a connection cannot commit, and does not checkpoint even when it is the last to close."""
    return f"{path.resolve().as_uri()}?mode=ro"


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise CannotStart(f"{path.name} cannot be read: {error}.") from None


def copy_database(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with (
            closing(sqlite3.connect(read_only_uri(source), uri=True)) as live,
            closing(sqlite3.connect(target)) as copy,
        ):
            # In one step, which reads one snapshot. In several, each write by the service would start it over.
            live.backup(copy)
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        raise CannotStart(f"{source} could not be copied: {error}. No backup was made.") from None
    if verdict != "ok":
        raise CannotStart(f"{source} is damaged: {verdict}. No backup was made.")


class SQLite(SqlDatabase):
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """A file that is not `durable` may lose its last commits in a power cut, but stays whole.

        The writer connects at the first write. Only a process that has the folder to itself may write.
        """
        require_usable_library()
        super().__init__()
        self.path = path
        if not path.exists():
            path.touch(mode=0o600)
        # The pool lends its one connection to one thread at a time. It also keeps one warm page cache.
        self._writer = SQLiteConnectionPool(db_name=path.resolve().as_uri(), pool_size=1, pool_timeout=30)
        self._readers = SQLiteConnectionPool(db_name=read_only_uri(path), pool_size=THREADS, pool_timeout=30)
        self._readers.is_journal_mode_wal = True  # Otherwise the pool would try to set it, which is a write.
        self._writer_pragmas = (f"synchronous = {'FULL' if durable else 'NORMAL'}", *_WRITER_PRAGMAS)
        self._configured: WeakSet[SQLiteConnection] = WeakSet()

    @contextmanager
    def open_session(self, *, write: bool) -> Iterator[Sql]:
        pool = self._writer if write else self._readers
        try:
            connection = pool.get_connection(is_writer=write)
            try:
                with connection.cursor() as cursor:
                    cursor.row_factory = None
                    if connection not in self._configured:
                        for pragma in ("temp_store = MEMORY", *(self._writer_pragmas if write else ())):
                            cursor.execute(f"PRAGMA {pragma}")
                        # Or one row that was edited to invalid text would fail every batch that holds it.
                        cursor.connection.text_factory = partial(str, errors="replace")
                        self._configured.add(connection)
                    if write:
                        cursor.execute("BEGIN IMMEDIATE")
                    yield _Sql(cursor)
                connection.commit()
            finally:
                connection.rollback()
                pool.put_connection(connection)
        except (sqlite3.OperationalError, PersistenceError) as error:
            raise Unavailable(f"SQLite: {error}") from error

    def event_recorder(self) -> _Recorder:
        return _Recorder(self)

    def create_log(self) -> None:
        for statement in self.event_recorder().create_table_statements:
            self.sql.execute(statement)

    def exists(self, name: str) -> bool:
        return one(self.sql, "SELECT 1 FROM sqlite_master WHERE name = ?", (name,)) is not None

    def announce(self) -> None:
        """One process serves a file, so there is nobody to tell."""

    async def listen(self, on_growth: Callable[[], None]) -> None:
        """One process serves a file, so there is nobody to hear."""

    def close(self) -> None:
        super().close()
        self._readers.close()
        self._writer.close()  # Last, so that it empties the write-ahead log into the file.
