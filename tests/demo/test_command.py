"""`timekept demo` as a person runs it."""

import re
import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.support.node import TIMEKEPT, clean_environment
from tests.support.processes import LOOPBACK, Process, free_port, is_listening


@contextmanager
def demo(folder, *options, **variables):
    """Its temporary files go to `folder`/tmp, which is its working directory too."""
    scratch = folder / "tmp"
    scratch.mkdir()
    environment = clean_environment(TMPDIR=str(scratch), **variables)
    process = Process([TIMEKEPT, "demo", *options], folder / "output", env=environment, cwd=scratch)
    try:
        yield process
    finally:
        process.stop(signal.SIGKILL)


def paste(commands, folder):
    """Into a shell that knows nothing of this environment."""
    script = "\n".join(["set -e", *commands])
    shell = subprocess.run(
        ["sh", "-c", script], env={"PATH": "/usr/bin:/bin"}, cwd=folder, capture_output=True, text=True
    )
    assert shell.returncode == 0, shell.stderr
    return shell.stdout


def test_it_tells_the_story_and_its_advice_works_and_ctrl_c_leaves_nothing(tmp_path):
    somebodys_service = {
        "TIMEKEPT_DATABASE": f"postgresql://{LOOPBACK}:{free_port()}/real",
        "TIMEKEPT_PUBLIC_URL": f"http://{LOOPBACK}:{free_port()}",
        "TIMEKEPT_ROLES": "api",
    }
    with demo(tmp_path, **somebodys_service) as process:
        process.wait_for(lambda: "Ctrl-C" in process.output, 150, "the end of the story")
        told = process.output

        labels = re.findall(r"^  \d\d:\d\d:\d\d  (\w+)", told, re.MULTILINE)
        # The last report and the last pause may come in either order.
        assert re.search("fired.*skipped.*paused.*resumed.*fired(?=.*regressed).*paused", " ".join(labels))
        assert "no runs left" in told

        link = re.search(r"http://\S+/sign-in/\S+", told)[0]
        with httpx.Client(follow_redirects=True, trust_env=False, timeout=30) as browser:
            page = browser.get(link)
        assert (page.status_code, page.url.path) == (200, "/workspaces/shop/agents/support-bot")

        commands = re.findall(r"^  ((?:export|timekept) .*)", told, re.MULTILINE)
        printed = paste(commands, tmp_path)
        assert 'Expected "30 days"' in printed
        assert "still going" in printed

        assert process.stop(signal.SIGINT) == 0
        assert process.output.strip() == told.strip()
    assert list((tmp_path / "tmp").iterdir()) == []
    assert not is_listening(page.url.port)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_check_that_is_cut_short_fails_and_leaves_nothing(tmp_path, number):
    with demo(tmp_path, "--once") as process:
        process.wait_for(lambda: "nightly" in process.output)

        assert process.stop(number) == 1
        assert process.output.endswith("Error: The demo was stopped before its checks.\n")
    assert list((tmp_path / "tmp").iterdir()) == []
