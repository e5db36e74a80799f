"""Pages of a view, newest first. A cursor is a place in an index, so every page costs the same."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from timekept.projections.tables import Sql, Table

POSITION_CURSOR = r"^[0-9]{1,18}$"


class Page(NamedTuple):
    rows: list[dict[str, Any]]
    next: str | None


def matching(filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """A WHERE clause from conditions such as `agent = ?`, leaving out those whose value is None."""
    given = {condition: value for condition, value in filters.items() if value is not None}
    return f"WHERE {' AND '.join(given) or 'true'}", list(given.values())


def newest_first(sql: Sql, table: Table, filters: Mapping[str, Any], limit: int, cursor: str | None) -> Page:
    where, params = matching({**filters, "position < ?": int(cursor) if cursor else None})
    rows = table.select(sql, f"{where} ORDER BY position DESC LIMIT ?", [*params, limit + 1])
    return Page(rows[:limit], str(rows[limit - 1]["position"]) if len(rows) > limit else None)
