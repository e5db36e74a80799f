"""Opens sessions on PostgreSQL: on a host that takes writes, in one schema, with the settings that we rely on."""

import os
import re
import zlib
from contextlib import ExitStack
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict
from psycopg.rows import scalar_row
from psycopg.sql import Identifier

from timekept.application.errors import CannotStart

Connection = psycopg.Connection[Any]

_DEFAULTS = {
    "fallback_application_name": "timekept",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
_SESSION_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "jit": "off",
    # Every query here is meant to use an index, but a plan cached while a table was small would scan it for good.
    **{f"enable_{plan}": "off" for plan in ("seqscan", "hashjoin", "mergejoin", "bitmapscan")},
}
_SET = "SELECT set_config(name, value, false) FROM unnest(%s::text[], %s::text[]) AS settings (name, value)"
_NAME = re.compile(r'"(?:[^"]|"")*"|[^",\s]+')
_HAS_LOG = "SELECT true FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'stored_events'"


class ReadOnly(psycopg.OperationalError):
    """The server is a standby, or was told to take no writes."""


class Connector:
    def __init__(self, url: str, *, lock_timeout: str, writes: bool) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise CannotStart(
                "--database is not a PostgreSQL URL such as postgresql://user@host/name."
            ) from None
        timeout = {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", "5")}
        self.writes = writes
        self.schema = ""  # Fixed by the first session, so that a schema made later cannot hide the store.
        self.host: dict[str, Any] = {}  # The parameters with which the latest session was opened.
        self.found_read_only = False  # Whether that is why the latest attempt failed.
        self._parameters = {**_DEFAULTS, **timeout, **given, "client_encoding": "UTF8"}
        self._settings = {**_SESSION_SETTINGS, "lock_timeout": lock_timeout}

    @property
    def store_key(self) -> int:
        """Advisory locks and notices span the database, so this keeps one schema's apart from another's."""
        return zlib.crc32(self.schema.encode()) >> 1

    def connect(self) -> Connection:
        with ExitStack() as unless_set_up:
            connection = unless_set_up.enter_context(self._first_usable_host())
            self._set_up(connection)
            unless_set_up.pop_all()
        return connection

    def require_own_sessions(self) -> None:
        """A pooler that lends sessions by the transaction gives two clients the same one, or one client several."""
        with self._first_usable_host() as first, _connect(self.host) as second:
            seen = {
                (each, _value(each, "SELECT pg_backend_pid()")) for each in (first, first, second, second)
            }
        if len(seen) != 2 or len({process for _, process in seen}) != 2:
            raise CannotStart(
                "This connection pooler shares sessions between clients, and Timekept needs its own. "
                "Set pool_mode = session, or connect straight to PostgreSQL."
            )

    def require_writable(self, connection: Connection) -> None:
        if self.writes and _value(connection, "SHOW transaction_read_only") == "on":
            raise ReadOnly("the server is read-only")

    def _first_usable_host(self) -> Connection:
        # libpq's target_session_attrs goes by what a server reports at login. PgBouncer repeats its first such
        # report, so that it would pass for a standby long after its server was promoted.
        failures: list[tuple[dict[str, Any], psycopg.Error]] = []
        for host in conninfo_attempts(self._parameters):
            try:
                with ExitStack() as unless_usable:
                    connection = unless_usable.enter_context(_connect(host))
                    self.require_writable(connection)
                    unless_usable.pop_all()
            except psycopg.Error as error:
                failures.append((host, error))
            else:
                self.host, self.found_read_only = host, False
                return connection
        self.found_read_only = any(isinstance(error, ReadOnly) for _, error in failures)
        if len(failures) == 1:
            raise failures[0][1]
        causes = (
            f"{host.get('host')} port {host.get('port') or 'default'}: {error}" for host, error in failures
        )
        raise psycopg.OperationalError("; ".join(causes))

    def _set_up(self, connection: Connection) -> None:
        self.schema = self.schema or _chosen_schema(connection)
        # As statements, since `options` would replace PGOPTIONS, and PgBouncer refuses it.
        settings = {**self._settings, "search_path": Identifier(self.schema).as_string()}
        connection.execute(_SET, (list(settings), list(settings.values())))
        if self.writes:
            # Nobody waits for this lock. It shows which sessions belong to this store.
            connection.execute("SELECT pg_advisory_lock_shared(%s::int, 0)", (self.store_key,))


def _chosen_schema(connection: Connection) -> str:
    """PostgreSQL passes over a missing schema in silence, which would put a new store in the next one."""
    path, schema = _value(connection, "SHOW search_path"), _value(connection, "SELECT current_schema()")
    names = [
        name[1:-1].replace('""', '"') if name[0] == '"' else name.lower() for name in _NAME.findall(path)
    ]
    is_first = names[:1] in ([schema], ["$user"])
    if schema and (is_first or _value(connection, _HAS_LOG)):
        return str(schema)
    raise CannotStart(
        f"The first schema of search_path ({path}) does not exist, or this role may not use it. "
        "Create it, or grant USAGE on it. A name with capitals needs double quotes."
    )


def _connect(host: dict[str, Any]) -> Connection:
    return psycopg.connect(**host, autocommit=True)


def _value(connection: Connection, query: str) -> Any:
    return connection.cursor(row_factory=scalar_row).execute(query, prepare=False).fetchone()
