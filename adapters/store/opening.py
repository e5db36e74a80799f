"""Opens the databases and keys that the settings name."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path

from eventsourcing.persistence import Notification
from filelock import FileLock, Timeout

from timekept.adapters.data_folder import MOVED, DataFolder
from timekept.adapters.settings import ESCAPE_THE_PASSWORD, Settings, misplaces_password
from timekept.adapters.store import postgres_checks, schema
from timekept.adapters.store.chains import SqlChains
from timekept.adapters.store.database import SqlDatabase
from timekept.adapters.store.recorders import SqlPositions, SqlSnapshots
from timekept.adapters.store.records import SqlRecords
from timekept.adapters.store.signing_keys import SqlSigningKeys
from timekept.adapters.store.sqlite import SQLite, refusing_damage
from timekept.adapters.store.vault import AesVault
from timekept.adapters.store.view_tables import VIEW_POSITIONS, SqlViewTables
from timekept.adapters.store.work_queue import SqlWorkQueue
from timekept.application.errors import CannotStart
from timekept.application.ports.recorders import SHADOW
from timekept.application.ports.storage import Storage
from timekept.application.store import records
from timekept.domain.workspace.keys import ApiKey
from timekept.domain.workspace.webhooks import Delivery, Webhook
from timekept.projections import due_times
from timekept.projections.catalog import VIEWS

_VIEW_TABLES = [view.name + suffix for view in (*VIEWS, due_times.VIEW) for suffix in ("", SHADOW)]


def open_storage(settings: Settings, now: datetime, resources: ExitStack) -> tuple[Storage, str]:
    """Returns it with the admin key. All that is opened is closed with `resources`."""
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
            postgres_checks.require_servable(sql, VIEW_POSITIONS, _VIEW_TABLES)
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
    return storage_on(events, views, secret_key, previous_key or None, now), admin_key


def storage_on(
    events: SqlDatabase, views: SqlDatabase, secret_key: str, previous_key: str | None, now: datetime
) -> Storage:
    """On SQLite the views have a file of their own, so that a fold never delays a firing."""
    id = schema.prepare(events)
    with events.writing():
        vault = AesVault.open(events, secret_key, previous_key)
        signing_keys = SqlSigningKeys(events, vault)
        signing_keys.ensure(now)
    return Storage(
        id=id,
        is_exclusive=views is not events,
        database=events,
        events=events.event_recorder(),
        snapshots=SqlSnapshots(events),
        positions=SqlPositions(events),
        views=SqlViewTables(views, events, VIEWS, id),
        due_times=SqlViewTables(events, events, [due_times.VIEW], id, inline=True),
        queue=SqlWorkQueue(events),
        chains=SqlChains(events),
        vault=vault,
        signing_keys=signing_keys,
        keys=SqlRecords(events, schema.KEYS, ApiKey),
        webhooks=SqlRecords(events, schema.WEBHOOKS, Webhook),
        deliveries=SqlRecords(events, schema.DELIVERIES, Delivery),
        meta=SqlRecords(events, schema.META, records.Meta),
        sessions=SqlRecords(events, schema.SESSIONS, records.Session),
        used_links=SqlRecords(events, schema.USED_LINKS, records.UsedLink),
        replies=SqlRecords(events, schema.REPLIES, records.StoredReply),
        early_updates=SqlRecords(events, schema.EARLY_UPDATES, records.EarlyUpdate),
        commit_macs=SqlRecords(events, schema.COMMIT_MACS, records.CommitMac),
        report_seals=SqlRecords(events, schema.REPORT_SEALS, records.ReportSeal),
    )


def read_workspace(folder: Path, url: str | None, workspace: str) -> Iterator[Notification]:
    """Straight from a store, whether or not a service runs on it. It writes nothing, and needs no secret key."""
    with ExitStack() as resources:
        if url:
            database = open_postgres(url, resources, writes=False)
        elif (path := DataFolder(folder).events).is_file():
            database = resources.enter_context(closing(SQLite(path)))
            resources.enter_context(refusing_damage(path))
        else:
            raise CannotStart(f"{folder} holds no Timekept store.")
        recorder = database.event_recorder()
        with database.reading() as sql:
            if not (postgres_checks.holds_store(sql) if url else database.exists(schema.META.name)):
                raise CannotStart("That database holds no Timekept store.")
            schema.require_known_format(sql)
            reached, head = 0, recorder.head(workspace)
        while reached < head:
            with database.reading():
                found = recorder.select_of_workspace(workspace, reached, 1000)
            yield from found
            reached = found[-1].id if found else head


def _open_sqlite(path: Path, resources: ExitStack, *, durable: bool = True) -> SqlDatabase:
    database = SQLite(path, durable=durable)
    resources.callback(database.close)
    # The writer goes first, since a read-only connection cannot roll back what a crash left half done.
    with refusing_damage(path), database.writing() as sql:
        sql.all("SELECT count(*) FROM sqlite_master")
    return database


def open_postgres(url: str, resources: ExitStack, *, writes: bool = True) -> SqlDatabase:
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
