"""What is timed on a full store. Each measure yields lines of a name and a figure."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlencode

import httpx

from benchmarks import instants, machine, wire
from benchmarks.caller import Caller, spread
from benchmarks.fleet import Fleet
from benchmarks.scale.seeding import BIG, VETERAN_NUMBER, Seeded
from benchmarks.servers import Stub, Timekept

Lines = Iterator[tuple[str, str]]
W = f"/v1/workspaces/{BIG}"
_LONE_SCHEDULES, _NEWCOMER_NUMBER, _CREATES = 200, -2, 10_000


@dataclass(frozen=True)
class Stage:
    service: Timekept
    stub: Stub
    seeded: Seeded
    api: Caller

    def schedule(self, calendar: dict[str, object], number: int) -> dict[str, str]:
        body = {"agent": wire.AGENT_SLUG, "calendar": calendar, "input": wire.job_input(number)}
        return self.api.call("POST", f"{W}/schedules", body)

    def arrivals(self, number: int) -> list[float]:
        return [at for at, found, _ in self.stub.get_json("/log")["starts"] if found == number]


def idle(stage: Stage) -> Lines:
    time.sleep(3)
    before, seconds = machine.cpu_seconds(stage.service.pid), 20
    time.sleep(seconds)
    yield "Idle CPU", f"{(machine.cpu_seconds(stage.service.pid) - before) / seconds:.2%} of a core"
    yield "Memory", f"{machine.peak_memory_mb(stage.service.pid):.0f} MB"


def lone(stage: Stage) -> Lines:
    first = datetime.now(UTC) + timedelta(seconds=3)
    due = {1 + index: first + index * timedelta(milliseconds=103) for index in range(_LONE_SCHEDULES)}
    for number, due_at in due.items():
        stage.schedule({"kind": "once", "at": due_at.isoformat()}, number)
    instants.sleep_until(max(due.values()).timestamp() + 1)
    arrived = {number: at for at, number, _ in stage.stub.get_json("/log")["starts"]}
    yield (
        "A lone schedule's lateness",
        spread([arrived[number] - at.timestamp() for number, at in due.items()]),
    )


def veteran(stage: Stage) -> Lines:
    old = stage.api.call("POST", f"{W}/schedules/{stage.seeded.veteran}/resume")
    instants.sleep_until(_timestamp(old["next_due_at"]) + 0.5)  # So that the two never share a commit.
    new = stage.schedule({"kind": "interval", "seconds": 1}, _NEWCOMER_NUMBER)
    time.sleep(20)
    for name, schedule, number in (
        ("a tenth of the runs", old, VETERAN_NUMBER),
        ("none", new, _NEWCOMER_NUMBER),
    ):
        stage.api.call("POST", f"{W}/schedules/{schedule['id']}/pause")
        lateness = [(at - _timestamp(schedule["next_due_at"])) % 1 for at in stage.arrivals(number)]
        yield f"Lateness with {name} behind it", spread(lateness)


def reads(stage: Stage) -> Lines:
    schedule, middle = f"schedules/{stage.seeded.veteran}", stage.seeded.events // 3
    created_at = stage.api.call("GET", f"{W}/{schedule}")["created_at"]
    later = datetime.fromisoformat(created_at) + timedelta(minutes=10)
    for path in (
        f"agents/{wire.AGENT_SLUG}",
        "runs",
        f"runs?cursor={middle}",
        "runs?limit=1000",
        f"runs?agent={wire.AGENT_SLUG}&status=failed",
        f"runs?schedule={stage.seeded.veteran}",
        f"runs?schedule={stage.seeded.veteran}&status=failed",
        "runs?started_by=person",
        "runs?started_by=schedule",
        "schedules",
        schedule,
        f"{schedule}/occurrences",
        f"{schedule}/why?{urlencode({'at': later.isoformat()})}",
        "occurrences?outcome=skipped",
        "occurrences?reason=previous_run_unconfirmed",
        "events?limit=100",
    ):
        yield f"GET W/{path.replace(stage.seeded.veteran, 'ID')[:60]}", spread(stage.api.times(f"{W}/{path}"))
    for path in ("/v1/workspaces", "/v1/status", "/metrics"):
        yield f"GET {path}", spread(stage.api.times(path))


def pages(stage: Stage) -> Lines:
    browser = Caller(stage.service, {"Cookie": _sign_in(stage.service)})
    run = stage.api.call("GET", f"{W}/runs?limit=1")["items"][0]["id"]
    home = f"/workspaces/{BIG}"
    for name, path in {
        "agent": f"{home}/agents/{wire.AGENT_SLUG}",
        "run": f"{home}/runs/{run}",
        "history": f"{home}/schedules/{stage.seeded.veteran}",
        "workspace": home,
        "admin": "/admin",
    }.items():
        yield f"The {name} page", spread(browser.times(path, 10))


def commands(stage: Stage) -> Lines:
    program = Path(sys.executable).with_name("timekept")
    variables = os.environ | {"TIMEKEPT_URL": stage.service.url, "TIMEKEPT_KEY": stage.service.admin_key}
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled.
    for words in ("--help", f"run list --workspace {BIG}", f"agent show {wire.AGENT_SLUG} --workspace {BIG}"):
        seconds = []
        for _ in range(11):
            began = time.monotonic()
            subprocess.run([program, *words.split()], env=variables, check=True, capture_output=True)
            seconds.append(time.monotonic() - began)
        yield f"timekept {words}", spread(seconds[1:])


def creates(stage: Stage) -> Lines:
    fleet = Fleet(stage.service, stage.stub.url)
    fleet.add_workspaces(range(_CREATES))
    yield (
        "Creates from 32 clients",
        f"{fleet.add_schedules(range(_CREATES), instants.far_away()):,.0f} a second",
    )


def rebuild(stage: Stage) -> Lines:
    began = time.monotonic()
    status = stage.api.call("POST", "/v1/projections/rebuild")
    while any(reader["rebuilt_to"] is not None for reader in status["readers"]):
        time.sleep(0.5)
        status = stage.api.call("GET", "/v1/status")
    yield "A rebuild of every view", f"{status['head'] / (time.monotonic() - began):,.0f} events a second"


MEASURES = {each.__name__: each for each in (idle, lone, veteran, reads, pages, commands, creates, rebuild)}


def _timestamp(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _sign_in(service: Timekept) -> str:
    """The session's cookie."""
    with httpx.Client(base_url=service.url, trust_env=False) as browser:
        csrf = re.findall(r'name="csrf" value="([^"]+)"', browser.get("/sign-in").text)[0]
        browser.post("/sign-in", data={"csrf": csrf, "key": service.admin_key})
        return "; ".join(f"{name}={value}" for name, value in browser.cookies.items())
