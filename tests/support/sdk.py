"""Runs a real Supervaizer agent as a subprocess, because the SDK needs a Python and packages of its own."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tests.support.processes import LOOPBACK, Server

SDK_PYTHON = Path(__file__).parents[2] / ".venv-sdk" / "bin" / "python"


def studio_environment(url, workspace, key):
    """The variables with which an agent's owner connects it to the Studio at `url`."""
    return {
        "SUPERVAIZE_API_URL": url,
        "SUPERVAIZE_WORKSPACE_ID": workspace,
        "SUPERVAIZE_API_KEY": key,
        "SUPERVAIZER_WORKSPACE_AUTH_REQUIRED": "true",
        "SUPERVAIZER_WORKSPACE_AUTH_ISSUER": url,
        "SUPERVAIZER_WORKSPACE_AUTH_JWKS_URL": f"{url}/.well-known/jwks.json",
    }


@dataclass(frozen=True)
class Switches:
    slug: str = "reporter"
    scheduled_start: bool | None = True  # None leaves the argument out.
    actions: tuple[str, ...] = ("job.start", "job.sync", "job.stop")
    start_seconds: float = 0  # How long the job.start call stays open.
    job_seconds: float | None = None  # None runs until `finish`; 0 ends within the job.start call.
    outcome: str = "completed"  # How a job ends after `job_seconds`.
    send_events: bool = False  # Whether the SDK sends agent.job.end or agent.job.error.


class SdkAgent(Server):
    """Has registered by the time `start` returns. Its port and its records last across restarts."""

    def __init__(self, environment, **switches):
        super().__init__()
        self.environment = environment
        self.switches = Switches(**switches)
        self.url = f"http://{LOOPBACK}:{self.port}"
        self._endings = {}
        self._write_endings()

    def launch(self):
        if not SDK_PYTHON.exists():
            raise RuntimeError("the Supervaizer SDK is not installed: run `make test`")
        environment = {
            "SUPERVAIZER_PUBLIC_URL": self.url,
            **self.environment,
            "SUPERVAIZER_HOST": LOOPBACK,
            "SUPERVAIZER_PORT": str(self.port),
            "TEST_AGENT": json.dumps(asdict(self.switches)),
        }
        # Isolated mode keeps this folder's modules from shadowing the SDK's imports.
        self.spawn([SDK_PYTHON, "-I", "-u", Path(__file__).with_name("sdk_agent.py")], env=environment)

    def restart(self, **switches):
        """Registers again, with a new API key and server id unless the environment pins them."""
        self.switches = replace(self.switches, **switches)
        return super().restart()

    def finish(self, job_id, status="completed"):
        self._endings[job_id] = status
        self._write_endings()

    def requests(self):
        """Every POST whose body the SDK read, oldest first, as {at, path, headers, body}."""
        return self._records("requests.jsonl")

    def replies(self):
        """The replies to POSTs, as {at, path, body}."""
        return self._records("replies.jsonl")

    def calls(self, action="job.start"):
        """The `params` of each call of an action, as sent, whether or not the SDK accepted it."""
        calls = (json.loads(one["body"])["params"] for one in self.requests() if one["path"] == "/a2a")
        return [params for params in calls if params["action"] == action]

    def _records(self, name):
        file = self.folder / name
        *whole_lines, _ = (file.read_text() if file.exists() else "").split("\n")
        return [json.loads(line) for line in whole_lines]

    def _write_endings(self):
        draft = self.folder / "endings.draft"
        draft.write_text(json.dumps(self._endings))
        draft.replace(self.folder / "endings.json")
