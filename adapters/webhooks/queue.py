"""The queue of webhook deliveries: which is due, and what follows from a try.

A receiver's `Retry-After` holds back its whole webhook.
"""

from typing import NamedTuple

from timekept.adapters.store import log
from timekept.domain.schedule import CLOCK_SKEW
from timekept.projections.tables import Sql, one

BACKOFF_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
LEASE_SECONDS = 30
GONE = "http_410"
_BACKOFFS = " ".join(f"WHEN {tries} THEN {wait}" for tries, wait in enumerate(BACKOFF_SECONDS, 1))
# For each table: the column that ends a wait, how long that wait was when it began, and the rows that have one.
_WAITS = {
    "deliveries": ("next_at", f"CASE attempts {_BACKOFFS} ELSE 0 END", "next_at IS NOT NULL"),
    "webhooks": ("held_until", "held_seconds", "held_until IS NOT NULL"),
}


class Delivery(NamedTuple):
    id: str
    webhook_id: str
    attempts: int  # Those that were recorded so far.
    encrypted_url: str
    encrypted_secret: str
    entry: log.Entry


class Outcome(NamedTuple):
    problem: str | None
    retry_after: int = 0  # Seconds.


def next_times(sql: Sql) -> dict[str, float]:
    """For each webhook with pending deliveries, when the first may be tried."""
    query = """
        SELECT webhook_id, earliest, held_until FROM (
            SELECT webhook_id, min(next_at) AS earliest FROM deliveries
            WHERE next_at IS NOT NULL GROUP BY webhook_id
        ) AS pending LEFT JOIN webhooks ON id = webhook_id
    """
    return {id: max(earliest, until or 0) for id, earliest, until in sql.all(query)}


def held_until(sql: Sql, webhook_id: str) -> float:
    return one(sql, "SELECT held_until FROM webhooks WHERE id = ?", (webhook_id,)) or 0


def next_due(sql: Sql, webhook_id: str, now: float) -> Delivery | None:
    if held_until(sql, webhook_id) > now:
        return None
    query = """
        SELECT d.id, d.attempts, w.url, w.secret, d.position
        FROM deliveries d JOIN webhooks w ON w.id = d.webhook_id
        WHERE d.webhook_id = ? AND d.next_at <= ? AND w.disabled_at IS NULL ORDER BY d.next_at LIMIT 1
    """
    for id, attempts, url, secret, position in sql.all(query, (webhook_id, now)):
        return Delivery(id, webhook_id, attempts, url, secret, log.after(sql, position - 1, 1)[0])
    return None


def claim(sql: Sql, delivery: Delivery, now: float) -> bool:
    """False if another node was first. If no try is recorded, the delivery is due again when the lease ends."""
    statement = (
        "UPDATE deliveries SET next_at = ? WHERE id = ? AND next_at <= ? AND attempts = ? RETURNING id"
    )
    return bool(sql.all(statement, (now + LEASE_SECONDS, delivery.id, now, delivery.attempts)))


def record(sql: Sql, delivery: Delivery, outcome: Outcome, now: float) -> None:
    webhook_id, problem = delivery.webhook_id, outcome.problem
    sql.lock(webhook_id)
    status, next_at = "failed" if problem else "delivered", None
    if problem and problem != GONE and delivery.attempts < len(BACKOFF_SECONDS):
        status, next_at = "pending", now + BACKOFF_SECONDS[delivery.attempts]
    found = sql.all(
        "UPDATE deliveries SET status = ?, next_at = ?, problem = ?, attempts = ? "
        "WHERE id = ? AND status <> 'delivered' RETURNING id",
        (status, next_at, problem, delivery.attempts + 1, delivery.id),
    )
    if problem == GONE:
        sql.execute(
            "UPDATE webhooks SET disabled_at = coalesce(disabled_at, ?) WHERE id = ?", (now, webhook_id)
        )
    elif found and outcome.retry_after and now + outcome.retry_after > held_until(sql, webhook_id):
        statement = "UPDATE webhooks SET held_until = ?, held_seconds = ? WHERE id = ?"
        sql.execute(statement, (now + outcome.retry_after, outcome.retry_after, webhook_id))
    end_if_closed(sql, webhook_id)


def remove_webhook(sql: Sql, webhook_id: str) -> None:
    sql.lock(webhook_id)
    sql.execute("DELETE FROM webhooks WHERE id = ?", (webhook_id,))
    end_if_closed(sql, webhook_id)


def end_if_closed(sql: Sql, webhook_id: str) -> None:
    """End the deliveries of a webhook that is disabled or removed. The feeder may queue one even as that happens."""
    sql.lock(webhook_id)
    match sql.all("SELECT disabled_at FROM webhooks WHERE id = ?", (webhook_id,)):
        case []:
            sql.execute("DELETE FROM deliveries WHERE webhook_id = ?", (webhook_id,))
        case [(disabled_at,)] if disabled_at is not None:
            sql.execute(
                "UPDATE deliveries SET status = 'failed', next_at = NULL, problem = 'webhook_disabled' "
                "WHERE webhook_id = ? AND next_at IS NOT NULL",
                (webhook_id,),
            )


def has_overlong_waits(sql: Sql, now: float) -> bool:
    """A wait that has more time left than it began with was set by a clock that ran ahead."""
    latest = now + CLOCK_SKEW.total_seconds()
    return any(
        one(sql, f"SELECT 1 FROM {table} WHERE {rows} AND {end} - {length} > ? LIMIT 1", (latest,))
        for table, (end, length, rows) in _WAITS.items()
    )


def restart_overlong_waits(sql: Sql, now: float) -> None:
    latest = now + CLOCK_SKEW.total_seconds()
    for table, (end, length, rows) in _WAITS.items():
        sql.execute(
            f"UPDATE {table} SET {end} = ? + {length} WHERE {rows} AND {end} - {length} > ?", (now, latest)
        )
