"""The programs that a benchmark starts. `with` starts one, and removes it and its files."""

import json
import os
import secrets
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from benchmarks import environment
from benchmarks.errors import BenchmarkError
from benchmarks.peers.program import READY
from tests.support.processes import LOOPBACK, Server


class Program(Server):
    """A server that may have started others, which end with it."""

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    @property
    def pid(self) -> int:
        return self.process.pid

    def get(self, path: str) -> tuple[int, bytes]:
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=30)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    def get_json(self, path: str) -> Any:
        status, body = self.get(path)
        if status != 200:
            raise BenchmarkError(f"GET {path} answered {status}: {body[:500]!r}")
        return json.loads(body)

    def close(self) -> None:
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
        super().close()


class Stub(Program):
    """The agent of `stub_server`, which reports every job as `job_status`."""

    def __init__(self, job_status: str) -> None:
        super().__init__()
        self.job_status = job_status

    def launch(self) -> None:
        command = environment.command("benchmarks.stub_server", self.port, self.job_status)
        self.spawn(command, env=environment.variables())


class Peer(Program):
    """The `serve` step of a module in `peers`."""

    def __init__(self, module: str, arguments: Sequence[object]) -> None:
        super().__init__()
        self.command = environment.command(module, "serve", *arguments)

    def launch(self) -> None:
        self.spawn(self.command, env=environment.variables())

    def is_ready(self) -> bool:
        return READY in self.output


class Redis(Program):
    """Redis that syncs every write before it answers, as the other stores do."""

    MISSING = "redis-server is not installed (on Debian: apt-get install redis-server)"

    @staticmethod
    def program() -> str | None:
        return shutil.which("redis-server")

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}/0"

    def launch(self) -> None:
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        self.spawn([self.program(), "--bind", LOOPBACK, "--port", str(self.port), *durable])


class Timekept(Program):
    """`timekept serve` with default settings, whatever the caller's shell has set."""

    def __init__(self, *options: str) -> None:
        super().__init__()
        self.options = options
        self.admin_key = secrets.token_urlsafe(32)
        self.secret_key = secrets.token_urlsafe(32)

    def launch(self) -> None:
        program = Path(sys.executable).with_name("timekept")
        variables = {name: value for name, value in os.environ.items() if not name.startswith("TIMEKEPT_")}
        variables |= {"TIMEKEPT_ADMIN_KEY": self.admin_key, "TIMEKEPT_SECRET_KEY": self.secret_key}
        command = [program, "serve", "--data", self.folder / "data", "--port", str(self.port), *self.options]
        self.spawn(command, env=variables)

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.get("/readyz")[0] == 200
        return False
