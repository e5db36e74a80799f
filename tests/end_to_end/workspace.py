"""A workspace on a real node, as its manager and its agent's owner use it."""

import shlex
import subprocess
from pathlib import Path
from uuid import uuid4

from prometheus_client.parser import text_string_to_metric_families

from tests.support.node import TIMEKEPT, clean_environment
from tests.support.processes import LOOPBACK, Server, wait_until
from tests.support.sdk import SDK_PYTHON
from tests.support.world import ADMIN_KEY

PATIENCE = 60
OPEN = ("declared", "running")
EXAMPLE = Path(__file__).parents[2] / "examples" / "agent.py"


class Workspace:
    def __init__(self, node):
        self.node, self.id = node, f"team-{uuid4().hex[:8]}"
        self.post("/v1/workspaces", {"id": self.id, "metered": False, "schedule_limit": 50})

    def agent_environment(self, *options):
        """The variables that `timekept agent env` prints."""
        environment = clean_environment(TIMEKEPT_URL=self.node.url, TIMEKEPT_KEY=ADMIN_KEY)
        command = [TIMEKEPT, "agent", "env", "--workspace", self.id, *options]
        printed = subprocess.check_output(command, env=environment, text=True)
        return dict(word.split("=", 1) for word in shlex.split(printed) if word != "export")

    def request(self, method, path, json=None, **options):
        """A path without a leading slash is inside the workspace."""
        path = path if path.startswith("/") else f"/v1/workspaces/{self.id}/{path}"
        return self.node.admin.request(method, path, json=json, **options)

    def ok(self, method, path, json=None, **options):
        response = self.request(method, path, json, **options)
        assert response.is_success, response.text
        return response.json()

    def get(self, path, **params):
        return self.ok("GET", path, params=params)

    def post(self, path, json=None, **options):
        return self.ok("POST", path, json, **options)

    def schedule(self, **body):
        """A schedule that is due every second, by default for one run. Returns its id."""
        terms = {"agent": "reporter", "calendar": {"kind": "interval", "seconds": 1}, "max_runs": 1}
        return self.post("schedules", terms | body)["id"]

    def first_run(self, schedule):
        """Waits for it, and returns its id."""
        runs = wait_until(lambda: self.get("runs", schedule=schedule)["items"], PATIENCE, "a firing")
        return runs[-1]["id"]

    def run_once(self, id, holds):
        def look():
            run = self.get(f"runs/{id}")
            return holds(run) and run

        return wait_until(look, PATIENCE, "the run to change")

    def started(self, id):
        return self.run_once(id, lambda run: run["status"] != "declared")

    def ended(self, id):
        return self.run_once(id, lambda run: run["status"] not in OPEN)


def start_calls(node):
    """How many calls of job.start each feed has caused."""
    families = text_string_to_metric_families(node.admin.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {each.labels["via"]: each.value for each in samples if each.name == "timekept_start_calls_total"}


class ExampleAgent(Server):
    """examples/agent.py, with no variable but those that `timekept agent env` prints."""

    def __init__(self, workspace):
        super().__init__()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.environment = workspace.agent_environment("--agent-url", self.url)

    def launch(self):
        self.spawn([SDK_PYTHON, "-I", EXAMPLE], env=self.environment)

    def jobs_begun(self):
        return [line.split()[1] for line in self.output.splitlines() if line.endswith(" began")]
