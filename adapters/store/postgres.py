"""PostgreSQL, on the datastore of `eventsourcing`."""

import asyncio
import logging
import secrets
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import orjson
import psycopg
from eventsourcing.persistence import DatabaseError, InterfaceError, InternalError, OperationalError
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import tuple_row
from psycopg_pool import PoolTimeout

from timekept.adapters.store.database import THREADS, CannotStart, Database, Unavailable
from timekept.projections.tables import Columns, ColumnType, Row, Sql, one

STALLED_SECONDS = 5
_REFUSE_SECONDS = 0.2
_NO_CONNECTION = "PostgreSQL: no connection can be made"
_CHANNEL = "timekept"
_CASTS: Mapping[ColumnType, str] = {
    "text": '({}) COLLATE "C"',
    "int": "({})::bigint",
    "time": "({})::float8",
    "flag": "({})::bigint",
    "bytes": "convert_to({}, 'UTF8')",
}
_CONNECTION_DEFAULTS = {
    "application_name": "timekept",
    "client_encoding": "UTF8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
# Every query here is meant to use an index, but a plan cached while a table was small would scan it for good.
_SESSION_OPTIONS = (
    f"-c lock_timeout={STALLED_SECONDS + 1}s -c jit=off -c enable_seqscan=off -c enable_hashjoin=off "
    "-c enable_mergejoin=off -c enable_bitmapscan=off -c default_transaction_isolation=read\\ committed"
)
# A node frozen in the middle of a message is not idle, so the idle timeout does not free its locks.
_END_FROZEN_HOLDERS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND wait_event_type = 'Client'
      AND state_change < now() - interval '{STALLED_SECONDS} seconds'
      AND application_name = current_setting('application_name')
      AND pid IN (SELECT pid FROM pg_locks WHERE granted AND locktype IN ('advisory', 'transactionid'))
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
    clock = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._cursor = connection.cursor(row_factory=tuple_row, binary=True)

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        self._cursor.execute(statement.replace("?", "%s"), params or None)
        return self._cursor.rowcount

    def all(self, statement: str, params: Sequence[Any] = (), *, width: int = 0) -> list[Row]:
        self.execute(statement, params)
        return self._cursor.fetchall() if self._cursor.description else []

    def batch(
        self,
        columns: Columns,
        rows: Sequence[Row],
        statement: str,
        params: Sequence[Any] = (),
        *,
        width: int = 0,
    ) -> list[Row]:
        # Rows travel as one JSON value, which costs this process far less than a parameter or an array each.
        if not rows:
            return []
        values = ", ".join(
            f"{_CASTS[kind].format(f'r->>{index}')} AS {name}"
            for index, (name, kind) in enumerate(columns.items())
        )
        table = f"WITH batch AS (SELECT {values} FROM jsonb_array_elements(?::text::jsonb) AS r)"
        return self.all(f"{table} {statement}", [orjson.dumps(rows, default=_as_json).decode(), *params])

    def lock(self, name: str) -> None:
        self.execute("SELECT pg_advisory_xact_lock(?::bigint)", (zlib.crc32(f"timekept/{name}".encode()),))


def _as_json(value: bytes | Row) -> str | Row:
    return value.decode() if isinstance(value, bytes) else tuple(value)


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            self._settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise CannotStart(
                "--database is not a PostgreSQL URL such as postgresql://user@host/name."
            ) from None
        self._settings["options"] = f"{_SESSION_OPTIONS} {self._settings.get('options', '')}"
        self._node = secrets.token_hex(4)
        self._refuse_until = 0.0
        self.datastore = PostgresDatastore(
            *[""] * 5,
            connect_timeout=STALLED_SECONDS,
            idle_in_transaction_session_timeout=STALLED_SECONDS,
            pool_size=2,
            max_overflow=THREADS,
            originator_id_type="text",
        )
        pool = self.datastore.pool
        pool.kwargs = {**self._settings, "row_factory": psycopg.rows.dict_row}  # The datastore takes no URL.
        pool.reconnect_timeout = 2  # Otherwise its backoff outlasts an outage by minutes.
        logging.getLogger("psycopg.pool").setLevel(logging.CRITICAL)

    def check_connection(self) -> None:
        """Connect once without the pool, which would hide the reason for a failure."""
        try:
            psycopg.connect(**self._settings).close()
        except psycopg.Error as error:
            raise CannotStart(f"Cannot connect to PostgreSQL: {error}") from None

    def reading(self) -> AbstractContextManager[Sql]:
        return self._session(write=False)

    def writing(self) -> AbstractContextManager[Sql]:
        return self._session(write=True)

    @contextmanager
    def _session(self, *, write: bool) -> Iterator[Sql]:
        if time.monotonic() < self._refuse_until:
            raise Unavailable(_NO_CONNECTION)
        try:
            with (
                self.datastore.get_connection() as connection,
                connection.transaction() if write else nullcontext(),
            ):
                yield _Sql(connection)
        except (OperationalError, InterfaceError, InternalError) as error:
            self._recover(error.__cause__)
            if isinstance(error.__cause__, PoolTimeout):
                # What queued behind this wait fails with it, or each would wait as long in its turn.
                self._refuse_until = time.monotonic() + _REFUSE_SECONDS
                raise Unavailable(_NO_CONNECTION) from None
            # The first line names the cause. Later ones may quote the statement's data.
            raise Unavailable(f"PostgreSQL: {str(error).partition(chr(10))[0]}") from None

    def _recover(self, cause: BaseException | None) -> None:
        with suppress(DatabaseError, InterfaceError, psycopg.Error):
            if isinstance(cause, psycopg.errors.LockNotAvailable):
                with self.datastore.get_connection() as connection:
                    connection.execute(_END_FROZEN_HOLDERS)
            else:
                self.datastore.pool.drain()  # After a restart the other connections are dead too.

    def create_log(self, sql: Sql) -> None:
        self.datastore.schema = one(sql, "SELECT current_schema()")
        for statement in PostgresApplicationRecorder(self.datastore).sql_create_statements:
            sql.execute(statement.as_string())
        # Byte order, so that one workspace's streams are one range of the key.
        sql.execute('ALTER TABLE stored_events ALTER originator_id TYPE text COLLATE "C"')

    def has_table(self, sql: Sql, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return one(sql, query, (name,)) is not None

    def reserve(self, sql: Sql, table: str) -> bool:
        # Only a short wait, since all other users of the table queue behind it, and a dump may take hours.
        if self.has_table(sql, table):
            sql.execute("SAVEPOINT reserve")
            sql.execute("SET LOCAL lock_timeout = '100ms'")
            try:
                sql.execute(f"LOCK TABLE {table}")
            except psycopg.errors.LockNotAvailable:
                sql.execute("ROLLBACK TO reserve")
                return False
            sql.execute("SET LOCAL lock_timeout = DEFAULT")
        return True

    def announce(self, sql: Sql) -> None:
        sql.execute(f"NOTIFY {_CHANNEL}, '{self._node}'")

    async def listen(self, on_growth: Callable[[], None]) -> None:
        while True:
            with suppress(psycopg.Error):  # Loops also poll, so a lost notice only costs time.
                async with await psycopg.AsyncConnection.connect(
                    **self._settings, autocommit=True
                ) as connection:
                    await connection.execute(f"LISTEN {_CHANNEL}")
                    async for notice in connection.notifies():
                        if notice.payload != self._node:
                            on_growth()
            await asyncio.sleep(1)

    def tidy(self) -> None:
        """The server vacuums and checkpoints by itself."""

    def close(self) -> None:
        super().close()
        self.datastore.close()
