"""Pages of a view, newest first. A cursor is a place in an index, so every page costs the same."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from timekept.projections.tables import Sql, Table

POSITION_CURSOR = r"^[0-9]{1,18}$"


class Page(NamedTuple):
    rows: list[dict[str, Any]]
    next: str | None


def matching(filters: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """A WHERE clause from conditions such as `agent = ?`, leaving out those whose value is None."""
    given = {condition: value for condition, value in filters.items() if value is not None}
    return f"WHERE {' AND '.join(given) or 'true'}", [
        value for condition, value in given.items() if "?" in condition
    ]


def newest_first(sql: Sql, table: Table, filters: Mapping[str, Any], limit: int, cursor: str | None) -> Page:
    return _page(table.select(sql, *_newest(filters, limit, cursor)), limit)


def merged(
    sql: Sql, table: Table, ranges: Sequence[Mapping[str, Any]], limit: int, cursor: str | None
) -> Page:
    """The newest rows of several ranges that do not overlap. `IN` would have the database sort all of them."""
    if len(ranges) == 1:
        return newest_first(sql, table, ranges[0], limit, cursor)
    parts = [_newest(filters, limit, cursor) for filters in ranges]
    union = " UNION ALL ".join(
        f"SELECT * FROM (SELECT stream, position FROM {table.name} {clauses}) part" for clauses, _ in parts
    )
    newest = f"SELECT stream FROM ({union}) parts ORDER BY position DESC LIMIT ?"
    params = [param for _, of_part in parts for param in of_part]
    rows = table.select(sql, f"WHERE stream IN ({newest}) ORDER BY position DESC", [*params, limit + 1])
    return _page(rows, limit)


def if_first_has(found: Page, **values: str | None) -> Page:
    """For columns that all the rows share. In the query, they could lead it to a worse index or a scan."""
    fits = all(value in (None, row[name]) for row in found.rows[:1] for name, value in values.items())
    return found if fits else Page([], None)


def _newest(filters: Mapping[str, Any], limit: int, cursor: str | None) -> tuple[str, list[Any]]:
    where, params = matching({**filters, "position < ?": int(cursor) if cursor else None})
    return f"{where} ORDER BY position DESC LIMIT ?", [*params, limit + 1]


def _page(rows: list[dict[str, Any]], limit: int) -> Page:
    return Page(rows[:limit], str(rows[limit - 1]["position"]) if len(rows) > limit else None)
