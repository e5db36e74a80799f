"""A projection of your own, of how each agent's runs ended: python examples/count_endings.py WORKSPACE FILE

It reads TIMEKEPT_URL and TIMEKEPT_KEY, and keeps its table in the SQLite file FILE. Rows and position are saved in
one commit, so each event counts once however often this is run or killed. Delete the file to rebuild it.
"""

import json
import os
import sqlite3
import sys
from typing import Any
from urllib.request import Request, urlopen

TABLES = """
    CREATE TABLE IF NOT EXISTS endings (agent, status, runs, PRIMARY KEY (agent, status));
    CREATE TABLE IF NOT EXISTS position AS SELECT '0' AS event_id;
"""
COUNT = "INSERT INTO endings VALUES (:agent, :status, 1) ON CONFLICT DO UPDATE SET runs = runs + 1"


def next_events(workspace: str, view: sqlite3.Connection) -> Any:
    (after,) = view.execute("SELECT event_id FROM position").fetchone()
    url = f"{os.environ['TIMEKEPT_URL']}/v1/workspaces/{workspace}/events?after={after}"
    with urlopen(Request(url, headers={"Authorization": f"Bearer {os.environ['TIMEKEPT_KEY']}"})) as reply:
        return json.load(reply)["items"]


def catch_up(workspace: str, view: sqlite3.Connection) -> None:
    view.executescript(TABLES)
    while events := next_events(workspace, view):
        with view:
            view.executemany(
                COUNT, [each["data"] for each in events if each["type"] == "timekept.run.finished"]
            )
            view.execute("UPDATE position SET event_id = ?", (events[-1]["id"],))


if __name__ == "__main__":
    view = sqlite3.connect(sys.argv[2])
    catch_up(sys.argv[1], view)
    for row in view.execute("SELECT * FROM endings ORDER BY agent, status"):
        print(*row)
