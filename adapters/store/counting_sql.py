"""A connection that counts the statements which may write, so that refused work can be told to have left none."""

from collections.abc import Sequence
from typing import Any

from timekept.projections.tables import Columns, Row, Sql


class CountingSql:
    def __init__(self, sql: Sql) -> None:
        self.types, self.errors, self.position, self.clock = sql.types, sql.errors, sql.position, sql.clock
        self.writes = 0
        self._sql = sql

    def execute(self, statement: str, params: Sequence[Any] = ()) -> int:
        return self._sql.execute(self._counted(statement), params)

    def all(self, statement: str, params: Sequence[Any] = (), *, width: int = 0) -> list[Row]:
        return self._sql.all(self._counted(statement), params, width=width)

    def batch(
        self,
        columns: Columns,
        rows: Sequence[Row],
        statement: str,
        params: Sequence[Any] = (),
        *,
        width: int = 0,
    ) -> list[Row]:
        return self._sql.batch(columns, rows, self._counted(statement), params, width=width)

    def lock(self, name: str) -> None:
        self._sql.lock(name)

    def _counted(self, statement: str) -> str:
        self.writes += not statement.startswith("SELECT")
        return statement
