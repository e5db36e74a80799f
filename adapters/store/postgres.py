"""PostgreSQL, on the datastore and the recorder of `eventsourcing`."""

import asyncio
import logging
import secrets
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, cast

import orjson
import psycopg
from eventsourcing.persistence import (
    DatabaseError,
    InterfaceError,
    InternalError,
    OperationalError,
    ProgrammingError,
    StoredEvent,
)
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg import errors
from psycopg.rows import dict_row, tuple_row
from psycopg.sql import SQL
from psycopg_pool import PoolTimeout

from timekept.adapters.store.database import SqlDatabase
from timekept.adapters.store.postgres_checks import OUR_SCHEMA
from timekept.adapters.store.postgres_connector import Connection, Connector
from timekept.adapters.store.recorders import BulkEventRecorder, append_events
from timekept.application.errors import CannotStart, Unavailable
from timekept.application.ports.database import THREADS, Database
from timekept.projections.tables import Columns, ColumnType, Row, Sql, one

STALLED_SECONDS = 5
_REFUSE_SECONDS = 0.2
_RECHECK_SECONDS = 1
_CASTS: Mapping[ColumnType, str] = {
    "text": '({}) COLLATE "C"',
    "int": "({})::bigint",
    "time": "({})::float8",
    "flag": "({})::bigint",
    "bytes": "convert_to({}, 'UTF8')",
}
# A node frozen in the middle of a message is not idle, so the idle timeout does not free its locks.
_END_FROZEN_HOLDERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < now() - make_interval(secs => ?)
      AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (?, 0, 2))
      AND pid IN (
        SELECT pid FROM pg_locks
        WHERE granted AND mode = 'ExclusiveLock' AND locktype IN ('advisory', 'transactionid')
      )
"""


class _Sql:
    types: Mapping[ColumnType, str] = {
        "text": 'text COLLATE "C"',
        "int": "bigint",
        "time": "double precision",
        "flag": "bigint",
        "bytes": "bytea",
    }
    errors: type[Exception] = psycopg.Error
    position = "notification_id"
    workspace = "split_part(originator_id, '/', 1)"
    clock = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, connection: Connection, store_key: int) -> None:
        self.connection = connection
        self.writes = 0
        self._cursor = connection.cursor(row_factory=tuple_row, binary=True)
        self._store_key = store_key

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        self._cursor.execute(statement.replace("?", "%s"), params or None)
        if not (self._cursor.statusmessage or "").startswith("SELECT"):
            self.writes += max(self._cursor.rowcount, 0)
        return self._cursor.rowcount

    def all(self, statement: str, params: Sequence[Any] = ()) -> list[Row]:
        self.execute(statement, params)
        return self._cursor.fetchall() if self._cursor.description else []

    def batch(self, columns: Columns, rows: Sequence[Row], statement: str) -> list[Row]:
        # Rows travel as one JSON value, which costs this process far less than a parameter or an array each.
        if not rows:
            return []
        values = ", ".join(
            f"{_CASTS[kind].format(f'r->>{index}')} AS {name}"
            for index, (name, kind) in enumerate(columns.items())
        )
        table = f"WITH batch AS (SELECT {values} FROM jsonb_array_elements(?::text::jsonb) AS r)"
        return self.all(f"{table} {statement}", [orjson.dumps(rows, default=_as_json).decode()])

    def lock(self, name: str) -> None:
        # Nodes of store format 1 lock the name for the whole database. The shared lock keeps those out.
        key = zlib.crc32(f"timekept/{name}".encode())
        locks = "pg_advisory_xact_lock_shared(?::bigint), pg_advisory_xact_lock(?::int, ?::int)"
        self.execute(f"SELECT {locks}", (key, self._store_key, key >> 1))


def _cause(error: Exception) -> str:
    """The first line names the cause. Later ones may quote the statement's data."""
    return f"PostgreSQL: {str(error).partition(chr(10))[0]}"


def _as_json(value: bytes | Row) -> str | Row:
    return value.decode() if isinstance(value, bytes) else tuple(value)


class _PooledConnection(Connection):
    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Any:
        connection = options["connector"].connect()
        connection.row_factory = dict_row  # As the recorder expects.
        return connection


class _SessionDatastore(PostgresDatastore):
    """Has the library's recorder work in the current session, where it would take a connection of its own."""

    def __init__(self, database: Database, schema: str) -> None:
        super().__init__(*[""] * 5, schema=schema, originator_id_type="text")
        self._database = database

    def get_connection(self) -> Any:
        return nullcontext(cast(_Sql, self._database.sql).connection)

    def register_type_adapters(self) -> None:
        """Only the library's own insert needs them."""


class _Recorder(BulkEventRecorder, PostgresApplicationRecorder):
    def __init__(self, database: Database, schema: str) -> None:
        super().__init__(_SessionDatastore(database, schema.replace("%", "%%")))
        self.max_notification_id_statement = SQL("SELECT max(notification_id) FROM stored_events").format()
        self.database = database

    def insert_events(self, stored_events: Sequence[StoredEvent], **kwargs: Any) -> Sequence[int]:
        """The library's takes positions from a sequence, which leaves gaps, and repeats a commit that may be stored."""
        ids = range(kwargs["after"] + 1, kwargs["after"] + 1 + len(stored_events))
        append_events(
            self.database.sql, [(id, *vars(e).values()) for id, e in zip(ids, stored_events, strict=True)]
        )
        return ids


class Postgres(SqlDatabase):
    def __init__(self, url: str, *, writes: bool = True) -> None:
        """One that `writes` uses only a host that takes writes, even to read, so that an idle node notices."""
        super().__init__()
        self._lock_timeout = f"{STALLED_SECONDS + 1}s"
        self._connector = Connector(url, lock_timeout=self._lock_timeout, writes=writes)
        self._node = secrets.token_hex(4)
        self._refuse_until = self._recheck_at = 0.0
        self.datastore = PostgresDatastore(
            *[""] * 5,
            connect_timeout=STALLED_SECONDS,
            idle_in_transaction_session_timeout=STALLED_SECONDS,
            pool_size=2,
            max_overflow=THREADS,
            originator_id_type="text",
        )
        pool = self.datastore.pool
        pool.connection_class, pool.kwargs = _PooledConnection, {"connector": self._connector}
        pool.reconnect_timeout = 2  # Otherwise its backoff outlasts an outage by minutes.
        logging.getLogger("psycopg.pool").setLevel(logging.CRITICAL)

    def check_connection(self) -> None:
        """Connect without the pool, which would hide the reason for a failure."""
        try:
            self._connector.require_own_sessions()  # First, or our settings would reach other programs.
            self._connector.connect().close()
        except psycopg.Error as error:
            raise CannotStart(f"Cannot connect to PostgreSQL: {error}") from None

    @contextmanager
    def open_session(self, *, write: bool) -> Iterator[Sql]:
        if time.monotonic() < self._refuse_until:
            raise self._no_connection()
        try:
            with (
                self.datastore.get_connection() as connection,
                connection.transaction() if write else nullcontext(),
            ):
                if not write and time.monotonic() >= self._recheck_at:
                    self._connector.require_writable(connection)
                    self._recheck_at = time.monotonic() + _RECHECK_SECONDS
                yield _Sql(connection, self._connector.store_key)
        except (OperationalError, InterfaceError, InternalError) as error:
            self._recover(error.__cause__)
            if isinstance(error.__cause__, PoolTimeout):
                # What queued behind this wait fails with it, or each would wait as long in its turn.
                self._refuse_until = time.monotonic() + _REFUSE_SECONDS
                raise self._no_connection() from None
            raise Unavailable(_cause(error)) from None
        except ProgrammingError as error:
            if isinstance(error.__cause__, errors.InsufficientPrivilege):
                raise Unavailable(_cause(error)) from None
            if isinstance(error.__cause__, errors.DuplicateTable | errors.DuplicateObject):
                raise Unavailable(f"{_cause(error)}. Give Timekept a schema of its own.") from None
            raise

    def _no_connection(self) -> Unavailable:
        if self._connector.found_read_only:
            return Unavailable("PostgreSQL: every server that answers is read-only")
        return Unavailable("PostgreSQL: no connection can be made")

    def _recover(self, cause: BaseException | None) -> None:
        with suppress(DatabaseError, InterfaceError, psycopg.Error):
            if isinstance(cause, errors.LockNotAvailable):
                with self.datastore.get_connection() as connection:
                    key = self._connector.store_key
                    _Sql(connection, key).execute(_END_FROZEN_HOLDERS, (STALLED_SECONDS, key))
            else:
                self.datastore.pool.drain()  # After a restart or a fail-over, the others are of no use either.

    def event_recorder(self) -> _Recorder:
        return _Recorder(self, self._connector.schema)

    def create_log(self) -> None:
        for statement in _Recorder(self, "public").sql_create_statements:
            # Without the recorder's schema it goes in the session's, like every other table.
            self.sql.execute(statement.as_string().replace('"public".', ""))
        # Byte order, so that one workspace's streams are one range of the key.
        self.sql.execute('ALTER TABLE stored_events ALTER originator_id TYPE text COLLATE "C"')

    def exists(self, name: str) -> bool:
        query = f"SELECT 1 FROM pg_class WHERE relnamespace = {OUR_SCHEMA} AND relname = ?"
        return one(self.sql, query, (name,)) is not None

    def reserve(self, table: str) -> bool:
        # Only a short wait, since all other users of the table queue behind it, and a dump may take hours.
        sql = self.sql
        if self.exists(table):
            sql.execute("SAVEPOINT reserve")
            sql.execute("SET LOCAL lock_timeout = '100ms'")
            try:
                sql.execute(f"LOCK TABLE {table}")
            except errors.LockNotAvailable:
                sql.execute("ROLLBACK TO reserve")
                return False
            sql.execute(f"SET LOCAL lock_timeout = '{self._lock_timeout}'")
        return True

    def announce(self) -> None:
        self.sql.execute(f"NOTIFY {self._channel}, '{self._node}'")

    async def listen(self, on_growth: Callable[[], None]) -> None:
        while True:
            if host := self._connector.host:
                with suppress(psycopg.Error):  # Loops also poll, so a lost notice only costs time.
                    await self._listen_on(host, on_growth)
            await asyncio.sleep(1)

    async def _listen_on(self, host: dict[str, Any], on_growth: Callable[[], None]) -> None:
        """Until the other sessions have moved to another host."""
        async with await psycopg.AsyncConnection.connect(**host, autocommit=True) as connection:
            await connection.execute(f"LISTEN {self._channel}")
            while host == self._connector.host:
                async for notice in connection.notifies(timeout=_RECHECK_SECONDS):
                    if notice.payload != self._node:
                        on_growth()

    @property
    def _channel(self) -> str:
        return f"timekept_{self._connector.store_key}"

    def close(self) -> None:
        super().close()
        self.datastore.close()
