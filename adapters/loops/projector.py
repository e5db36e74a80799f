"""Folds the log into views. Rows and position commit together, so a crash repeats all of a batch or none."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, TypeVar

import structlog

from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.store import log
from timekept.adapters.store.database import Database, Unavailable
from timekept.adapters.store.errors import Outdated
from timekept.adapters.store.mapper import decode
from timekept.projections.tables import Row, Rows, Sql, Table
from timekept.projections.view import View

POSITIONS = Table("views", {"name": "text", "version": "text", "position": "int"})
SHADOW = "_next"
_BATCH, _REBUILD_BATCH = 2000, 10_000
_NEAR, _FURTHEST_AHEAD = 100_000, 500_000
_LONGEST_WAIT_SECONDS = 10

T = TypeVar("T")
logger = structlog.get_logger()


class ViewStatus(NamedTuple):
    name: str
    position: int
    rebuilt_to: int | None  # None unless a rebuild is under way.


@dataclass
class _NewerEvent(Exception):
    position: int
    error: Outdated


class Projector:
    """A rebuild fills a second table beside the live one, and swaps them once it has caught up.

    An `inline` view is written by the store itself, so only its rebuilds are folded here.
    """

    def __init__(
        self,
        database: Database,
        log_database: Database,
        views: Sequence[View],
        store_id: str,
        *,
        inline: bool = False,
    ) -> None:
        self.database = database
        self.views = {view.name: view for view in views}
        self._log_database = log_database
        self._versions = {view.name: _version(view, store_id) for view in views}
        self._inline = inline
        self._folding = asyncio.Lock()
        self._reached = 0

    def prepare(self) -> None:
        """Create what is missing, and begin to rebuild what has changed or is ahead of a restored log."""
        with self._log_database.reading() as sql:
            head = log.head(sql)
        with self.database.writing() as sql:
            self._lock(sql)
            if not self.database.has_table(sql, POSITIONS.name):
                POSITIONS.create(sql)
            if self.database is self._log_database:
                head = log.head(sql)
            stored = {name: (version, position) for name, version, position in sql.all("SELECT * FROM views")}
            for name, version in self._versions.items():
                for table in (name, name + SHADOW):
                    if table not in stored or self._is_newer(table, stored[table][0]):
                        continue
                    if stored[table][0] != version or stored[table][1] > head:
                        self._drop(sql, table)
                        del stored[table]
                if name not in stored and name + SHADOW not in stored:
                    self._create(sql, name, name + SHADOW if self._inline and head else name)
                    if head:
                        logger.info("rebuilding a view", view=name, events=head)

    async def rebuild(self, names: Sequence[str]) -> None:
        def begin(sql: Sql) -> None:
            self._lock(sql)
            for name in dict.fromkeys(names):
                if name + SHADOW not in self._positions(sql):
                    self._create(sql, name, name + SHADOW)

        await self.database.write(begin)

    async def status(self) -> list[ViewStatus]:
        positions = await self.database.read(lambda sql: self._positions(sql, strict=False))
        head = await self._log_database.read(log.head)
        return [
            ViewStatus(name, head if self._inline else positions.get(name, 0), positions.get(name + SHADOW))
            for name in self.views
        ]

    async def is_usable(self) -> bool:
        """False while a view that has changed has no live table yet."""
        return self.views.keys() <= (await self.database.read(self._positions)).keys()

    async def step(self) -> float:
        async with self._folding:
            return 0 if await self.database.call(self.fold_batch) else IDLE

    async def catch_up(self) -> bool:
        """Fold what the live views lack, unless they are far behind. Returns whether it did."""
        head = await self._log_database.read(log.head)
        positions = await self.database.read(self._positions)
        if is_near := all(head - positions.get(name, 0) <= _NEAR for name in self.views):
            await self.reach(head)
        return is_near

    async def read(self, position: int, workspace: str, query: Callable[[Sql], T]) -> T:
        """Query views that show the log up to a position. A query about one workspace waits for no other's burst."""
        if workspace and position - self._reached > _BATCH:
            async with self._folding:
                if found := await self.database.call(lambda: self._read_ahead(workspace, position, query)):
                    return found[0]
        await self.reach(position)
        return await self.database.read(query)

    async def reach(self, position: int) -> None:
        """Return once the live views show the log up to a position, folding it if need be."""
        give_up_at = monotonic() + _LONGEST_WAIT_SECONDS
        while self._reached < position:
            if monotonic() > give_up_at:
                raise Unavailable("The views are still catching up with the log.")
            async with self._folding:
                if self._reached < position:
                    await self.database.call(lambda: self.fold_batch(rebuilds=False))

    def fold_batch(self, *, rebuilds: bool = True) -> bool:
        """Returns whether there is more to do."""
        with self._log_database.reading() as sql:
            head = log.head(sql)
        with self.database.reading() as sql:
            positions = self._positions(sql)
        if self._to_fold(positions, head, rebuilds):
            with self.database.writing() as sql:
                sql.lock("views")
                positions = self._positions(sql)
                for position, tables in self._to_fold(positions, head, rebuilds).items():
                    positions |= dict.fromkeys(tables, self._fold(sql, tables, position))
        self._reached = min(positions.get(name, 0) for name in self.views)
        for name in self.views if rebuilds else ():
            if positions.get(name + SHADOW, -1) >= head:
                self._swap(name)
        return bool(self._to_fold(positions, head, rebuilds))

    def _to_fold(self, positions: dict[str, int], head: int, rebuilds: bool) -> dict[int, list[str]]:
        """Tables that stand at the same position share one read of the log."""
        groups: dict[int, list[str]] = {}
        for table, position in positions.items():
            if position < head and (rebuilds if table.endswith(SHADOW) else not self._inline):
                groups.setdefault(position, []).append(table)
        return groups

    def _fold(self, sql: Sql, tables: list[str], position: int) -> int:
        with self._log_beside(sql) as log_sql:
            # An inline view shares its database with the log, where a long write would hold up firings.
            at_leisure = tables[0].endswith(SHADOW) and not self._inline
            end = log.batch_end(log_sql, position, _REBUILD_BATCH if at_leisure else _BATCH)
            entries = log.of_topics(log_sql, self._topics(tables), position, end)
        try:
            self._apply(sql, tables, entries)
        except _NewerEvent as newer:
            if (end := newer.position - 1) <= position:
                raise newer.error from None
            self._apply(sql, tables, [entry for entry in entries if entry[0] <= end])
        for table in tables:
            sql.execute("UPDATE views SET position = ? WHERE name = ?", (end, table))
        return end

    def _apply(self, sql: Sql, tables: list[str], entries: list[Row]) -> None:
        targets = [(self._view(table).folds, Rows(self._view(table).table.named(table))) for table in tables]
        by_topic = {
            topic: [(folds[topic], rows) for folds, rows in targets if topic in folds]
            for topic in self._topics(tables)
        }
        for place, stream, version, topic, state in entries:
            try:
                event = decode(stream, version, topic, state)
            except Outdated as error:
                raise _NewerEvent(place, error) from None
            except ValueError:
                logger.error("views leave out an unreadable event", stream=stream, version=version)
                continue
            for fold, rows in by_topic[topic]:
                fold(rows, event, place)
        for _, rows in targets:
            rows.write(sql)

    def _read_ahead(self, workspace: str, until: int, query: Callable[[Sql], T]) -> tuple[T] | None:
        """Fold one workspace's events, query, and undo the fold. None if that would be no shortcut."""
        with self.database.writing() as sql:
            sql.lock("views")
            behind = self._to_fold(self._positions(sql), until, rebuilds=False)
            if len(behind) != 1:
                return None
            ((position, tables),) = behind.items()
            if until - position > _FURTHEST_AHEAD:
                return None
            with self._log_beside(sql) as log_sql:
                topics = self._topics(tables)
                entries = log.few_of_workspace(log_sql, workspace, topics, position, until, _BATCH)
            if entries is None:
                return None
            sql.execute("SAVEPOINT ahead")
            try:
                self._apply(sql, tables, entries)
            except _NewerEvent as newer:
                raise newer.error from None
            result = query(sql)
            sql.execute("ROLLBACK TO ahead")
            return (result,)

    def _log_beside(self, sql: Sql) -> AbstractContextManager[Sql]:
        return nullcontext(sql) if self.database is self._log_database else self._log_database.reading()

    def _swap(self, name: str) -> None:
        shadow = name + SHADOW
        with self.database.writing() as sql:
            self._lock(sql)
            position = self._positions(sql).get(shadow)
            if position is None:
                return  # Another node was first.
            while position < (position := self._fold(sql, [shadow], position)) and self._must_go_on(
                sql, name, position
            ):
                pass
            if not all(self.database.reserve(sql, table) for table in (name, shadow)):
                return
            self._drop(sql, name)
            sql.execute(f"ALTER TABLE {shadow} RENAME TO {name}")
            sql.execute("UPDATE views SET name = ? WHERE name = ?", (name, shadow))
        logger.info("view rebuilt", view=name)

    def _must_go_on(self, sql: Sql, name: str, position: int) -> bool:
        return self._inline or position < self._positions(sql).get(name, 0)

    def _lock(self, sql: Sql) -> None:
        sql.lock("views")
        if self._inline:
            sql.lock("log")

    def _positions(self, sql: Sql, *, strict: bool = True) -> dict[str, int]:
        """Of our own views. A newer release on another node may have replaced some with its own."""
        rows = sql.all("SELECT name, version, position FROM views ORDER BY name")
        for name, version, _ in rows if strict else ():
            if self._is_newer(name, version):
                self._reached = 0
                raise Outdated(f"The view {name}")
        return {
            name: position
            for name, version, position in rows
            if self._versions.get(name.removesuffix(SHADOW)) == version
        }

    def _is_newer(self, table: str, version: str) -> bool:
        view, revision = self.views.get(table.removesuffix(SHADOW)), version.rpartition(" ")[0]
        return view is not None and int(revision or 0) > view.revision

    def _view(self, table: str) -> View:
        return self.views[table.removesuffix(SHADOW)]

    def _topics(self, tables: list[str]) -> list[str]:
        return sorted({topic for table in tables for topic in self._view(table).folds})

    def _create(self, sql: Sql, name: str, table: str) -> None:
        self.views[name].table.named(table).create(sql, index_tag=f"_{secrets.token_hex(3)}")
        POSITIONS.insert(sql, [(table, self._versions[name], 0)])

    def _drop(self, sql: Sql, table: str) -> None:
        sql.execute(f"DROP TABLE IF EXISTS {table}")
        sql.execute("DELETE FROM views WHERE name = ?", (table,))


def _version(view: View, store_id: str) -> str:
    digest = sha256(f"{store_id} {view.table}".encode()).hexdigest()[:12]
    return f"{view.revision} {digest}"
