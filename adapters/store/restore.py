"""The mark that `timekept backup` leaves in its copy. While it is there, the store calls nobody."""

from datetime import datetime

from timekept.adapters.store.schema import META
from timekept.projections.tables import Sql, one


def mark_as_backup(sql: Sql, now: datetime) -> None:
    """A backup of an unconfirmed backup keeps the earlier time, which is as far as its history goes."""
    META.insert(sql, [("backed_up_at", now.isoformat())], "keep")


def backed_up_at(sql: Sql) -> datetime | None:
    """When the backup was made, if this store is one and no admin has confirmed it."""
    found = one(sql, "SELECT value FROM meta WHERE name = 'backed_up_at'")
    return datetime.fromisoformat(found) if found else None


def confirm(sql: Sql) -> None:
    sql.execute("DELETE FROM meta WHERE name = 'backed_up_at'")
