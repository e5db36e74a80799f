"""Several real nodes on one PostgreSQL database, and a workspace seen through any of them."""

import json
import subprocess
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from math import ceil
from uuid import uuid4

from prometheus_client.parser import text_string_to_metric_families

from tests.support import wire
from tests.support.node import TIMEKEPT, Node, clean_environment
from tests.support.postgres_proxy import PostgresProxy
from tests.support.processes import wait_until
from tests.support.world import ADMIN_KEY

PATIENCE = 60  # Seconds. Far more than anything needs, since a busy machine must not fail a test.
ENDED = ("completed", "failed", "cancelled", "failed_to_start", "timed_out", "unconfirmed")


class Deployment(ExitStack):
    """Each node reaches the database through a proxy of its own, which is `node.proxy`."""

    def __init__(self, database_url, **settings):
        super().__init__()
        self.database_url, self.settings, self.nodes = database_url, settings, []

    def start(self, *each_node):
        """Starts a node for each dict of settings, all at once, and returns them."""
        nodes = [self._add(settings) for settings in each_node]
        for node in nodes:
            node.launch()
        for node in nodes:
            node.process.wait_for(node.is_ready)
        return nodes

    def set_trap(self, trap):
        for node in self.nodes:
            node.proxy.trap = trap
        return trap

    def caught_by(self, trap):
        """Waits for the trap to spring, and returns the node whose transaction it was."""
        assert trap.sprung.wait(PATIENCE), f"no transaction sent {trap.marker}"
        return self.behind(trap.proxy)

    def behind(self, proxy):
        return next(node for node in self.nodes if node.proxy is proxy)

    def _add(self, settings):
        proxy = self.enter_context(PostgresProxy(self.database_url))
        node = Node(database=proxy.url, public_url="http://timekept.test", **self.settings | settings)
        self.callback(node.close)
        node.proxy = proxy
        self.nodes.append(node)
        return node


class Workspace:
    """A new workspace with the agent `reporter`. Calls go to `node`, unless `via` names another."""

    def __init__(self, node, agent, **settings):
        self.node, self.agent, self.id = node, agent, f"w{uuid4().hex[:8]}"
        self.path = f"/v1/workspaces/{self.id}"
        ok(node.admin.post("/v1/workspaces", json={"id": self.id, "metered": False, **settings}))
        ok(node.admin.post(f"/w/{self.id}/api/v1/ctrl-events/", json=wire.registration(agent.url)))

    def send(self, path, body=None, via=None, **options):
        return (via or self.node).admin.post(f"{self.path}/{path}", json=body, **options)

    def post(self, path, body=None, via=None):
        return ok(self.send(path, body, via))

    def get(self, path, **params):
        return ok(self.node.admin.get(f"{self.path}/{path}".rstrip("/"), params=params))

    def items(self, path, **params):
        page = self.get(path, limit=1000, **params)
        found = page["items"]
        while page["next"]:
            page = self.get(path, limit=1000, cursor=page["next"], **params)
            found += page["items"]
        return found

    def job(self, **input):
        return {"agent": "reporter", "input": {"tag": self.id, **input}}

    def schedule(self, calendar, **input):
        return self.post("schedules", {**self.job(**input), "calendar": calendar})

    def schedule_once(self, seconds=0.25):
        """One occurrence, soon. A time that had passed when the request arrived is tried again, further off."""
        calendar = {
            "kind": "once",
            "at": datetime.fromtimestamp(ceil(time.time() + seconds), UTC).isoformat(),
        }
        response = self.send("schedules", {**self.job(), "calendar": calendar})
        if response.status_code == 422 and seconds < PATIENCE / 4:
            return self.schedule_once(seconds * 2)
        return ok(response)

    @property
    def keys_sent(self):
        return self.agent.keys(self.id)

    def ended_runs(self, count=1):
        """Waits until there are so many runs, all ended. A node that cannot answer yet is asked again."""

        def ended():
            response = self.node.admin.get(f"{self.path}/runs", params={"limit": 1000})
            runs = [] if response.status_code == 503 else ok(response)["items"]
            return len(runs) >= count and all(run["status"] in ENDED for run in runs) and runs

        wait_until(lambda: len(set(self.keys_sent)) >= count, PATIENCE, f"{count} jobs")
        return wait_until(ended, PATIENCE, f"{count} runs to end")


def ok(response):
    assert response.is_success, response.text
    return response.json()


def samples(node):
    response = node.admin.get("/metrics")
    assert response.is_success, response.text
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


def metric(node, name, **labels):
    """The sum of the samples that have these labels."""
    return sum(s.value for s in samples(node) if s.name == name and labels.items() <= s.labels.items())


def log_lines(node):
    return [json.loads(line) for line in node.output.splitlines()]


def timekept(*arguments, node=None, **variables):
    """Runs a command to its end, as the admin of `node` if one is given."""
    if node:
        variables |= {"TIMEKEPT_URL": node.url, "TIMEKEPT_KEY": ADMIN_KEY}
    command = [TIMEKEPT, *map(str, arguments)]
    return subprocess.run(
        command, env=clean_environment(**variables), capture_output=True, text=True, timeout=170, check=False
    )
