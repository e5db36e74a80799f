"""The largest files that the service writes verify, and no other file takes more memory than those do."""

import json
import resource
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import orjson
import pytest

from tests.audit.signed import _KEY, JWKS, History, signed
from tests.cli.terminal import Terminal
from tests.support.node import TIMEKEPT
from tests.support.prompt_agent import Listener
from timekept.application.audit import chain
from timekept.application.audit.chain import base64url, header_line

HEADER = header_line("acme", 1) + b"\n"
MEMORY = 1_500_000_000
VERIFY = "audit verify file --jwks keys"


@pytest.fixture(autouse=True)
def _files(_blank_surroundings):
    Path("keys").write_text(json.dumps(JWKS))
    save("good", History().events)
    yield
    Path("file").unlink(missing_ok=True)  # pytest keeps its folders, and this file is large.


def save(name, events):
    Path(name).write_bytes(b"\n".join(signed(events, len(events))))


def capped(command):
    """What a command prints with 1.5 GB of address space, and `file` as standard input."""
    with Path("file").open("rb") as input:
        done = subprocess.run(
            [TIMEKEPT, *command.split()],
            stdin=input,
            capture_output=True,
            text=True,
            timeout=120,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY)),
        )
    printed = done.stdout + done.stderr
    assert (done.returncode, "Traceback" in printed) == (0 if printed.startswith("OK.") else 1, False), (
        printed
    )
    return printed


def event_of(item, count):
    return b'{"sequence":1,"hash":"","event":{"id":[%b0]}}\n' % (item * count)


def report_of(details):
    """Of a suite with the most scenarios, whose ids fill a request."""
    ids = [f"{number:0100}" for number in range(10_000)]
    verdicts = [{"scenario": id, "verdict": "fail", "detail": details} for id in ids]
    facts = {"workspace": "acme", "run_id": "r", "reported_at": "2027-03-01T06:00:00Z"}
    report = {**facts, "comparison": {"regressed": ids}, "verdicts": verdicts}
    seal = {"alg": "EdDSA", "kid": JWKS["keys"][0]["kid"], "signed_at": facts["reported_at"]}
    signature = base64url(_KEY.sign(chain.report_message(report, seal["signed_at"])))
    return {**report, "seal": {**seal, "signature": signature}}


@pytest.mark.parametrize(
    "command",
    [
        VERIFY,
        "audit verify - --jwks keys",
        "audit verify good --jwks keys --since file",
        "audit replay file --as-of now",
    ],
)
def test_a_line_of_60_mb_is_refused_wherever_an_export_is_read(command):
    Path("file").write_bytes(HEADER + event_of(b"{},", 20_000_000))
    assert "Line 2: The line is over the limit of 32 MiB" in capped(command)


def test_a_line_over_the_limit_is_refused_when_a_service_sends_it():
    with Listener(lambda _: (200, {}, HEADER + b"x" * (33 << 20))) as service:
        error = Terminal(URL=service.url, KEY="k").error("audit replay --workspace acme --as-of now")
    assert "over the limit of 32 MiB" in error


@pytest.mark.parametrize("start", [HEADER, b""], ids=["export", "report"])
@pytest.mark.parametrize("item", [b"{},", b"1,", b'""'])
def test_millions_of_small_values_under_the_limit_are_refused(start, item):
    Path("file").write_bytes(start + event_of(item, 30_000_000 // len(item)))
    assert "over the limit of 500,000 values" in capped(VERIFY)


def test_an_event_whose_every_value_is_wrong_is_refused():
    save("file", History().add("run.reported", "r", verdicts=[{}] * 499_000).events)
    assert "cannot be read" in capped(VERIFY)


def test_a_string_that_fills_a_report_is_refused():
    Path("file").write_bytes(b'{"seal":"' + "😀".encode() + b"a" * 250_000_000 + b'"}')
    assert "a string over the limit of 1 MiB" in capped(VERIFY)


def test_a_report_of_more_text_than_any_run_has_is_refused():
    """One emoji makes Python keep four bytes for each character of its string."""
    Path("file").write_bytes(b'{"seal":[%b0]}' % (f'"😀{"a" * 1_000_000}",'.encode() * 250))
    assert "over the limit of 50,000,000 characters" in capped(VERIFY)


def test_a_file_that_never_ends_is_refused():
    Path("file").touch()
    assert "limit of 256 MiB for a report" in capped("audit verify /dev/zero --jwks keys")
    assert "limit of 32 MiB" in capped("audit verify good --jwks keys --since /dev/zero")
    assert "limit of 4 MiB" in capped("audit verify good --jwks /dev/zero")


@pytest.mark.parametrize("details", ["😀" * 4000, "😀" + "\x1b" * 3999], ids=["emoji", "escapes"])
def test_the_largest_report_verifies(details):
    Path("file").write_bytes(orjson.dumps(report_of(details)))
    assert capped(VERIFY).startswith("OK.")


def test_a_number_out_of_range_cannot_stand_in_for_a_null():
    Path("file").write_bytes(orjson.dumps(report_of(None)).replace(b"null", b"1e999"))
    assert capped(VERIFY).startswith("FAILED.")


def test_a_correction_that_lists_very_many_times_is_read():
    start = datetime(2027, 3, 1, 1, tzinfo=UTC)
    times = [(start + timedelta(hours=hours)).isoformat() for hours in range(100_000)]
    history = History().add("schedule.corrected", was_decided_until=times[-1], already_fired=times)
    save("file", history.events)
    assert Terminal().json("audit replay file --jwks keys --as-of '2027-03-02 00:00'")["events"] == len(
        history.events
    )
