"""Start many jobs at one instant with Timekept and its peers, and measure lateness at the agent."""

import argparse
import json
import tempfile
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from benchmarks import environment, machine, profiling, wire
from benchmarks.burst import figures, report, rounds
from benchmarks.burst.contenders import CONTENDERS
from benchmarks.errors import BenchmarkError
from benchmarks.servers import Redis

PEER_PACKAGES = ("aiohttp", "apscheduler", "celery", "celery-redbeat", "dbos")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--size", type=_size, default=10_000, help="schedules, five to a workspace (default 10000)")
    add(
        "--contenders",
        type=_contenders,
        default=list(CONTENDERS),
        metavar="NAME,...",
        help=f"from {', '.join(CONTENDERS)}; a part of a name, such as sqlite, picks all that have it",
    )
    add("--rounds", type=_positive, default=1, help="bursts for each contender, taken in turns (default 1)")
    add(
        "--job-status",
        choices=["in_progress", "completed"],
        default="in_progress",
        help="what the agent says of a job when it starts and when it is asked (default in_progress)",
    )
    add(
        "--restart",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="restart Timekept after set-up, so that it begins cold, as the peers always do (default on)",
    )
    add(
        "--profile",
        nargs="?",
        const="raw",
        choices=list(profiling.SUFFIXES),
        help="sample Timekept with py-spy during the burst; raw, the default form, comes with a summary",
    )
    add("--plot", type=Path, metavar="FILE.svg", help="draw the share of jobs started against time")
    add(
        "--slack",
        type=_seconds,
        default=0.0,
        metavar="SECONDS",
        help="more time for set-up, on a busy machine",
    )
    add(
        "--linger",
        type=_seconds,
        default=6.0,
        metavar="SECONDS",
        help="how long to watch for repeats after the last start (default 6, past Timekept's sweep)",
    )
    add(
        "--scratch",
        type=Path,
        default=Path("/var/tmp"),
        metavar="DIR",
        help="where the stores go (default /var/tmp, as /tmp is often in memory, where fsync is free)",
    )


def run(args: argparse.Namespace) -> int:
    """Exits with 1 if a contender could not be measured or Timekept made a fault, but not for slowness."""
    _prepare(args)
    stem = environment.RESULTS / f"burst-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    hardware = machine.describe()
    report.print_machine(hardware)
    played, errors = _play_all(args, stem)
    medians = {name: figures.median_round(own) for name, own in played.items()}
    if medians:
        report.print_table(played, medians, args.size)
        report.print_verdicts(medians)
    for error in errors:
        print(f"Not measured: {error.splitlines()[0]}")
    results = {
        "options": {
            name: vars(args)[name] for name in ("size", "rounds", "job_status", "restart", "profile")
        },
        "machine": hardware,
        "versions": environment.pinned(*PEER_PACKAGES),
        "errors": errors,
        "contenders": {
            name: {"title": CONTENDERS[name].title, "median": medians[name], "rounds": own}
            for name, own in played.items()
        },
    }
    path = stem.with_suffix(".json")
    path.write_text(json.dumps(results, default=asdict))
    print(f"Results: {path}")
    if args.plot and medians:
        environment.run("benchmarks.burst.plot", path, args.plot)
        print(f"Plot: {args.plot}")
    return int(bool(errors) or any(own.faults for name, own in medians.items() if CONTENDERS[name].target))


def _prepare(args: argparse.Namespace) -> None:
    """Find what is missing now, and not minutes into the run."""
    if not args.scratch.is_dir():
        raise BenchmarkError(f"--scratch: {args.scratch} is not a folder")
    if args.plot and (args.plot.suffix != ".svg" or not args.plot.parent.is_dir()):
        raise BenchmarkError(f"--plot: {args.plot} must end in .svg, and its folder must exist")
    if "redbeat" in args.contenders and not Redis.program():
        report.progress(f"Leaving out redbeat: {Redis.MISSING}")
        args.contenders.remove("redbeat")
    tempfile.tempdir = str(args.scratch.resolve())
    environment.install()
    environment.RESULTS.mkdir(exist_ok=True)


def _play_all(args: argparse.Namespace, stem: Path) -> tuple[dict[str, list[figures.Round]], list[str]]:
    played: dict[str, list[figures.Round]] = {}
    errors = []
    for number in range(1, args.rounds + 1):
        for name in args.contenders:
            report.progress(f"{CONTENDERS[name].title}, round {number} of {args.rounds}")
            try:
                result = rounds.play(CONTENDERS[name], args, stem.with_name(f"{stem.name}-{name}-{number}"))
            except (BenchmarkError, AssertionError, RuntimeError) as error:  # The last two: from a server.
                errors.append(f"{name}, round {number}: {error}")
                report.progress(f"  failed: {error}")
            else:
                played.setdefault(name, []).append(result)
                report.print_round(result)
    return played, errors


def _contenders(text: str) -> list[str]:
    parts = [part.strip() for part in text.split(",")]
    for part in parts:
        if not part or not any(part in name for name in CONTENDERS):
            raise argparse.ArgumentTypeError(f"{part!r} is in none of {', '.join(CONTENDERS)}")
    return [name for name in CONTENDERS if any(part in name for part in parts)]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _size(text: str) -> int:
    if (size := _positive(text)) % wire.SCHEDULES_PER_WORKSPACE:
        raise argparse.ArgumentTypeError(f"{size} is not a multiple of {wire.SCHEDULES_PER_WORKSPACE}")
    return size


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) > 3600:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 0 to 3600")
    return float(text)
