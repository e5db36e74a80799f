"""A copy of a SQLite data folder, taken while it may be served."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from timekept.adapters.data_folder import DataFolder, sync
from timekept.adapters.store import schema
from timekept.adapters.store.database import SqlDatabase
from timekept.adapters.store.schema import META
from timekept.adapters.store.sqlite import (
    SQLite,
    copy_database,
    refusing_damage,
    require_usable_library,
)
from timekept.adapters.store.vault import AesVault
from timekept.application.errors import CannotStart
from timekept.application.store.records import BACKED_UP_AT
from timekept.projections.tables import Sql

_KEY_FILES = ("admin.key", "secret.key")


class Copied(NamedTuple):
    events: int
    has_secret_key: bool  # The folder's secret.key opens the store. Otherwise the key is kept elsewhere.


def back_up(folder: DataFolder, out: Path) -> Copied:
    """Make `out` a data folder with the store as of one commit. It appears whole or not at all."""
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise CannotStart(f"{out} already exists. Name a new folder: a backup overwrites nothing.")
    require_store(folder)
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as workplace:
        draft = DataFolder(Path(workplace) / "backup")
        draft.create()
        copy_database(folder.events, draft.events)
        for name in _KEY_FILES:
            if key := folder.read(name):
                draft.write(name, key)
        with stored(draft) as database:
            copied = describe(draft, database)
        with closing(SQLite(draft.events)) as database, database.writing() as sql:
            mark_as_backup(sql)
        sync(draft.events)
        sync(draft.path)
        draft.path.rename(out)
    sync(out.parent)
    return copied


def mark_as_backup(sql: Sql) -> None:
    """A backup of an unconfirmed backup keeps the earlier time, which is as far as its history goes."""
    META.insert(sql, [(BACKED_UP_AT, datetime.now(UTC).isoformat())], "keep")


def require_store(folder: DataFolder) -> None:
    require_usable_library()
    if not folder.events.is_file():
        raise CannotStart(f"There is no Timekept store in {folder.path}. Name its folder with --data.")


@contextmanager
def stored(folder: DataFolder) -> Iterator[SqlDatabase]:
    """The folder's store in a read, once it is known to be one that this version reads."""
    with (
        refusing_damage(folder.events),
        closing(SQLite(folder.events)) as database,
        database.reading() as sql,
    ):
        if not database.exists(schema.META.name):
            raise CannotStart(f"{folder.events.name} is not a Timekept store.")
        schema.require_known_format(sql)
        yield database


def describe(folder: DataFolder, database: SqlDatabase) -> Copied:
    key = folder.read("secret.key")
    try:
        opens = key is not None and AesVault.open(database, key) is not None
    except CannotStart:
        opens = False
    return Copied(database.event_recorder().head(), opens)
