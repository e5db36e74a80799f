"""The long form: `python -m tests.faults --faults 200 --seed 1`."""

import argparse
import statistics
import sys
import tempfile
import time
from collections import Counter
from datetime import datetime
from pathlib import Path

from rich.console import Console
from rich.table import Table

from tests.faults.checks import kind_of
from tests.faults.run import run


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description="The black-box fault run.")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument(
        "--seed", type=int, default=1, help="Fixes the order of faults, but not their timing."
    )
    options = parser.parse_args()
    folder, began = Path(tempfile.mkdtemp(prefix="timekept-faults-")), time.monotonic()

    def say(line):
        print(f"{time.monotonic() - began:4.0f} s  {line}", flush=True)

    say(f"the logs and the audit export go to {folder}")
    outcome = run(options.faults, options.seed, folder, say)
    findings = outcome.findings()
    Console(width=100).print(_faults(outcome.struck), _totals(outcome))
    say("\n".join(["FAILED", *findings]) if findings else "none lost, none doubled, and the audit verifies")
    return bool(findings)


def _faults(struck):
    caption = "Seconds to the next decision: from the fault, or from the repair for PostgreSQL and its disk."
    table = Table("Fault", "Times", "Median", "Longest", caption=caption, width=100)
    for name, times in sorted(struck.items()):
        figures = [] if None in times else [f"{statistics.median(times):.2f}", f"{max(times):.2f}"]
        table.add_row(name, str(len(times)), *figures)
    return table


def _totals(outcome):
    evidence = outcome.evidence
    kinds = Counter(map(kind_of, evidence.events))
    first_calls = {call.job_id: call.at for call in reversed(evidence.calls)}
    waits = [
        first_calls[run["id"]] - datetime.fromisoformat(run["declared_at"]).timestamp()
        for run in evidence.runs
        if run["id"] in first_calls
    ]
    totals = {
        "Events": len(evidence.events),
        "Fired, skipped, missed spans": [
            kinds[f"schedule.{each}"] for each in ("fired", "skipped", "missed")
        ],
        "Commands acknowledged": len(evidence.acknowledged),
        "Commands sent again": outcome.repeated_commands,
        "Runs": dict(Counter(run["via"] for run in evidence.runs)),
        "Jobs at the agent": len(first_calls),
        "Calls repeated under the same key": len(evidence.calls) - len(first_calls),
        "Longest wait from declaring a run to its call": f"{max(waits, default=0):.1f} s",
    }
    table = Table(show_header=False, width=100)
    for name, value in totals.items():
        table.add_row(name, str(value))
    return table


sys.exit(main())
