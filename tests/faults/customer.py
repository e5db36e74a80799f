"""A client that issues commands all through the run, and remembers each that was acknowledged."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx

from tests.support.deployment import PATIENCE, Workspace

# Seconds between occurrences, and the job's input: a quick job, a slow handler, a job that outlasts its interval.
STEADY = [(1, {}), (1, {"takes": 0.4}), (2, {"lasts": 2.5}), (3, {})]
_MAX_SCHEDULES = 4
_PAUSE_SECONDS = 0.2


class Acknowledged(NamedTuple):
    event: str  # The event that must record it.
    subject: str | int  # A schedule's id, a run's id, or the size of a grant.


class Customer:
    """A command without an answer is repeated on any node under the same Idempotency-Key, as the API advises."""

    def __init__(self, rig, seed):
        self.workspace = Workspace(rig.nodes[0], rig.agent, metered=True, schedule_limit=20)
        self.acknowledged = []
        self.repeats = 0
        self._nodes = rig.nodes
        self._chance = random.Random(seed)
        self._sent = 0
        self._paused = {}  # Of the schedules that come and go.
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._grant(1_000_000)
        self._steady = [self._create(seconds, input) for seconds, input in STEADY]
        self._working = self._thread.submit(self._work)

    def stop(self):
        self._stopping.set()
        self._thread.shutdown()

    def finish(self):
        """Stops, and cancels every schedule so that the history comes to an end."""
        self.stop()
        self._working.result()
        for schedule in (*self._steady, *self._paused):
            self._change(schedule, "cancel", "cancelled")

    def _work(self):
        commands = [self._start_now, self._add_or_cancel, self._toggle, lambda: self._grant(self._sent)]
        while not self._stopping.wait(_PAUSE_SECONDS):
            self._chance.choice(commands)()

    def _start_now(self):
        run = self._send("runs", self.workspace.job(takes=self._chance.choice([0, 0.3])))
        self.acknowledged.append(Acknowledged("run.declared", run["id"]))

    def _add_or_cancel(self):
        if len(self._paused) < _MAX_SCHEDULES:
            self._paused[self._create(self._chance.randint(1, 3), {})] = False
        else:
            oldest = next(iter(self._paused))
            self._change(oldest, "cancel", "cancelled")
            del self._paused[oldest]

    def _toggle(self):
        if self._paused:
            schedule = self._chance.choice(list(self._paused))
            self._change(
                schedule, *(("resume", "resumed") if self._paused[schedule] else ("pause", "paused"))
            )
            self._paused[schedule] = not self._paused[schedule]

    def _create(self, seconds, input):
        body = {**self.workspace.job(**input), "calendar": {"kind": "interval", "seconds": seconds}}
        schedule = self._send("schedules", body)["id"]
        self.acknowledged.append(Acknowledged("schedule.created", schedule))
        return schedule

    def _change(self, schedule, command, event):
        self._send(f"schedules/{schedule}/{command}")
        self.acknowledged.append(Acknowledged(f"schedule.{event}", schedule))

    def _grant(self, runs):
        self._send("grants", {"runs": runs, "source": "grant"})
        self.acknowledged.append(Acknowledged("workspace.runs_granted", runs))

    def _send(self, path, body=None):
        self._sent += 1
        options = {"headers": {"Idempotency-Key": f"{self.workspace.id}-{self._sent}"}, "timeout": 2}
        deadline = time.monotonic() + 2 * PATIENCE
        while time.monotonic() < deadline:
            try:
                response = self.workspace.send(path, body, self._chance.choice(self._nodes), **options)
            except httpx.TransportError:
                response = None
            if response and response.status_code != 503:
                assert response.is_success, f"POST {path}: {response.text}"
                return response.json()
            self.repeats += 1
            time.sleep(0.05)
        raise AssertionError(f"no node answered POST {path}")
