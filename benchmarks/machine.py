"""What the benchmark runs on, and what its processes use. Usage is read from Linux's /proc."""

import os
import platform
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

PROC = Path("/proc")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


def describe() -> dict[str, Any]:
    return {
        "processor": _field(PROC / "cpuinfo", "model name") or platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
        "fsync_ms": round(fsync_seconds() * 1000, 3),
    }


def fsync_seconds(writes: int = 200) -> float:
    """The median cost of appending 4 KiB and syncing it, on the disk that the stores will use."""
    costs = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(writes):
            page = os.urandom(4096)
            began = time.perf_counter()
            file.write(page)
            os.fsync(file.fileno())
            costs.append(time.perf_counter() - began)
    return statistics.median(costs)


def peak_memory_mb(pid: int) -> float | None:
    """The sum of the peak resident sizes of a process and its descendants."""
    peaks = [_field(PROC / str(member) / "status", "VmHWM") for member in _family(pid)]
    return sum(int(peak.split()[0]) for peak in peaks if peak) * 1024 / 1e6 or None


def cpu_seconds(pid: int) -> float:
    """User and system time so far of a process and its descendants, ended ones included."""
    return sum(int(ticks) for stat in _family(pid).values() for ticks in stat[11:15]) / TICKS_PER_SECOND


def busy_seconds() -> float:
    """Time so far that all cores together were neither idle nor waiting for a disk."""
    if not (PROC / "stat").exists():
        return 0.0
    user, nice, system, _idle, _disk, *interrupts_and_stolen = (PROC / "stat").read_text().split()[1:9]
    return sum(map(int, (user, nice, system, *interrupts_and_stolen))) / TICKS_PER_SECOND


def _family(pid: int) -> dict[int, list[str]]:
    """A process and its descendants, each with the fields of its `stat` that follow its name."""
    stats = {}
    for folder in PROC.glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            stats[int(folder.name)] = (folder / "stat").read_text().rpartition(")")[2].split()
    family, generation = {}, {pid} & stats.keys()
    while generation:
        family |= {member: stats[member] for member in generation}
        generation = {child for child, stat in stats.items() if int(stat[1]) in generation}
    return family


def _field(path: Path, name: str) -> str | None:
    with suppress(OSError):
        for line in path.read_text().splitlines():
            if line.startswith(name):
                return line.partition(":")[2].strip()
    return None
