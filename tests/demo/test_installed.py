"""An installed Timekept is complete: its demo passes in a new environment, outside the checkout."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.node import clean_environment

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).parent / "uv"


def run(*command, cwd):
    environment = clean_environment()
    for name in ("PYTHONPATH", "VIRTUAL_ENV", "GIT_DIR", "GIT_INDEX_FILE"):
        environment.pop(name, None)
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository_of_the_working_tree(folder):
    """Building in the checkout would litter it, and its last commit is not what is being tested."""
    run("git", "init", "--quiet", "source", cwd=folder)
    source = folder / "source"
    run("git", f"--work-tree={ROOT}", "add", "--all", cwd=source)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", *identity, "commit", "--quiet", "--no-verify", "--message", "Snapshot", cwd=source)
    run("git", "checkout-index", "--all", cwd=source)
    return source


def demo_installed_from(requirement, folder):
    folder.mkdir()
    run(UV, "venv", "--quiet", "--python", sys.executable, "env", cwd=folder)
    pins = ROOT / "requirements" / "runtime.txt"
    run(UV, "pip", "install", "--quiet", "--python", "env", "--constraints", pins, requirement, cwd=folder)
    return run(folder / "env" / "bin" / "timekept", "demo", "--once", cwd=folder)


@pytest.mark.timeout(600)
def test_the_demo_passes_when_installed_from_a_wheel_and_from_a_git_url(tmp_path):
    source = repository_of_the_working_tree(tmp_path)
    run(
        UV,
        "build",
        "--quiet",
        "--wheel",
        "--python",
        sys.executable,
        "--out-dir",
        "dist",
        source,
        cwd=tmp_path,
    )
    [wheel] = (tmp_path / "dist").glob("*.whl")

    with ThreadPoolExecutor() as side_by_side:  # Each demo mostly waits.
        requirements, folders = [wheel, f"git+{source.as_uri()}"], [tmp_path / "wheel", tmp_path / "git"]
        outputs = list(side_by_side.map(demo_installed_from, requirements, folders))

    assert [output.splitlines()[-1] for output in outputs] == ["All checks passed."] * 2
