"""One workspace's history as JSON Lines.

It shows what the database holds, right or wrong, and signs nothing. Judging it is the verifier's job.
"""

from collections.abc import AsyncIterator, Iterator
from heapq import nsmallest

import orjson

from timekept.adapters.store import log
from timekept.adapters.store.database import Database
from timekept.adapters.store.public_form import public_json
from timekept.adapters.store.schema import CHECKPOINTS, mark
from timekept.projections.tables import Sql, one

FORMAT_NAME, FORMAT_VERSION = "timekept-audit", 1
MEDIA_TYPE = "application/jsonl"
_PAGE = 1000
_SCAN = 20_000
_PAGE_BYTES = 8 << 20
_MOST_UNSEALED = 100
_AFTER = "(e.originator_id, e.originator_version) > (?, ?)"

Key = tuple[str, int]


def header_line(workspace: str, events: int) -> bytes:
    header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "workspace": workspace, "events": events}
    return orjson.dumps(header)


def event_line(sequence: int, hash: str, event: bytes) -> bytes:
    return b'{"sequence":%d,"hash":%b,"event":%b}' % (sequence, orjson.dumps(hash), event)


async def chunks(database: Database, workspace: str) -> AsyncIterator[bytes]:
    """Everything sealed so far. Each read is short, so a slow reader holds no connection."""
    steps = _Export(database, workspace).chunks()
    while (chunk := await database.call(lambda: next(steps, None))) is not None:
        if chunk:
            yield chunk


class _Export:
    def __init__(self, database: Database, workspace: str) -> None:
        self._database = database
        self._workspace = workspace
        self._last = 0

    def chunks(self) -> Iterator[bytes]:
        with self._database.reading() as sql:
            # In this order, every row up to the mark has its link at or before the checkpoint.
            sealed_position = mark(sql, "seals")
            query = "SELECT max(sequence) FROM checkpoints WHERE workspace = ?"
            self._last = one(sql, query, (self._workspace,)) or 0
        yield _joined([header_line(self._workspace, self._last)])
        reached = 0
        while reached < self._last:
            with self._database.reading() as sql:
                lines, reached = self._chained_after(sql, reached)
            yield _joined(lines)
        after: Key | None = (f"{self._workspace}/", 0)
        unsealed: list[log.Entry] = []
        while after:
            with self._database.reading() as sql:
                found, after = self._unsealed_after(sql, after, sealed_position)
            unsealed = nsmallest(_MOST_UNSEALED, unsealed + found)
            yield b""  # Ends the step, so that a long scan holds no thread.
        yield _joined([b'{"unsealed":%b}' % public_json(entry) for entry in unsealed])
        with self._database.reading() as sql:
            final = list(self._checkpoints(sql, self._last - 1, self._last).values())
        yield _joined(final)

    def _chained_after(self, sql: Sql, reached: int) -> tuple[list[bytes], int]:
        """The next page of the chain, with each checkpoint but the last after its event."""
        links = (
            f"FROM links l LEFT JOIN stored_events e ON e.{sql.position} = l.position "
            "WHERE l.workspace = ? AND l.sequence > ? AND l.sequence <= ? ORDER BY l.sequence"
        )
        query = f"SELECT l.sequence, length(e.state) {links} LIMIT {_PAGE}"
        until, room = self._last, _PAGE_BYTES
        for until, size in sql.all(query, (self._workspace, reached, self._last)):  # noqa: B007
            if (room := room - (size or 0)) < 0:
                break
        checkpoints = self._checkpoints(sql, reached, min(until, self._last - 1))
        query = f"SELECT l.sequence, l.hash, l.position, {log.ENTRY_COLUMNS} {links}"
        lines, prefix = [], f"{self._workspace}/"
        for sequence, hash, *row in sql.all(query, (self._workspace, reached, until)):
            # A link that now points at another workspace's event must not reveal it.
            is_ours = row[1] is not None and row[1].startswith(prefix)
            lines.append(event_line(sequence, hash, public_json(log.Entry(*row)) if is_ours else b"null"))
            if sequence in checkpoints:
                lines.append(checkpoints[sequence])
        return lines, until

    def _unsealed_after(
        self, sql: Sql, after: Key, sealed_position: int
    ) -> tuple[list[log.Entry], Key | None]:
        """Rows that the sealer has passed and the chain does not hold: they were changed behind its back."""
        end = f"{self._workspace}0"  # "0" follows "/".
        query = (
            f"SELECT e.originator_id, e.originator_version FROM stored_events e WHERE {_AFTER} "
            f"AND e.originator_id < ? ORDER BY 1, 2 LIMIT 1 OFFSET {_SCAN}"
        )
        until = next(iter(sql.all(query, (*after, end))), None)
        clauses = (
            f"FROM stored_events e WHERE {_AFTER} AND (e.originator_id, e.originator_version) <= (?, ?) "
            f"AND e.{sql.position} + 0 <= ? AND NOT EXISTS (SELECT 1 FROM links l "  # + 0 keeps to the key's index.
            f"WHERE l.position = e.{sql.position} AND l.workspace || '' = ? AND l.sequence + 0 BETWEEN 1 AND ?)"
        )
        params = (*after, *(until or (end, 0)), sealed_position, self._workspace, self._last)
        return log.select(sql, clauses, params), until

    def _checkpoints(self, sql: Sql, after: int, until: int) -> dict[int, bytes]:
        clauses = "WHERE workspace = ? AND sequence > ? AND sequence <= ?"
        rows = CHECKPOINTS.select(sql, clauses, (self._workspace, after, until))
        return {row["sequence"]: orjson.dumps({"checkpoint": row}) for row in rows}


def _joined(lines: list[bytes]) -> bytes:
    return b"\n".join([*lines, b""])
