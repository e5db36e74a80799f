"""Export, verify, replay and `why` on one long history: rates, CPU time and peak memory."""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.errors import BenchmarkError
from timekept.adapters.cli.client import Client, Failure, connect
from timekept.adapters.settings import Settings
from timekept.adapters.store.opening import open_storage
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.loop import Burst
from timekept.application.workers.sealer import Sealer
from timekept.domain.agent import registering
from timekept.domain.agent.events import Capabilities, Contact
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.run import Run
from timekept.domain.schedule import commands, firing
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import CLOCK, SETUP, EncryptedInput, rfc3339
from timekept.domain.workspace.workspace import Workspace

_WORKSPACE = "default"
_START = datetime(2020, 1, 1, tzinfo=UTC)
_CALENDARS = {
    "interval": {"kind": "interval", "seconds": 60},
    "cron": {"kind": "cron", "expression": "* * * * *", "timezone": "Europe/Berlin"},
}
_EVENTS_A_MINUTE = 9  # Each schedule's firing and its run's three events, and one count for both.
_MAX_WAIT_SECONDS = 600
_TIMEKEPT = str(Path(sys.executable).parent / "timekept")
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TIMEKEPT_")}
# A child's peak memory starts at its parent's, so a small process does the starting.
_MEASURE = """
import json, resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([usage.ru_utime + usage.ru_stime, usage.ru_maxrss]))
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument(
        "--events-per-checkpoint",
        type=int,
        default=1000,
        metavar="N",
        help=f"1000 is a burst, and {_EVENTS_A_MINUTE} a quiet workspace, where signatures cost the most",
    )


def run(args: argparse.Namespace) -> int:
    minutes = max(10, -(-args.events // _EVENTS_A_MINUTE))
    with TemporaryDirectory() as name, ExitStack() as cleanup:
        folder = Path(name)
        data, export, keys = folder / "data", folder / "export.jsonl", folder / "keys.json"
        events = asyncio.run(_write_history(data, minutes, args.events_per_checkpoint))
        server, client = _serve(data, cleanup)
        print(f"{events:,} events; each of two schedules has fired {minutes:,} times.")
        _time_why(client, minutes)
        cpu_before, memory_before = _usage_of(server.pid)
        _measure("export", events, "audit", "export", "--data", data, "--out", export)
        cpu, memory = _usage_of(server.pid)
        print(
            f"  the service: {cpu - cpu_before:.1f} s of CPU; peak {memory_before} MiB before, {memory} MiB after"
        )
        with export.open("rb") as lines:
            checkpoints = sum(line.startswith(b'{"checkpoint"') for line in lines)
        print(f"  the file: {export.stat().st_size >> 20} MiB, {checkpoints:,} checkpoints")
        keys.write_text(json.dumps(client.get("/.well-known/audit-keys.json")))
        _measure("verify", events, "audit", "verify", export, "--jwks", keys)
        _measure("replay", events, "audit", "replay", "--as-of", "now", "--data", data)
    return 0


async def _write_history(data: Path, minutes: int, events_a_commit: int) -> int:
    """Through the real commands, store and sealer. Each commit ends in a checkpoint."""
    step = max(1, events_a_commit // _EVENTS_A_MINUTE)
    with ExitStack() as resources:
        storage, _ = open_storage(Settings(data=data, database=None), _START, resources)
        store = Timekept(storage, lambda: _START)
        sealer = Sealer(store, Burst())
        storage.due_times.prepare()
        await store.run(
            lambda tx: tx.execute(SETUP, partial(_set_up, storage.vault.encrypt_input({}), 2 * minutes))
        )
        for first in range(1, minutes + 1, step):
            events = await store.run(partial(_pass, range(first, min(first + step, minutes + 1))))
            while not await sealer.step():
                pass
        await store.writer.close()
    return events


def _set_up(input: EncryptedInput, runs: int, uow: UnitOfWork) -> None:
    Workspace.create(uow, _WORKSPACE).grant(uow, runs, "grant")
    capabilities = Capabilities(protocol=2, scheduled_start=True, can_start=True)
    registration = registering.Registration(
        "reporter", capabilities, None, Contact(name="Reporter", endpoint="")
    )
    registering.register(
        uow, _WORKSPACE, registration, key_id="k", key_is_live=bool, live_schedules=lambda _: ()
    )
    for id, calendar in _CALENDARS.items():
        commands.create(uow, _WORKSPACE, id, Spec(agent="reporter", calendar=calendar), input)


def _pass(minutes: range, transaction: Transaction) -> int:
    for minute in minutes:
        transaction.now = _START + timedelta(minutes=minute)
        transaction.execute(CLOCK, _fire_and_complete)
    return transaction.head


def _fire_and_complete(uow: UnitOfWork) -> None:
    firing.decide_due(uow, [Schedule.stream_of(_WORKSPACE, id) for id in _CALENDARS])
    for id in _CALENDARS:
        run_id = uow.get(Schedule, _WORKSPACE, id).last_run_id
        uow.get(Run, _WORKSPACE, str(run_id)).take_update(uow, StatusUpdate("completed"), "agent_event")


def _serve(data: Path, cleanup: ExitStack) -> tuple[subprocess.Popen[bytes], Client]:
    """A node without a clock, once its views have caught up."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [_TIMEKEPT, "serve", "--data", str(data), "--port", str(port), "--roles", "api"]
    quiet = subprocess.DEVNULL
    server = cleanup.enter_context(subprocess.Popen(command, env=_ENVIRONMENT, stdout=quiet, stderr=quiet))
    cleanup.callback(server.terminate)
    give_up_at = time.monotonic() + _MAX_WAIT_SECONDS
    while time.monotonic() < give_up_at and server.poll() is None:
        try:
            client = connect(data, _WORKSPACE)
            client.get("W/schedules/cron/why", at=rfc3339(_START))
            return server, client
        except Failure:
            time.sleep(1)
    raise BenchmarkError("The service did not get ready.")


def _time_why(client: Client, minutes: int) -> None:
    times = []
    for minute in range(1, minutes, max(1, minutes // 100)):
        began = time.perf_counter()
        client.get("W/schedules/cron/why", at=rfc3339(_START + timedelta(minutes=minute)))
        times.append(time.perf_counter() - began)
    print(f"why: median {statistics.median(times) * 1000:.1f} ms, slowest {max(times) * 1000:.1f} ms")


def _measure(name: str, events: int, *arguments: str | Path) -> None:
    began = time.perf_counter()
    command = [sys.executable, "-c", _MEASURE, _TIMEKEPT, *arguments]
    cpu, peak = json.loads(subprocess.check_output(command, env=_ENVIRONMENT, timeout=_MAX_WAIT_SECONDS))
    seconds = time.perf_counter() - began
    print(
        f"{name}: {seconds:.1f} s, {events / seconds:,.0f} events/s; {cpu:.1f} s of CPU; peak {peak >> 10} MiB"
    )


def _usage_of(pid: int) -> tuple[float, int]:
    """Seconds of CPU and peak MiB, as Linux reports them."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) >> 10
