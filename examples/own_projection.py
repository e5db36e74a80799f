"""Counts failed runs straight from Timekept's store: python examples/own_projection.py STORE FILE [SCHEMA]

STORE is the data folder or a PostgreSQL URL. It is only read. The view is the table `failures` in the SQLite file
FILE. Rows and position are saved in one commit, so each event counts once however often this is stopped or killed.
"""

import json
import sys
import time
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

from eventsourcing.persistence import ApplicationRecorder, IntegrityError, Notification
from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore, SQLiteTrackingRecorder

SOURCE = "timekept"
FAILURES = ("failed", "failed_to_start", "timed_out")
COUNT = "INSERT INTO failures VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET runs = runs + 1"


class FailuresView(SQLiteTrackingRecorder):
    def construct_create_table_statements(self) -> list[str]:
        return [
            *super().construct_create_table_statements(),
            "CREATE TABLE IF NOT EXISTS failures (workspace, agent, runs, PRIMARY KEY (workspace, agent))",
            "CREATE TABLE IF NOT EXISTS last_event AS SELECT '' AS digest",
        ]

    def record(self, events: Sequence[Notification]) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            for event in events:
                # The library's statement only moves a position forward, and returns a row if it did.
                tracking = {"application_name": SOURCE, "notification_id": event.id}
                cursor.execute(self.insert_tracking_statement, tracking)
                if cursor.fetchone() is None:
                    raise IntegrityError("Another process keeps this view.")
                if event.topic == "run.finished" and (data := json.loads(event.state))["status"] in FAILURES:
                    workspace, _, _ = str(event.originator_id).split("/")
                    cursor.execute(COUNT, (workspace, data["agent"]))
            cursor.execute("UPDATE last_event SET digest = ?", (sha256(events[-1].state).hexdigest(),))

    def ends_with(self, event: Notification) -> bool:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT digest FROM last_event")
            return bool(cursor.fetchone()["digest"] == sha256(event.state).hexdigest())


def open_log(store: str, schema: str = "public") -> ApplicationRecorder:
    """Only the recorder is used, since an `Application` would try to create tables."""
    if "://" not in store:
        # A connection that is not read-only may checkpoint, which can corrupt the file while Timekept commits.
        read_only = f"{Path(store, 'timekept.db').resolve().as_uri()}?mode=ro"
        return SQLiteApplicationRecorder(SQLiteDatastore(read_only, originator_id_type="text"))

    from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore  # Needs the driver.

    url = urlsplit(store)
    parts = (url.path[1:], url.hostname, url.port, url.username, url.password)
    settings = [unquote(str(part)) if part else None for part in parts]  # None leaves it to PGPASSWORD etc.
    return PostgresApplicationRecorder(PostgresDatastore(*settings, schema=schema, originator_id_type="text"))


def follow(log: ApplicationRecorder, view: FailuresView) -> None:
    while True:
        position = view.max_tracking_id(SOURCE)
        events = list(log.select_notifications(start=position, limit=200))
        # A restored store gives out positions again, so the last event is read once more and compared.
        if position and not (events and view.ends_with(events.pop(0))):
            sys.exit("The store was restored, or is another one. Delete the view's file to rebuild it.")
        if events:
            view.record(events)
        else:
            time.sleep(0.5)  # The library has no subscriptions on SQLite, and Timekept notifies none.


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    store, file, *schema = sys.argv[1:]
    view = FailuresView(SQLiteDatastore(file))
    view.create_table()
    follow(open_log(store, *schema), view)
