"""SQLite, on the connection pool of `eventsourcing`."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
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

from timekept.adapters.store.database import THREADS, Database, Unavailable
from timekept.projections.tables import Columns, ColumnType, Row, Sql, one

_MOST_PARAMETERS = 32_000  # SQLite allows 32,766 in one statement.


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


class SQLite(Database):
    def __init__(self, path: Path, *, durable: bool = True) -> None:
        """A file that is not `durable` may lose its last commits in a power cut, but stays whole."""
        super().__init__()
        self.path = path
        path.touch(mode=0o600)
        self.datastore = SQLiteDatastore(path.resolve().as_uri(), originator_id_type="text")
        # The writer keeps one connection, and so one warm page cache.
        self._writer, self._readers = (
            _Pool(db_name=path.resolve().as_uri(), pool_size=size, pool_timeout=30) for size in (1, THREADS)
        )
        self._writer.pragmas = (
            f"synchronous = {'FULL' if durable else 'NORMAL'}",
            "cache_size = -65536",
            "temp_store = MEMORY",
            "wal_autocheckpoint = 32768",
            "journal_size_limit = 134217728",
        )
        self._readers.pragmas = ("temp_store = MEMORY",)

    def reading(self) -> AbstractContextManager[Sql]:
        return self._session(self._readers, write=False)

    def writing(self) -> AbstractContextManager[Sql]:
        return self._session(self._writer, write=True)

    @contextmanager
    def _session(self, pool: _Pool, *, write: bool) -> Iterator[Sql]:
        try:
            connection = pool.get_connection(is_writer=write)
            try:
                with connection.cursor() as cursor:
                    cursor.row_factory = None
                    if write:
                        cursor.execute("BEGIN IMMEDIATE")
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
        with self.reading() as sql:
            sql.all("PRAGMA wal_checkpoint(PASSIVE)")

    def close(self) -> None:
        super().close()
        self._readers.close()
        self._writer.close()
        self.datastore.close()
