"""The command line that every peer shares: `load` stores the schedules, `serve` fires them."""

import argparse
import asyncio
import gc
import time
from collections.abc import Callable
from datetime import datetime

from benchmarks import instants

PROBE_SIZE = 200
READY = "peer is ready"

Store = Callable[[range, datetime], None]
"""Creates or replaces these schedules, daily at this time."""


def begin() -> argparse.Namespace:
    """Read the command line, and make collections rare: at the default rate they slow a burst."""
    gc.freeze()
    gc.set_threshold(100_000)
    parser = argparse.ArgumentParser()
    parser.add_argument("step", choices=["load", "serve"])
    parser.add_argument("--agent", required=True, help="the stub's /a2a URL")
    parser.add_argument("--store", help="the database's URL")
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--slack", type=float, default=0.0)
    parser.add_argument("--due-at", type=datetime.fromisoformat)
    return parser.parse_args()


def load(store: Store, args: argparse.Namespace, *, start_seconds: float, step_seconds: int = 1) -> None:
    """Time a few schedules, choose the instant from that rate, store them all and print it."""
    probe = range(min(PROBE_SIZE, args.size))
    began = time.monotonic()
    store(probe, instants.far_away())
    needed = (time.monotonic() - began) * args.size / len(probe)
    due_at = instants.choose(needed, start_seconds + args.slack, step_seconds)
    store(range(args.size), due_at)
    print(due_at.isoformat())


def announce_ready() -> None:
    print(READY, flush=True)


async def stay_ready() -> None:
    """Keep the event loop running until the benchmark ends this process."""
    announce_ready()
    await asyncio.Event().wait()
