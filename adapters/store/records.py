"""A table whose rows are plain records."""

from collections.abc import Callable, Mapping
from typing import Any, Generic, Literal, TypeVar

from timekept.application.ports.database import Database
from timekept.projections.paging import Page, matching, newest_first
from timekept.projections.tables import Table, stored

R = TypeVar("R", bound=tuple[Any, ...])
_OPERATORS = {"": "=", "gt": ">", "le": "<="}


class SqlRecords(Generic[R]):
    def __init__(self, database: Database, table: Table, kind: Callable[..., R]) -> None:
        self._database = database
        self._table = table
        self._kind = kind

    def add(self, *records: R, on_conflict: Literal["fail", "replace", "keep"] = "fail") -> None:
        self._table.insert(self._database.sql, [tuple(map(stored, each)) for each in records], on_conflict)

    def find(self, order_by: str, limit: int, **where: Any) -> list[R]:
        clause, params = matching(_conditions(where))
        clause += f" ORDER BY {order_by}" if order_by else ""
        return [
            self._kind(**row)
            for row in self._table.select(self._database.sql, f"{clause} LIMIT ?", [*params, limit])
        ]

    def get(self, **where: Any) -> R | None:
        return next(iter(self.find("", 1, **where)), None)

    def page(self, limit: int, cursor: str | None, **where: Any) -> Page:
        return newest_first(self._database.sql, self._table, _conditions(where), limit, cursor)

    def update(self, values: Mapping[str, Any], **where: Any) -> None:
        clause, params = matching(_conditions(where))
        statement = f"UPDATE {self._table.name} SET {', '.join(f'{name} = ?' for name in values)} {clause}"
        self._database.sql.execute(statement, [*map(stored, values.values()), *params])

    def remove(self, **where: Any) -> int:
        clause, params = matching(_conditions(where))
        return self._database.sql.execute(f"DELETE FROM {self._table.name} {clause}", params)


def _conditions(where: Mapping[str, Any]) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    for key, value in where.items():
        name, _, operator = key.partition("__")
        conditions |= (
            {f"{name} IS NULL": True}
            if value is None
            else {f"{name} {_OPERATORS[operator]} ?": stored(value)}
        )
    return conditions
