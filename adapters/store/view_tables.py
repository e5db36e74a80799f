"""The views' tables, and the table `views`, which has the version and the position of each."""

import secrets
from collections.abc import Collection, Sequence
from hashlib import sha256

import structlog
from eventsourcing.persistence import Tracking

from timekept.adapters.store.database import SqlDatabase
from timekept.application.errors import Outdated
from timekept.application.ports.recorders import SHADOW, ViewTables
from timekept.projections.tables import Table
from timekept.projections.view import View

VIEW_POSITIONS = Table("views", {"name": "text", "version": "text", "position": "int"})
log = structlog.get_logger()


class SqlViewTables(ViewTables):
    database: SqlDatabase

    def __init__(
        self,
        database: SqlDatabase,
        events: SqlDatabase,
        views: Sequence[View],
        store_id: str,
        *,
        inline: bool = False,
    ) -> None:
        self.database, self.inline = database, inline
        self.views = {view.name: view for view in views}
        self._events = events
        self._versions = {
            view.name: f"{view.revision} {sha256(f'{store_id} {view.table}'.encode()).hexdigest()[:12]}"
            for view in views
        }

    def max_tracking_id(self, application_name: str) -> int | None:
        return self.positions().get(application_name)

    def insert_tracking(self, tracking: Tracking) -> None:
        statement = "UPDATE views SET position = ? WHERE name = ?"
        self.database.sql.execute(statement, (tracking.notification_id, tracking.application_name))

    def prepare(self) -> None:
        with self.database.writing() as sql, self._events.reading():
            self.lock()
            if not self.database.exists(VIEW_POSITIONS.name):
                VIEW_POSITIONS.create(sql)
            head, kept = self._events.event_recorder().head(), set()
            for table, version, position in sql.all("SELECT * FROM views"):
                if (name := table.removesuffix(SHADOW)) in self.views:
                    if self._is_newer(table, version) or (
                        version == self._versions[name] and position <= head
                    ):
                        # A node waits for an inline view's rebuild, but the others need a live table.
                        kept.add(name if self.inline else table)
                    else:
                        self._drop(table)
            for name in sorted(self.views.keys() - kept):
                self._create(name + SHADOW if self.inline and head else name)
                if head:
                    log.info("rebuilding a view", view=name, events=head)

    def positions(self, *, strict: bool = True) -> dict[str, int]:
        rows = self.database.sql.all("SELECT name, version, position FROM views ORDER BY name")
        for table, version, _ in rows if strict else ():
            if self._is_newer(table, version):
                raise Outdated(f"The view {table}")
        return {
            table: at
            for table, version, at in rows
            if self._versions.get(table.removesuffix(SHADOW)) == version
        }

    def lock(self) -> None:
        self.database.sql.lock("views")
        if self.inline:
            self.database.sql.lock("log")

    def begin_rebuild(self, names: Collection[str]) -> None:
        with self.database.writing():
            self.lock()
            for name in names:
                if name + SHADOW not in self.positions():
                    self._create(name + SHADOW)

    def swap(self, name: str) -> None:
        if self.database.reserve(name) and self.database.reserve(name + SHADOW):
            self._drop(name)
            self.database.sql.execute(f"ALTER TABLE {name}{SHADOW} RENAME TO {name}")
            self.database.sql.execute("UPDATE views SET name = ? WHERE name = ?", (name, name + SHADOW))
            log.info("view rebuilt", view=name)

    def _is_newer(self, table: str, version: str) -> bool:
        view, revision = self.views.get(table.removesuffix(SHADOW)), version.rpartition(" ")[0]
        return view is not None and int(revision or 0) > view.revision

    def _create(self, table: str) -> None:
        name = table.removesuffix(SHADOW)
        self.views[name].table.named(table).create(self.database.sql, index_tag=f"_{secrets.token_hex(3)}")
        VIEW_POSITIONS.insert(self.database.sql, [(table, self._versions[name], 0)])

    def _drop(self, table: str) -> None:
        self.database.sql.execute(f"DROP TABLE IF EXISTS {table}")
        self.database.sql.execute("DELETE FROM views WHERE name = ?", (table,))
