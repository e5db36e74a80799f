"""Three bursts a minute apart: whether open runs slow the next, and how the API answers during one."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import cycle

from benchmarks import environment, instants, machine, wire
from benchmarks.burst.report import print_machine, progress
from benchmarks.caller import Caller, spread
from benchmarks.fleet import Fleet
from benchmarks.servers import Stub, Timekept
from tests.support.servers import NatsServer, PostgresServer

_MAX_BURST_SECONDS = 50
_BURSTS = (
    "with no run open",
    "while following the first burst's runs",
    "with both followed, and the API in use",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size", type=int, default=10_000, help="schedules in each burst (default 10000)")
    parser.add_argument("--postgres", action="store_true", help="on PostgreSQL with NATS, not SQLite")


def run(args: argparse.Namespace) -> int:
    tempfile.tempdir = "/var/tmp"
    environment.install()
    print_machine(machine.describe())
    with ExitStack() as stack:
        stub, options = stack.enter_context(Stub("in_progress")), []
        if args.postgres:
            database = stack.enter_context(PostgresServer(fsync=True)).create_database()
            options = ["--database", database, "--nats", stack.enter_context(NatsServer()).url]
        service = stack.enter_context(Timekept(*options))
        instants_due = _set_up(Fleet(service, stub.url), args.size)
        for index, (name, due_at) in enumerate(zip(_BURSTS, instants_due, strict=True)):
            instants.sleep_until(due_at.timestamp())
            api = Caller(service) if name == _BURSTS[-1] else None
            answers = _await_burst(stub, (index + 1) * args.size, api)
            last = max(at for at, _, _ in stub.get_json("/log")["starts"])
            print(f"Last start {name}: {last - due_at.timestamp():.2f} s", flush=True)
        print(f"API calls during that burst: {spread(answers)}")
    return 0


def _set_up(fleet: Fleet, size: int) -> list[datetime]:
    progress("Setting up")
    began = time.monotonic()
    fleet.add_workspaces(range(size * len(_BURSTS)))
    first = instants.choose(time.monotonic() - began, 10, step_seconds=60)
    due = [first + timedelta(minutes=index) for index in range(len(_BURSTS))]
    for index, due_at in enumerate(due):
        fleet.add_schedules(range(index * size, (index + 1) * size), due_at)
    instants.require_ahead(first)
    return due


def _await_burst(stub: Stub, total: int, api: Caller | None) -> list[float]:
    """With an `api`, reads and writes in turn all the while, and returns how long each took."""
    home = f"/v1/workspaces/{wire.workspace_of(0)}"
    calls = cycle(
        [
            ("GET", f"{home}/agents/{wire.AGENT_SLUG}"),
            ("GET", f"{home}/runs"),
            ("POST", f"{home}/grants", {"runs": 1}),
            ("GET", home),
            ("GET", f"{home}/schedules"),
        ]
    )
    answers, give_up_at = [], time.monotonic() + _MAX_BURST_SECONDS
    while stub.get_json("/started") < total and time.monotonic() < give_up_at:
        if api:
            answers.append(api.timed(*next(calls))[0])
        time.sleep(0.02 if api else 0.1)
    return answers
