"""The workspaces' hash chains, and their export as JSON Lines.

An export shows what the database holds, right or wrong, and signs nothing. Judging it is the verifier's job.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import starmap

import orjson
from eventsourcing.persistence import StoredEvent

from timekept.adapters.store.recorders import EVENT_COLUMNS, SqlPositions
from timekept.adapters.store.schema import CHECKPOINTS, LINKS
from timekept.application.audit.chain import event_line, header_line
from timekept.application.ports.database import Database
from timekept.application.store.public_form import public_json
from timekept.application.use_cases.schemas import count_that_fits
from timekept.domain.streams import workspace_of
from timekept.projections.paging import matching
from timekept.projections.tables import Row, Sql, one, with_keys

_PAGE = 1000
_SCAN = 20_000
_MAX_UNSEALED = 100
_HEADS = """
    SELECT c.workspace, c.sequence, c.hash FROM batch CROSS JOIN checkpoints c
    WHERE c.workspace = batch.workspace
      AND c.sequence = (SELECT max(sequence) FROM checkpoints WHERE workspace = batch.workspace)
"""


class SqlChains:
    def __init__(self, database: Database) -> None:
        self._database = database

    def heads(self, workspaces: Collection[str]) -> dict[str, tuple[int, str]]:
        rows = with_keys(self._database.sql, "workspace", workspaces, _HEADS)
        return {workspace: (sequence, hash) for workspace, sequence, hash in rows}

    def extend(self, links: Sequence[Row], checkpoints: Sequence[Row]) -> None:
        LINKS.insert(self._database.sql, links)
        CHECKPOINTS.insert(self._database.sql, checkpoints)

    def export(self, workspace: str) -> Iterator[bytes]:
        with self._database.reading():
            # In this order, every event up to the position has its link at or before the checkpoint.
            sealed = SqlPositions(self._database).max_tracking_id("seals")
            last, _ = self.heads([workspace]).get(workspace, (0, ""))
        yield _joined([header_line(workspace, last)])
        reached, room = 0, _MAX_UNSEALED
        while reached < last:
            with self._database.reading() as sql:
                lines, reached = _chained_after(sql, workspace, reached, last)
            yield _joined(lines)
        after = None  # No bound at first, since an edit can give a row any position.
        while after is None or after < sealed:
            with self._database.reading() as sql:
                found, after = _unsealed(sql, workspace, after, sealed, last, room)
            room -= len(found)
            yield _joined([b'{"unsealed":%b}' % public_json(stored) for stored in found])
        with self._database.reading() as sql:
            lines = list(_checkpoints(sql, workspace, last - 1, last).values())
        yield _joined(lines)


def _chained_after(sql: Sql, workspace: str, reached: int, last: int) -> tuple[list[bytes], int]:
    """The next page of the chain, with each checkpoint but the last after its event."""
    links = (
        f"FROM links l LEFT JOIN stored_events e ON e.{sql.position} = l.position "
        "WHERE l.workspace = ? AND l.sequence > ? AND l.sequence <= ? ORDER BY l.sequence"
    )
    sizes = sql.all(f"SELECT l.sequence, length(state) {links} LIMIT {_PAGE}", (workspace, reached, last))
    until = sizes[count_that_fits(size or 0 for _, size in sizes) - 1][0] if sizes else last
    checkpoints, lines = _checkpoints(sql, workspace, reached, min(until, last - 1)), []
    for sequence, hash, *row in sql.all(
        f"SELECT l.sequence, l.hash, {EVENT_COLUMNS} {links}", (workspace, reached, until)
    ):
        # A link that now points at another workspace's event must not reveal it.
        is_ours = row[0] is not None and workspace_of(row[0]) == workspace
        lines.append(event_line(sequence, hash, public_json(StoredEvent(*row)) if is_ours else b"null"))
        if sequence in checkpoints:
            lines.append(checkpoints[sequence])
    return lines, until


def _unsealed(
    sql: Sql, workspace: str, after: int | None, sealed: int, last: int, limit: int
) -> tuple[list[StoredEvent], int]:
    """Events that the sealer has passed and the chain does not hold, and the position that the search reached."""
    place = f"e.{sql.position}"
    where, params = matching({f"{sql.workspace} = ?": workspace, f"{place} > ?": after})
    until = one(sql, f"SELECT {place} FROM stored_events e {where} ORDER BY 1 LIMIT 1 OFFSET {_SCAN}", params)
    until = sealed if until is None else min(until, sealed)
    query = (
        f"SELECT {EVENT_COLUMNS} FROM stored_events e {where} AND {place} <= ? AND NOT EXISTS (SELECT 1 FROM links l "
        f"WHERE l.position = {place} AND l.workspace || '' = ? "  # || and + keep the planner to the key's index.
        f"AND l.sequence + 0 BETWEEN 1 AND ?) ORDER BY {place} LIMIT ?"
    )
    return list(starmap(StoredEvent, sql.all(query, (*params, until, workspace, last, limit)))), until


def _checkpoints(sql: Sql, workspace: str, after: int, until: int) -> dict[int, bytes]:
    rows = CHECKPOINTS.select(
        sql, "WHERE workspace = ? AND sequence > ? AND sequence <= ?", (workspace, after, until)
    )
    return {row["sequence"]: orjson.dumps({"checkpoint": row}) for row in rows}


def _joined(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])
