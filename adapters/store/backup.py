"""A copy of a SQLite data folder, taken while it may be served."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from timekept.adapters.data_folder import DataFolder, sync
from timekept.adapters.store import log, restore, schema
from timekept.adapters.store.database import CannotStart
from timekept.adapters.store.sqlite import SQLite, read_only_uri, refusing_damage, require_usable_library
from timekept.adapters.store.vault import Vault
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
        _copy_database(folder.events, draft.events)
        for name in _KEY_FILES:
            if key := folder.read(name):
                draft.write(name, key)
        with stored(draft) as sql:
            copied = describe(draft, sql)
        with closing(SQLite(draft.events)) as database, database.writing() as sql:
            restore.mark_as_backup(sql, datetime.now(UTC))
        sync(draft.events)
        sync(draft.path)
        draft.path.rename(out)
    sync(out.parent)
    return copied


def require_store(folder: DataFolder) -> None:
    require_usable_library()
    if not folder.events.is_file():
        raise CannotStart(f"There is no Timekept store in {folder.path}. Name its folder with --data.")


@contextmanager
def stored(folder: DataFolder) -> Iterator[Sql]:
    """A connection to the folder's store, once it is known to be one that this version reads."""
    with (
        refusing_damage(folder.events),
        closing(SQLite(folder.events)) as database,
        database.reading() as sql,
    ):
        if not database.has_table(sql, schema.META.name):
            raise CannotStart(f"{folder.events.name} is not a Timekept store.")
        schema.require_known_format(sql)
        yield sql


def describe(folder: DataFolder, sql: Sql) -> Copied:
    key = folder.read("secret.key")
    try:
        opens = key is not None and Vault.open(sql, key) is not None
    except CannotStart:
        opens = False
    return Copied(log.head(sql), opens)


def _copy_database(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with (
            closing(sqlite3.connect(read_only_uri(source), uri=True)) as live,
            closing(sqlite3.connect(target)) as copy,
        ):
            # In one step, which reads one snapshot. In several, each write by the service would start it over.
            live.backup(copy)
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        raise CannotStart(f"{source} could not be copied: {error}. No backup was made.") from None
    if verdict != "ok":
        raise CannotStart(f"{source} is damaged: {verdict}. No backup was made.")
