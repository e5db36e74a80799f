"""The tables beside the log that hold data, and the format's version. Views are not listed: they can be rebuilt."""

import secrets
from collections.abc import Callable

from timekept.adapters.store.database import SqlDatabase
from timekept.application.errors import CannotStart, NodeUnfit
from timekept.application.store import records
from timekept.application.store.tickets import Ticket
from timekept.domain.workspace.keys import ApiKey
from timekept.domain.workspace.webhooks import Delivery, Webhook
from timekept.projections.tables import Sql, Table, one

FORMAT = 2
FORMAT_QUERY = "SELECT value FROM meta WHERE name = 'format'"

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
META = Table.of("meta", records.Meta)
KEYS = Table.of("keys", ApiKey, "(hash)", "(workspace, position)")
SESSIONS = Table.of("sessions", records.Session, "(expires_at)")
USED_LINKS = Table.of("used_links", records.UsedLink)
TICKETS = Table.of("tickets", Ticket, "(phase, next_at)", "(job_id) WHERE job_id IS NOT NULL")
EARLY_UPDATES = Table.of("early_news", records.EarlyUpdate, key=("agent", "job_id"))
REPLIES = Table.of("replies", records.StoredReply, "(created_at)")
COMMIT_MACS = Table.of("commit_macs", records.CommitMac)
REPORT_SEALS = Table.of("report_seals", records.ReportSeal)
WEBHOOKS = Table.of("webhooks", Webhook, "(workspace, position)")
_PENDING = "(webhook_id, next_at) WHERE next_at IS NOT NULL"
DELIVERIES = Table.of("deliveries", Delivery, _PENDING, "(webhook_id, position)", "(created_at)")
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
        if not database.exists("stored_events_workspace"):
            _derive(sql)
        return str(one(sql, "SELECT value FROM meta WHERE name = 'store_id'"))


def create_tables(database: SqlDatabase) -> None:
    database.create_log()
    for table in TABLES:
        table.create(database.sql)


def _derive(sql: Sql) -> None:
    """Add, once, what follows from the stored data and so is not part of its format."""
    sql.lock("log")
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
