"""Replays a seed, or runs many: `python -m tests.simulation --help`."""

import argparse
import sys
import time
from collections import Counter
from itertools import count

from tests.simulation.plan import Plan
from tests.simulation.run import simulate
from tests.simulation.world import Broken

_CROWD = 500


def main():
    options = _parser().parse_args()
    crowd = options.crowd if options.crowd is not None else _CROWD if options.occurrences else 0
    totals, faults, began = Counter(), Counter(), time.monotonic()
    for seed in count(options.seed):
        try:
            outcome = simulate(Plan.of(seed, crowd=crowd), print if options.trace else None)
        except Broken as broken:
            print(f"{broken}\nReplay it: python -m tests.simulation --seed {seed} --crowd {crowd} --trace")
            totals["broken"] += 1
        else:
            print(f"Seed {seed}: {outcome.occurrences} occurrences, digest {outcome.digest}", flush=True)
            totals.update(occurrences=outcome.occurrences, jobs=outcome.jobs, commands=outcome.commands)
            totals.update(events=outcome.topics.total())
            faults += outcome.faults
        totals["seeds"] += 1
        enough = totals["occurrences"] >= options.occurrences and totals["seeds"] >= options.seeds
        if enough or totals["broken"] >= options.failures:
            break
    for name, times in (*sorted(faults.items()), *totals.items()):
        print(f"{times:>12,}  {name}")
    print(f"{time.monotonic() - began:.0f} s, and {time.process_time():.0f} s of CPU")
    return bool(totals["broken"])


def _parser():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description="The seeded simulation.")
    parser.add_argument("--seed", type=int, default=1, help="The first seed, or the only one.")
    parser.add_argument("--seeds", type=int, default=1, help="How many seeds to run.")
    parser.add_argument("--occurrences", type=int, default=0, help="Run seeds until this many are decided.")
    parser.add_argument(
        "--crowd",
        type=int,
        help=f"Further schedules that fall due together: {_CROWD} with --occurrences, else 0.",
    )
    parser.add_argument("--failures", type=int, default=1, help="Stop after this many broken seeds.")
    parser.add_argument("--trace", action="store_true", help="Print every event, call and fault.")
    return parser


sys.exit(main())
