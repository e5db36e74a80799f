"""The burst's figures for a person to read."""

import sys
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from benchmarks.burst import figures
from benchmarks.burst.contenders import CONTENDERS, Target
from benchmarks.burst.figures import Round

BASELINES = {"apscheduler-sqlite": "vs APS\nSQLite", "apscheduler-postgres": "vs APS\nPostgreSQL"}
HEADINGS = ["First", "Median", "p99", "Last", "Jobs/s", "Early", "Twice", "Missed", "Peak MB"]
WIDTH = 160


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_machine(machine: dict[str, Any]) -> None:
    print(
        "{processor}, {cores} cores, {memory_gib} GiB, {system}, Python {python}; "
        "an fsync costs {fsync_ms} ms".format(**machine),
        flush=True,
    )


def print_round(played: Round) -> None:
    cpu = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in played.cpu_seconds.items())
    progress(f"  first {_seconds(played.first)} s, last {_seconds(played.last)} s; CPU: {cpu}")
    if played.setup:
        progress("  set-up: " + ", ".join(f"{n:,.1f} {k.replace('_', ' ')}" for k, n in played.setup.items()))
    if played.profile:
        progress(f"  profile (it slows the service): {played.profile}")


def print_table(rounds: dict[str, list[Round]], medians: dict[str, Round], size: int) -> None:
    baselines = [name for name in BASELINES if name in medians]
    table = Table("Contender", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    for heading in (*HEADINGS, *(BASELINES[name] for name in baselines)):
        table.add_column(heading, justify="right")
    for name, middle in medians.items():
        ratios = [_ratio(figures.times_sooner(middle, medians[rival])) for rival in baselines]
        table.add_row(_marked(CONTENDERS[name].title, middle), *_cells(middle, size), *ratios)
        if len(rounds[name]) > 1:
            for number, played in enumerate(rounds[name], start=1):
                table.add_row(_marked(f"  round {number}", played), *_cells(played, size), style="dim")
    print(f"\n{size:,} schedules due at one instant. Seconds after it until a start reaches the agent;")
    print("times are medians of the rounds, faults are sums; 2x means the last start came twice as soon.\n")
    Console(width=WIDTH).print(table, "")
    if any(played.disturbed for own in rounds.values() for played in own):
        print("* Other programs were busy during the burst (for a median: in half its rounds or more).\n")


def print_verdicts(medians: dict[str, Round]) -> None:
    for name, middle in medians.items():
        contender = CONTENDERS[name]
        if contender.target:
            print(contender.title)
            for met, text in _verdicts(middle, contender.target, medians):
                print(f"  {({True: 'met', False: 'NOT MET', None: 'unknown'})[met]:8} {text}")
        elif middle.faults:
            print(f"{contender.title}: {', '.join(middle.faults)}")


def _verdicts(own: Round, target: Target, medians: dict[str, Round]) -> list[tuple[bool | None, str]]:
    ratio = figures.times_sooner(own, medians.get(target.rival))
    comparable = ratio is not None and not (own.disturbed or medians[target.rival].disturbed)
    fast = ratio >= target.times_sooner if comparable else None
    prompt = own.first is not None and 0 <= own.first <= figures.FIRST_START_TARGET
    sound = ", ".join(own.faults) or f"{own.tokens_checked} tokens checked"
    return [
        (
            fast,
            f"last start {target.times_sooner}x as soon as {CONTENDERS[target.rival].title}: {_ratio(ratio)}",
        ),
        (prompt, f"first start within {figures.FIRST_START_TARGET} s: {_seconds(own.first)} s"),
        (not own.faults, f"none early, missed or sent twice, and valid tokens: {sound}"),
    ]


def _marked(title: str, played: Round) -> str:
    return f"{title} *" if played.disturbed else title


def _cells(played: Round, size: int) -> list[str]:
    times = (played.first, played.median, played.p99, played.last)
    rate = f"{size / played.last:,.0f}" if played.last and played.last > 0 else "-"
    memory = f"{played.peak_memory_mb:,.0f}" if played.peak_memory_mb else "-"
    return [*map(_seconds, times), rate, str(played.early), str(played.repeats), str(played.misses), memory]


def _seconds(value: float | None) -> str:
    return "never" if value is None else f"{value:.3f}"


def _ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}x"
