"""The tables beside the log that hold data, and the format's version. Views are not listed: they can be rebuilt."""

import secrets
from collections.abc import Callable

from timekept.adapters.store.database import SqlDatabase
from timekept.application.errors import CannotStart, NodeUnfit
from timekept.projections.tables import Sql, Table, one

FORMAT = 2
FORMAT_QUERY = "SELECT value FROM meta WHERE name = 'format'"

META = Table("meta", {"name": "text", "value": "text"})
# `holder` and `held_until` are not used.
POSITIONS = Table(
    "positions", {"name": "text", "position": "int", "note": "text", "holder": "text", "held_until": "time"}
)
SNAPSHOTS = Table("snapshots", {"stream": "text", "version": "int", "shape": "text", "state": "bytes"})
SECRETS = Table("secrets", {"name": "text", "ciphertext": "text"})
SIGNING_KEYS = Table(
    "signing_keys",
    {
        "kid": "text",
        "purpose": "text",
        "number": "int",
        "public": "text",
        "ciphertext": "text",
        "created_at": "time",
    },
)
KEYS = Table(
    "keys",
    {
        "id": "text",
        "position": "int",
        "hash": "text",
        "workspace": "text",
        "role": "text",
        "person": "text",
        "created_at": "time",
    },
    indexes=("(hash)", "(workspace, position)"),
)
SESSIONS = Table(
    "sessions", {"hash": "text", "key_id": "text", "expires_at": "time"}, indexes=("(expires_at)",)
)
USED_LINKS = Table("used_links", {"signature": "text", "expires_at": "time"})
TICKETS = Table(
    "tickets",
    {
        "stream": "text",
        "agent": "text",
        "phase": "text",
        "next_at": "time",
        "holder": "text",
        "attempts": "int",
        "error_count": "int",
        "first_at": "time",
        "job_may_exist": "flag",
        "problem": "text",
        "job_id": "text",
    },
    indexes=("(phase, next_at)", "(job_id) WHERE job_id IS NOT NULL"),
)
EARLY_UPDATES = Table(
    "early_news",
    {
        "agent": "text",
        "job_id": "text",
        "status": "text",
        "message": "text",
        "heard_at": "time",
        "position": "int",
    },
    key=("agent", "job_id"),
)
REPLIES = Table(
    "replies",
    {"id": "text", "request": "text", "ciphertext": "text", "created_at": "time"},
    indexes=("(created_at)",),
)
COMMIT_MACS = Table("commit_macs", {"position": "int", "first": "int", "digest": "text"})
LINKS = Table(
    "links",
    {"position": "int", "workspace": "text", "sequence": "int", "hash": "text"},
    indexes=("(workspace, sequence)",),
)
CHECKPOINTS = Table(
    "checkpoints",
    {
        "workspace": "text",
        "sequence": "int",
        "hash": "text",
        "signed_at": "text",
        "kid": "text",
        "signature": "text",
    },
    key=("workspace", "sequence"),
)
REPORT_SEALS = Table("report_seals", {"stream": "text", "plain": "text", "detailed": "text"})
WEBHOOKS = Table(
    "webhooks",
    {
        "id": "text",
        "position": "int",
        "workspace": "text",
        "url": "text",
        "topics": "text",
        "secret": "text",
        "created_at": "time",
        "disabled_at": "time",
        "held_until": "time",
        "held_seconds": "int",
    },
    indexes=("(workspace, position)",),
)
DELIVERIES = Table(
    "deliveries",
    {
        "id": "text",
        "webhook_id": "text",
        "position": "int",
        "topic": "text",
        "status": "text",
        "attempts": "int",
        "next_at": "time",
        "problem": "text",
        "created_at": "time",
    },
    indexes=("(webhook_id, next_at) WHERE next_at IS NOT NULL", "(webhook_id, position)", "(created_at)"),
)
TABLES = (
    *(META, POSITIONS, SNAPSHOTS, SECRETS, SIGNING_KEYS, KEYS, SESSIONS, TICKETS, EARLY_UPDATES, REPLIES),
    *(COMMIT_MACS, LINKS, CHECKPOINTS, REPORT_SEALS, WEBHOOKS, DELIVERIES, USED_LINKS),
)
_FOLLOWERS = ("relay", "seals", "webhooks")


def _to_format_2(sql: Sql) -> None:
    sql.lock("log")
    # A node of format 1 checks the format only at its start. If one is still running, it would misread, seal and
    # publish newer events. With these names gone, and `due_times.wake_at`, which goes when that view is rebuilt,
    # it can neither commit, follow the log, take a run nor put off a schedule.
    sql.execute("ALTER TABLE marks RENAME TO positions")
    sql.execute("ALTER TABLE vouchers RENAME TO commit_macs")
    sql.execute("ALTER TABLE tickets RENAME COLUMN errors TO error_count")
    sql.execute(f"ALTER TABLE webhooks ADD COLUMN disabled_at {sql.types['time']}")
    sql.execute(f"ALTER TABLE webhooks ADD COLUMN held_until {sql.types['time']}")
    sql.execute(f"ALTER TABLE webhooks ADD COLUMN held_seconds {sql.types['int']}")
    sql.execute(f"ALTER TABLE early_news ADD COLUMN position {sql.types['int']}")
    sql.execute(f"UPDATE early_news SET position = (SELECT max({sql.position}) FROM stored_events)")
    USED_LINKS.create(sql)


# Each entry takes a store from the format that is its key to the next.
MIGRATIONS: dict[int, Callable[[Sql], None]] = {1: _to_format_2}


def prepare(database: SqlDatabase) -> str:
    """Create the store or bring it up to date, and return its id. Safe when nodes start together."""
    with database.writing() as sql:
        sql.lock("schema")
        if not database.exists(META.name):
            create_tables(database)
            META.insert(sql, [("format", str(FORMAT)), ("store_id", secrets.token_hex(8))])
            POSITIONS.insert(sql, [(name, 0, None, None, None) for name in _FOLLOWERS])
        for version in range(require_known_format(sql), FORMAT):
            MIGRATIONS[version](sql)
            sql.execute("UPDATE meta SET value = ? WHERE name = 'format'", (str(version + 1),))
        _derive(database)
        return str(one(sql, "SELECT value FROM meta WHERE name = 'store_id'"))


def create_tables(database: SqlDatabase) -> None:
    database.create_log()
    for table in TABLES:
        table.create(database.sql)


def _derive(database: SqlDatabase) -> None:
    """Add what follows from the stored data, and so is not part of its format."""
    sql = database.sql
    sql.lock("log")
    if not database.exists("stored_events_workspace"):
        # SQLite ends every index with the rowid by itself.
        columns = f"({sql.workspace})" + ("" if sql.position == "rowid" else f", {sql.position}")
        sql.execute(f"CREATE INDEX stored_events_workspace ON stored_events ({columns})")
    sql.execute(
        "INSERT INTO tickets (stream, agent, phase, next_at, attempts, error_count, job_may_exist) "
        "SELECT DISTINCT webhook_id, webhook_id, 'deliver', 0, 0, 0, 0 FROM deliveries WHERE next_at IS NOT NULL "
        "ON CONFLICT DO NOTHING"
    )


def require_known_format(sql: Sql) -> int:
    found = int(one(sql, FORMAT_QUERY))
    if found > FORMAT:
        raise CannotStart(
            f"This store was written by a newer Timekept (format {found}; this one reads up to {FORMAT}). "
            "Upgrade Timekept. Nothing was changed."
        )
    return found


def require_current_format(found: str) -> None:
    """For a running node, given what `FORMAT_QUERY` found. A newer node may have migrated the store under it."""
    if int(found) > FORMAT:
        raise NodeUnfit(
            f"A newer Timekept has taken the store to format {found}, and this node reads up to {FORMAT}. Upgrade it."
        )
