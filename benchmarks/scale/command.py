"""Time the service on a store with a million schedules and a million runs."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import environment, machine
from benchmarks.burst.report import print_machine, progress
from benchmarks.caller import Caller
from benchmarks.scale import seeding
from benchmarks.scale.measures import MEASURES, Stage
from benchmarks.servers import Stub, Timekept
from tests.support.servers import NatsServer, PostgresServer
from timekept.adapters.settings import Settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", type=int, default=1_000_000, help="schedules, and as many runs (default 1000000)")
    add("--postgres", action="store_true", help="on PostgreSQL with NATS, not SQLite")
    add("--only", nargs="+", choices=list(MEASURES), default=list(MEASURES))
    add("--scratch", type=Path, default=Path("/var/tmp"), help="where the store goes; it takes some 5 GB")


def run(args: argparse.Namespace) -> int:
    tempfile.tempdir = str(args.scratch)
    environment.install()
    print_machine(machine.describe())
    with ExitStack() as stack:
        stub, options, database = stack.enter_context(Stub("completed")), [], None
        if args.postgres:
            database = stack.enter_context(PostgresServer(fsync=True)).create_database()
            options = ["--database", database, "--nats", stack.enter_context(NatsServer()).url]
        service = Timekept(*options)
        stack.callback(service.close)
        progress("Filling the store")
        keys = {"admin_key": service.admin_key, "secret_key": service.secret_key}
        settings = Settings(data=service.folder / "data", database=database, **keys)
        seeded = seeding.seed(settings, stub.url, args.size)
        began = time.monotonic()
        service.start()
        _print(f"Ready, with {seeded.events:,} events", f"{time.monotonic() - began:.2f} s")
        stage = Stage(service, stub, seeded, Caller(service))
        while any(reader["behind"] for reader in stage.api.call("GET", "/v1/status")["readers"]):
            time.sleep(1)
        for name in args.only:
            for line in MEASURES[name](stage):
                _print(*line)
    return 0


def _print(name: str, figure: str) -> None:
    print(f"{name:68} {figure}", flush=True)
