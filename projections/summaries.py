"""Queries that sum up the other views. Each follows an index and reads a bounded number of rows.

A workspace of None stands for all of them.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from timekept.domain.run.events import FAILURES
from timekept.projections import runs, schedules
from timekept.projections.paging import matching, newest_first
from timekept.projections.tables import Sql, Table, one

Record = dict[str, Any]


def count_up_to(sql: Sql, table: str, filters: dict[str, Any], max_count: int) -> int:
    where, params = matching(filters)
    return int(
        one(sql, f"SELECT count(*) FROM (SELECT 1 FROM {table} {where} LIMIT ?) t", [*params, max_count])
    )


def with_streams(sql: Sql, table: Table, streams: Collection[str]) -> list[Record]:
    """For at most a few thousand."""
    blanks = ", ".join("?" * len(streams))
    return table.select(sql, f"WHERE stream IN ({blanks})", list(streams)) if streams else []


def wake_times(sql: Sql, workspace: str | None, limit: int) -> list[tuple[str, float | None]]:
    """Streams of `due_times`, in no order. Those of one workspace include the paused, which have no time."""
    if workspace is None:
        return sql.all("SELECT stream, wakes_at FROM due_times WHERE wakes_at IS NOT NULL LIMIT ?", (limit,))
    return sql.all("SELECT stream, wakes_at FROM due_times WHERE workspace = ? LIMIT ?", (workspace, limit))


def waking_between(sql: Sql, since: datetime, before: datetime, max_count: int) -> int:
    filters = {"wakes_at >= ?": since.timestamp(), "wakes_at < ?": before.timestamp()}
    return count_up_to(sql, "due_times", filters, max_count)


def paused(
    sql: Sql, workspace: str | None, reason: str, max_count: int, examples: int
) -> tuple[int, list[Record]]:
    filters = {"pause_reason = ?": reason, "workspace = ?": workspace}
    where, params = matching(filters)
    # The order names the index. Without it, SQLite may walk all the workspace's schedules instead.
    clauses = f"{where} ORDER BY pause_reason, workspace LIMIT ?"
    rows = schedules.VIEW.table.select(sql, clauses, [*params, examples])
    return len(rows) if len(rows) < examples else count_up_to(sql, "schedules", filters, max_count), rows


def overdue_runs(sql: Sql, workspace: str | None, limit: int) -> list[Record]:
    where, params = matching({"workspace = ?": workspace})
    return runs.VIEW.table.select(sql, f"{where} AND overdue = 1 LIMIT ?", [*params, limit])


def failed_runs(sql: Sql, workspace: str | None, limit: int) -> list[Record]:
    """Newest first."""
    if workspace is None:
        return runs.VIEW.table.select(
            sql, f"WHERE status IN {FAILURES} ORDER BY position DESC LIMIT ?", (limit,)
        )
    rows = [row for status in FAILURES for row in runs.page(sql, workspace, status=status, limit=limit).rows]
    return sorted(rows, key=lambda row: -row["position"])[:limit]


def reported_runs(sql: Sql, workspace: str, agent: str, limit: int) -> list[Record]:
    """Newest first."""
    filters = {"workspace = ?": workspace, "has_report = 1 AND agent = ?": agent}
    return newest_first(sql, runs.VIEW.table, filters, limit, None).rows
