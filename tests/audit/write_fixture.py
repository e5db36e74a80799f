"""Writes the store and export that later versions must read: python -m tests.audit.write_fixture

Run it once for each new format. The folders of released formats never change.
"""

import gzip
import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import AsyncMock, patch

from tests.audit import story
from tests.audit.auditor import export, keys
from tests.support import dumps
from tests.support.servers import PostgresServer
from tests.support.world import SECRET_KEY, World
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.store.move import move
from timekept.adapters.store.postgres import Postgres
from timekept.adapters.store.schema import FORMAT

DATA = Path(__file__).parent.parent / "data"


def write(target):
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        with closing(World(data=Path(folder))) as world:
            _write_documents(story.tell(world), target)
        store = DataFolder(target).events
        store.unlink(missing_ok=True)
        with closing(sqlite3.connect(DataFolder(Path(folder)).events)) as source:
            source.execute("VACUUM INTO ?", (str(store),))
    (target / "secret.key").write_text(f"{SECRET_KEY}\n")
    write_dump(target)


def write_dump(target):
    """The same store on PostgreSQL, with the views that a node there has made."""
    with TemporaryDirectory() as folder, PostgresServer() as server:
        url = server.create_database()
        move(DataFolder(shutil.copytree(target, Path(folder) / "data")), url, lambda *_: None)
        with (
            patch.object(Postgres, "listen", AsyncMock()),
            closing(World(database=url, roles="api")) as world,
        ):
            world.wait(2)
        # Without the lines that only psql's latest versions know.
        dump = re.sub(rb"(?m)^\\(un)?restrict .*\n", b"", dumps.take(server, url))
    (target / "postgres.sql.gz").write_bytes(gzip.compress(dump, mtime=0))


def _write_documents(team, target):
    reported = team.events("run.reported")[-1]["subject"]
    documents = {
        "audit-keys.json": keys(team),
        "report.json": team.manager.get(f"runs/{reported}/report"),
        "state.json": {"schedules": team.manager.items("schedules"), "runs": team.manager.items("runs")},
    }
    for name, document in documents.items():
        (target / name).write_text(f"{json.dumps(document, indent=1)}\n")
    (target / "export.jsonl").write_bytes(b"\n".join([*export(team), b""]))


if __name__ == "__main__":
    write(DATA / f"format-{FORMAT}")
