"""The benchmark's own Python environment, which keeps the peers' pins apart from Timekept's."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.errors import BenchmarkError

HOME = Path(__file__).resolve().parent
RESULTS = HOME / "results"
BIN = HOME / ".venv" / "bin"
_LOCK = HOME / "requirements.txt"
_INSTALLED = HOME / ".venv" / "installed.txt"


def install() -> None:
    """Make the environment, unless it already holds what the lock file lists."""
    pins = _LOCK.read_text()
    if _INSTALLED.exists() and _INSTALLED.read_text() == pins:
        return
    print("Installing the peers into benchmarks/.venv", file=sys.stderr)
    pip = [BIN / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    try:
        subprocess.run([sys.executable, "-m", "venv", "--clear", BIN.parent], check=True)
        subprocess.run([*pip, "-r", _LOCK], check=True)
    except subprocess.CalledProcessError as error:
        raise BenchmarkError("could not make benchmarks/.venv; the cause is printed above") from error
    _INSTALLED.write_text(pins)


def pinned(*packages: str) -> dict[str, str]:
    pins = dict(line.split(";")[0].strip().split("==") for line in _LOCK.read_text().splitlines())
    return {package: pins[package] for package in packages}


def command(module: str, *arguments: object) -> list[str]:
    """Runs a module of this package in the benchmark's environment, given `variables()`."""
    return [str(BIN / "python"), "-m", module, *map(str, arguments)]


def variables() -> dict[str, str]:
    return {**os.environ, "PYTHONPATH": str(HOME.parent)}


def run(module: str, *arguments: object) -> str:
    """Run a module to its end and return what it printed."""
    done = subprocess.run(command(module, *arguments), env=variables(), capture_output=True, text=True)
    if done.returncode:
        raise BenchmarkError(f"{module} exited with {done.returncode}:\n{done.stderr[-4000:]}")
    return done.stdout
