"""The work queue, in the table `tickets`."""

from collections.abc import Sequence

from timekept.adapters.store.schema import TICKETS
from timekept.application.ports.database import Database
from timekept.application.store.tickets import Phase, Ticket, far_ahead_seconds
from timekept.domain.streams import workspace_of
from timekept.projections.tables import Rows, column, one, with_keys

_COLUMNS = ", ".join(f"t.{name}" for name in TICKETS.columns)
_NAMED = "FROM batch CROSS JOIN tickets t WHERE t.stream = batch.stream"


class SqlWorkQueue:
    def __init__(self, database: Database) -> None:
        self._database = database

    def changes(self) -> Rows:
        return Rows(TICKETS)

    def request(self, tickets: Sequence[Ticket]) -> None:
        conflict = (
            "ON CONFLICT (stream) DO UPDATE SET next_at = excluded.next_at WHERE tickets.holder IS NULL"
        )
        insert = f"INSERT INTO tickets ({', '.join(TICKETS.columns)}) SELECT * FROM batch WHERE true"
        self._database.sql.batch(TICKETS.columns, tickets, f"{insert} {conflict}")

    def named(self, streams: Sequence[str]) -> list[Ticket]:
        return list(
            map(Ticket._make, with_keys(self._database.sql, "stream", streams, f"SELECT {_COLUMNS} {_NAMED}"))
        )

    def held_by(self, node: str, streams: Sequence[str]) -> set[str]:
        rows = with_keys(self._database.sql, "stream", streams, f"SELECT t.stream, t.holder {_NAMED}")
        return {stream for stream, holder in rows if holder == node}

    def due(self, phase: Phase, now: float, limit: int) -> list[Ticket]:
        query = (
            f"SELECT {_COLUMNS} FROM tickets t WHERE phase = ? AND next_at {{}} ? ORDER BY next_at LIMIT ?"
        )
        rows = self._database.sql.all(query.format("<="), (phase, now, limit))
        if len(rows) < limit:
            rows += self._database.sql.all(
                query.format(">"), (phase, now + far_ahead_seconds(phase), limit - len(rows))
            )
        return list(map(Ticket._make, rows))

    def seconds_until_due(self, phase: Phase, now: float) -> float:
        bound = "(SELECT {}(next_at) FROM tickets WHERE phase = ?)"
        earliest, latest = self._database.sql.all(
            f"SELECT {bound.format('min')}, {bound.format('max')}", (phase, phase)
        )[0]
        if earliest is None:
            return float("inf")
        return 0.0 if latest > now + far_ahead_seconds(phase) else float(earliest - now)

    def with_job_id(self, workspace: str, job_id: str) -> list[str]:
        streams = column(self._database.sql, "SELECT stream FROM tickets WHERE job_id = ?", (job_id,))
        return sorted(stream for stream in streams if workspace_of(stream) == workspace)

    def agents_being_called(self, workspace: str) -> list[str]:
        query = (
            "SELECT DISTINCT agent FROM tickets WHERE stream > ? AND stream < ? AND attempts > 0 "
            "AND phase || '' = 'start'"  # Keeps the planner off the index on phase, which spans all workspaces.
        )
        return column(self._database.sql, query, (f"{workspace}/", f"{workspace}0"))  # "0" follows "/".

    def expire_leases(self, now: float) -> None:
        statement = (
            "UPDATE tickets SET next_at = ? WHERE holder IS NOT NULL OR (phase = 'start' AND attempts = 0)"
        )
        self._database.sql.execute(statement, (now,))

    def count(self, phase: Phase) -> int:
        return int(one(self._database.sql, "SELECT count(*) FROM tickets WHERE phase = ?", (phase,)))

    def set_aside(self, limit: int) -> list[str]:
        return column(
            self._database.sql,
            "SELECT stream FROM tickets WHERE problem = 'cannot_process' LIMIT ?",
            (limit,),
        )
