"""One process's connection to the shared store: real SQLite, with commits that can go wrong."""

from contextlib import contextmanager

from timekept.adapters.store.sqlite import SQLite
from timekept.application.errors import Unavailable


class FallibleDatabase(SQLite):
    def __init__(self, path, process):
        super().__init__(path, durable=False)
        self.on_growth = None
        self._process, self._world = process, process.world
        self._announced = False

    @contextmanager
    def open_session(self, *, write):
        self._require_connection()
        if not write:
            with super().open_session(write=False) as sql:
                yield self._with_its_clock(sql)
            return
        self._announced = False
        with super().open_session(write=True) as sql:
            yield self._with_its_clock(sql)
            self._pass("before a commit")
        self._world.history.catch_up(self._process)
        if self._announced:
            self._world.cluster.announce(self._process)
        self._pass("after a commit")

    def announce(self):
        self._announced = True

    async def listen(self, on_growth):
        self.on_growth = on_growth

    def _with_its_clock(self, sql):
        """Several nodes stand for PostgreSQL, whose server has a clock of its own."""
        if self._world.plan.nodes > 1:
            sql.clock = repr(self._world.clock().timestamp())
        return sql

    def _pass(self, point):
        if self._world.faults.strikes(self._process, point):
            raise Unavailable(f"The connection was lost {point}.")

    def _require_connection(self):
        if not self._process.is_alive or self._world.faults.database_is_away:
            raise Unavailable("The database is away.")
