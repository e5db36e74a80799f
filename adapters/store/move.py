"""Copies a SQLite store into an empty PostgreSQL database, in one transaction."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import accumulate, takewhile

from eventsourcing.persistence import PersistenceError

from timekept.adapters.data_folder import MOVED, DataFolder
from timekept.adapters.store import postgres_checks, schema
from timekept.adapters.store.backup import Copied, describe, require_store, stored
from timekept.adapters.store.database import SqlDatabase
from timekept.adapters.store.opening import lock_folder, open_postgres
from timekept.adapters.store.recorders import append_events
from timekept.application.errors import CannotStart
from timekept.projections.tables import Row, Sql, one

_LOG_COLUMNS = ("rowid", "originator_id", "originator_version", "topic", "state")
_BATCH_ROWS, _BATCH_BYTES = 5000, 4 << 20

Progress = Callable[[int, int], None]  # Rows copied, and rows in all.


def move(folder: DataFolder, url: str, on_progress: Progress) -> Copied:
    """The folder keeps its data, and is marked so that it is not served by mistake."""
    require_store(folder)
    with ExitStack() as resources:
        lock_folder(folder, resources)
        if folder.read(MOVED):
            raise CannotStart(
                f"{folder.path} was moved to PostgreSQL before. To move it again, delete its file `{MOVED}`."
            )
        source = resources.enter_context(stored(folder))
        if schema.require_known_format(source.sql) < schema.FORMAT:
            raise CannotStart(
                "This store has an older format. Serve it once with this Timekept, then move it."
            )
        database = open_postgres(url, resources)
        try:
            with database.writing() as target:
                _create(database, target)
                _copy(source.sql, target, on_progress)
        except (PersistenceError, TypeError) as error:
            # Only the first line, since later ones may quote the data.
            raise CannotStart(f"Nothing was moved: {str(error).splitlines()[0]}.") from None
        folder.write(MOVED, "This store was moved to PostgreSQL. While this file is here, it is not served.")
        return describe(folder, source)


def _create(database: SqlDatabase, target: Sql) -> None:
    target.lock("schema")  # A node that starts meanwhile waits, and never sees half a store.
    target.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
    if table := one(target, "SELECT min(tablename::text) FROM pg_tables WHERE schemaname = current_schema()"):
        raise CannotStart(
            f"The database is not empty: it has the table {table}. Move into a new one, before any node starts on it."
        )
    postgres_checks.require_room(target)
    schema.create_tables(database)


def _copy(source: Sql, target: Sql, on_progress: Progress) -> None:
    parts: dict[str, tuple[tuple[str, ...], Callable[[list[Row]], None]]] = {
        "stored_events": (_LOG_COLUMNS, partial(append_events, target)),
        **{table.name: (tuple(table.columns), partial(table.insert, target)) for table in schema.TABLES},
    }
    done, total = 0, sum(one(source, f"SELECT count(*) FROM {name}") for name in parts)
    for name, (columns, insert) in parts.items():
        for rows in _batches(source, name, columns):
            insert(rows)
            on_progress(done := done + len(rows), total)
        target.execute(f"ANALYZE {name}")


def _batches(source: Sql, table: str, columns: tuple[str, ...]) -> Iterator[list[Row]]:
    """Bounded in bytes too, since one event can hold a job input or thousands of verdicts."""
    size = " + ".join(f"coalesce(length({column}), 0)" for column in columns)
    ahead = f"SELECT rowid, {size} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    rows = f"SELECT {', '.join(columns)} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    after = 0
    while sizes := source.all(ahead, (after, _BATCH_ROWS)):
        fitting = takewhile(lambda total: total <= _BATCH_BYTES, accumulate(size for _, size in sizes))
        count = max(1, sum(1 for _ in fitting))
        yield source.all(rows, (after, count))
        after = sizes[count - 1][0]
