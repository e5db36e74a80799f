"""SQLite, on the connection pool of `eventsourcing`.

Before 3.51.3, SQLite can corrupt a file when one connection checkpoints while another commits (the WAL-reset bug,
https://sqlite.org/wal.html#walresetbug). So one connection does both, and every other is opened read-only.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
from eventsourcing.persistence import PersistenceError
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteDatastore,
)

from timekept.adapters.store.database import THREADS, CannotStart, Database, Unavailable
from timekept.projections.tables import Columns, ColumnType, Row, Sql, one

_MOST_PARAMETERS = 32_000  # SQLite allows 32,766 in one statement.
_OLDEST_VERSION = (3, 35, 0)  # The first with RETURNING.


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
    clock = "NULL"

    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._cursor = cursor

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        return self._cursor.execute(statement, params).rowcount

    def all(self, statement: str, params: Sequence[Any] = (), *, width: int = 0) -> list[Row]:
        return self._fetch("", statement, params, width)

    def batch(
        self,
        columns: Columns,
        rows: Sequence[Row],
        statement: str,
        params: Sequence[Any] = (),
        *,
        width: int = 0,
    ) -> list[Row]:
        # One statement for many rows: `executemany` gives up the GIL at each row, and must queue for it again.
        found: list[Row] = []
        size, blanks = _MOST_PARAMETERS // len(columns), f"({','.join('?' * len(columns))})"
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            table = f"WITH batch ({', '.join(columns)}) AS (VALUES {','.join([blanks] * len(part))})"
            found += self._fetch(table, statement, [*chain.from_iterable(part), *params], width)
        return found

    def lock(self, name: str) -> None:
        """A write already has the whole file to itself."""

    def _fetch(self, tables: str, statement: str, params: Sequence[Any], width: int) -> list[Row]:
        if not width:
            return self._cursor.execute(f"{tables} {statement}", params).fetchall()
        names = ", ".join(f"c{number}" for number in range(width))
        packed = (
            f"WITH found ({names}) AS ({statement}) SELECT json_group_array(json_array({names})) FROM found"
        )
        text = self._cursor.execute(f"{tables} SELECT ({packed})", params).fetchall()[0][0]
        return list(map(tuple, orjson.loads(text)))


class _Pool(SQLiteConnectionPool):
    pragmas: tuple[str, ...] = ()

    def _create_connection(self) -> SQLiteConnection:
        connection = super()._create_connection()
        with connection.cursor() as cursor:
            for pragma in self.pragmas:
                cursor.execute(f"PRAGMA {pragma}")
        return connection


def require_usable_library() -> None:
    found = ".".join(map(str, sqlite3.sqlite_version_info))
    if sqlite3.sqlite_version_info < _OLDEST_VERSION:
        raise CannotStart(
            f"Timekept needs SQLite 3.35 or newer, and this Python has {found}. "
            "Use a Python with a newer SQLite, or PostgreSQL."
        )
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("SELECT json_group_array(json_array(1))")  # Optional in a build of SQLite.
    except sqlite3.OperationalError:
        raise CannotStart(
            f"Timekept needs SQLite's JSON functions, and this Python's SQLite {found} was built without them. "
            "Use another Python, or PostgreSQL."
        ) from None


def read_only_uri(path: Path) -> str:
    """Such a connection cannot commit, and does not checkpoint even when it is the last to close."""
    return f"{path.resolve().as_uri()}?mode=ro"


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise CannotStart(f"{path.name} cannot be read: {error}.") from None


class SQLite(Database):
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """A file that is not `durable` may lose its last commits in a power cut, but stays whole.

        The writer connects at the first write. Only a process that has the folder to itself may write or tidy.
        """
        require_usable_library()
        super().__init__()
        self.path = path
        if not path.exists():
            path.touch(mode=0o600)
        self.datastore = SQLiteDatastore(read_only_uri(path), originator_id_type="text")
        # The pool lends its one connection to one thread at a time. It also keeps one warm page cache.
        self._writer = _Pool(db_name=path.resolve().as_uri(), pool_size=1, pool_timeout=30)
        self._writer.pragmas = (
            f"synchronous = {'FULL' if durable else 'NORMAL'}",
            "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
            "cache_size = -65536",
            "temp_store = MEMORY",
            "wal_autocheckpoint = 32768",
            "journal_size_limit = 134217728",
        )
        self._readers = _Pool(db_name=read_only_uri(path), pool_size=THREADS, pool_timeout=30)
        self._readers.pragmas = ("temp_store = MEMORY",)
        self._readers.is_journal_mode_wal = True  # Otherwise the pool would try to set it, which is a write.

    def reading(self) -> AbstractContextManager[Sql]:
        return self._session(self._readers)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        with self._session(self._writer) as sql:
            sql.execute("BEGIN IMMEDIATE")
            yield sql

    @contextmanager
    def _session(self, pool: _Pool) -> Iterator[Sql]:
        try:
            connection = pool.get_connection(is_writer=pool is self._writer)
            try:
                with connection.cursor() as cursor:
                    cursor.row_factory = None
                    yield _Sql(cursor)
                connection.commit()
            finally:
                connection.rollback()
                pool.put_connection(connection)
        except (sqlite3.OperationalError, PersistenceError) as error:
            raise Unavailable(f"SQLite: {error}") from error

    def create_log(self, sql: Sql) -> None:
        for statement in SQLiteApplicationRecorder(self.datastore).create_table_statements:
            sql.execute(statement)

    def has_table(self, sql: Sql, name: str) -> bool:
        return one(sql, "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (name,)) is not None

    def announce(self, sql: Sql) -> None:
        """One process serves a file, so there is nobody to tell."""

    async def listen(self, on_growth: Callable[[], None]) -> None:
        """One process serves a file, so there is nobody to hear."""

    def tidy(self) -> None:
        with self._session(self._writer) as sql:
            sql.all("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        super().close()
        self._readers.close()
        self.datastore.close()
        self._writer.close()  # Last, so that it empties the write-ahead log into the file.
