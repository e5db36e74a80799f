"""Sampling a running service with py-spy."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import environment
from benchmarks.errors import BenchmarkError
from tests.support.processes import Process

SUFFIXES = {"raw": ".folded", "flamegraph": ".svg", "speedscope": ".speedscope.json"}
SAMPLES_PER_SECOND = 200
LINES_IN_SUMMARY = 40


@contextmanager
def recording(pid: int, form: str, stem: Path) -> Iterator[Path]:
    """Sample every busy thread of a process and its children. A raw profile also gets a summary."""
    path = stem.with_name(stem.name + SUFFIXES[form])
    log = stem.with_name(stem.name + ".py-spy.log")
    options = ["--nonblocking", "--subprocesses", "--threads", "--function", f"--rate={SAMPLES_PER_SECOND}"]
    command = [environment.BIN / "py-spy", "record", f"--pid={pid}", f"--format={form}", "-o", path, *options]
    sampler = Process(command, log)
    try:
        yield path
    finally:
        sampler.stop(signal.SIGINT)
    if not path.exists():
        raise BenchmarkError(f"py-spy wrote no profile:\n{sampler.output}")
    log.unlink()
    if form == "raw":
        path.with_suffix(".txt").write_text(summarise(path.read_text()))


def summarise(folded: str) -> str:
    """The functions with most samples, from lines such as `outer;inner 12`."""
    own: Counter[str] = Counter()
    with_callees: Counter[str] = Counter()
    for line in folded.splitlines():
        stack, _, samples = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(samples)
        with_callees.update(dict.fromkeys(frames, int(samples)))
    lines = [f"{own.total()} samples"]
    for title, counts in (("In the function itself", own), ("With what it calls", with_callees)):
        lines += ["", title]
        lines += [f"{n / own.total():6.1%}  {frame}" for frame, n in counts.most_common(LINES_IN_SUMMARY)]
    return "\n".join(lines) + "\n"
