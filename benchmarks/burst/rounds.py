"""One round of one contender: set up, wait for the instant, and read the stub."""

import argparse
import os
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import instants, machine, profiling
from benchmarks.burst import figures, report
from benchmarks.burst.contenders import Armed, Contender, Order
from benchmarks.errors import BenchmarkError
from benchmarks.servers import Stub

QUIET_CORES = 0.2
"""If other programs use more than this during a burst, its times say little."""

POLL_SECONDS = 0.1
PATIENCE_SECONDS = 60
"""With no new start for this long, the rest are missed."""


def play(contender: Contender, args: argparse.Namespace, stem: Path) -> figures.Round:
    """Files worth keeping, a profile or the log of a round that went wrong, are named after `stem`."""
    with ExitStack() as stack:
        stub = stack.enter_context(Stub(args.job_status))
        armed = contender.arm(Order(stack, stub.url, args.size, args.slack, args.restart))
        instants.require_ahead(armed.due_at)
        report.progress(f"  ready, due in {armed.due_at.timestamp() - time.time():.0f} s")
        played = _measure(armed, stub, args, stem)
        if played.faults:
            log = stem.with_name(stem.name + ".log")
            log.write_text(armed.service.output)
            report.progress(f"  its output is in {log}")
        return played


def _measure(armed: Armed, stub: Stub, args: argparse.Namespace, stem: Path) -> figures.Round:
    due_at = armed.due_at.timestamp()
    instants.sleep_until(due_at - 0.5)
    with ExitStack() as sampling:
        profile = None
        if args.profile and armed.fleet:
            profile = str(sampling.enter_context(profiling.recording(armed.service.pid, args.profile, stem)))
        before, began = _cpu_seconds(armed, stub), time.monotonic()
        instants.sleep_until(due_at + POLL_SECONDS)
        _await_starts(armed, stub, args.size)
        after, elapsed = _cpu_seconds(armed, stub), time.monotonic() - began
    time.sleep(args.linger)
    _require_running(armed)
    log = stub.get_json("/log")
    played = figures.count(log["starts"], due_at, args.size)
    played.malformed, played.other_calls = log["malformed"], log["other_calls"]
    played.peak_memory_mb = machine.peak_memory_mb(armed.service.pid)
    played.cpu_seconds = {name: max(0, round(after[name] - before[name], 2)) for name in after}
    played.disturbed = played.cpu_seconds["others"] / elapsed > QUIET_CORES
    played.setup, played.profile = armed.setup, profile
    if armed.fleet:
        played.tokens_checked = len(log["tokens"])
        played.token_faults = armed.fleet.token_faults(log["tokens"])
    return played


def _await_starts(armed: Armed, stub: Stub, size: int) -> None:
    seen, seen_at = 0, time.monotonic()
    while (started := stub.get_json("/started")) < size:
        _require_running(armed)
        if started > seen:
            seen, seen_at = started, time.monotonic()
        elif time.monotonic() - seen_at > PATIENCE_SECONDS * max(1, size / 20_000):
            return
        time.sleep(POLL_SECONDS)


def _require_running(armed: Armed) -> None:
    if not armed.service.running:
        raise BenchmarkError(f"it exited during the burst:\n{armed.service.output[-4000:]}")


def _cpu_seconds(armed: Armed, stub: Stub) -> dict[str, float]:
    """Support is the database, the broker and the benchmark itself; others are no part of it."""
    service, agent = machine.cpu_seconds(armed.service.pid), machine.cpu_seconds(stub.pid)
    ours = machine.cpu_seconds(os.getpid())
    others = machine.busy_seconds() - ours
    return {"service": service, "stub": agent, "support": ours - service - agent, "others": others}
