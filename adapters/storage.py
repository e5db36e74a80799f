"""Opens the databases and keys that the settings name."""

from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from timekept.adapters.data_folder import MOVED, DataFolder
from timekept.adapters.loops.projector import POSITIONS, SHADOW
from timekept.adapters.settings import ESCAPE_THE_PASSWORD, Settings, misplaces_password
from timekept.adapters.store import postgres_checks, schema, signing_keys
from timekept.adapters.store.database import CannotStart, Database
from timekept.adapters.store.signing_keys import SigningKey
from timekept.adapters.store.sqlite import SQLite, refusing_damage
from timekept.adapters.store.vault import Vault
from timekept.projections import due_times
from timekept.projections.catalog import VIEWS

_VIEW_TABLES = [view.name + suffix for view in (*VIEWS, due_times.VIEW) for suffix in ("", SHADOW)]


@dataclass(frozen=True)
class Storage:
    events: Database
    views: Database  # The same on PostgreSQL. On SQLite a file of its own, so a fold never delays a firing.
    store_id: str
    vault: Vault
    token_key: SigningKey
    admin_key: str
    is_exclusive: bool  # No other process can be serving it.


def open_storage(settings: Settings, now: datetime, resources: ExitStack) -> Storage:
    """All that is opened is closed with `resources`."""
    admin_key, secret_key, previous_key = (
        key and key.get_secret_value()
        for key in (settings.admin_key, settings.secret_key, settings.previous_secret_key)
    )
    if settings.database:
        if not (admin_key and secret_key):
            raise CannotStart(
                "On PostgreSQL, set TIMEKEPT_ADMIN_KEY and TIMEKEPT_SECRET_KEY, the same on every node."
            )
        events = views = open_postgres(settings.database, resources)
        with events.writing() as sql:
            postgres_checks.require_servable(sql, POSITIONS, _VIEW_TABLES)
    else:
        folder = DataFolder(settings.data)
        lock_folder(folder, resources)
        if folder.read(MOVED):
            raise CannotStart(
                f"{folder.path} was moved to PostgreSQL, and serving both would fire every schedule twice. "
                f"Use --database, or delete the folder's file `{MOVED}` if that database is gone."
            )
        if not secret_key and folder.events.exists() and not folder.read("secret.key"):
            raise CannotStart(
                f"{folder.path} has a store but no secret.key. Set TIMEKEPT_SECRET_KEY to its key."
            )
        admin_key, secret_key = admin_key or folder.key("admin.key"), secret_key or folder.key("secret.key")
        events = _open_sqlite(folder.events, resources)
        views = _open_sqlite(folder.views, resources, durable=False)
    store_id = schema.prepare(events)
    with events.writing() as sql:
        vault = Vault.open(sql, secret_key, previous_key or None)
        signing_keys.ensure(sql, vault, now)
        token_key = signing_keys.current(sql, vault, "token")
    return Storage(events, views, store_id, vault, token_key, admin_key, is_exclusive=not settings.database)


def _open_sqlite(path: Path, resources: ExitStack, *, durable: bool = True) -> Database:
    database = SQLite(path, durable=durable)
    resources.callback(database.close)
    # The writer goes first, since a read-only connection cannot roll back what a crash left half done.
    with refusing_damage(path), database.writing() as sql:
        sql.all("SELECT count(*) FROM sqlite_master")
    return database


def open_postgres(url: str, resources: ExitStack, *, writes: bool = True) -> Database:
    if misplaces_password(url):
        raise CannotStart(f"--database: {ESCAPE_THE_PASSWORD}.")
    try:
        from timekept.adapters.store.postgres import Postgres
    except ImportError:
        raise CannotStart(
            "PostgreSQL needs its driver: install Timekept with the extra [postgres]."
        ) from None
    database = Postgres(url, writes=writes)
    resources.callback(database.close)
    database.check_connection()
    return database


def lock_folder(folder: DataFolder, resources: ExitStack) -> None:
    try:
        folder.create()
        resources.enter_context(FileLock(folder.lock, blocking=False, thread_local=False))
    except Timeout:
        raise CannotStart(
            f"Another Timekept is using {folder.path}. One process serves a SQLite folder; use PostgreSQL for more."
        ) from None
    except OSError as error:
        raise CannotStart(f"The data folder {folder.path} cannot be used: {error.strerror}.") from None
