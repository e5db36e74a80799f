"""The rules as agents see them, which the log cannot show. Each call and each new job is checked at once."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from hashlib import sha256

_TIME_TO_SEE_SECONDS = 2  # A call that was let through just before may take this long to leave its node.
_PROMPT_SECONDS = 6  # Covers a question to the agent, or the wait for a lost message.
_STOPPED = ("cancelled", "timed_out", "unconfirmed")
_ROUNDING = timedelta(milliseconds=1)


@dataclass(slots=True)
class Call:
    at: float
    key: str | None
    has_failed: bool = False


class Calls:
    def __init__(self, world):
        self.starts = defaultdict(list)  # By run.
        self.jobs = {}
        self.digest = sha256()
        self._world = world
        self._runs_by_key = {}
        self._inputs = {}  # By line of schedules.
        self._running = defaultdict(list)
        self._counted_jobs = Counter()

    def sent(self, process, params):
        world, id = self._world, params["request_id"]
        call = Call(world.loop.time(), params.get("idempotency_key"))
        self.digest.update(f"{call.at} {process.node.number} {params['action']} {id}".encode())
        world.trace(process, id, params["action"])
        if id not in world.history.runs:
            world.broke("declared before it is called", f"run {id} is not in the log")
        elif params["action"] == "job.start":
            self._check_key(id, call)
            self._check_time(id, call, process)
            self._check_repeat(id)
            line = world.history.runs[id].line
            if line and self._inputs.setdefault(line, params["input"]) != params["input"]:
                world.broke("the input is untouched", f"run {id} got {params['input']}")
            self.starts[id].append(call)
        elif params["action"] == "job.stop" and id in self.jobs and self.jobs[id].id == params["job_id"]:
            world.history.runs[id].owes_stop = False
        return call

    def job_began(self, job):
        world, run = self._world, self._world.history.runs[job.run_id]
        world.trace(None, job.run_id, "the job begins")
        if self.jobs.setdefault(job.run_id, job) is not job:
            world.broke("one job for a run", f"run {job.run_id} has two")
        self.check_against_its_job(job.run_id)
        self._counted_jobs[run.workspace] += run.is_counted
        if self._counted_jobs[run.workspace] > world.history.granted[run.workspace]:
            world.broke("within the allowance", f"{run.workspace} has had more jobs than it was granted")
        if run.line:
            others = [each for each in self._running[run.line] if each.is_running]
            self._running[run.line] = [*others, job]
            for other in others:
                both = (run, world.history.runs[other.run_id])
                if not any(each.ending and not each.is_confirmed for each in both):
                    world.broke("no overlap", f"the jobs of {other.run_id} and {job.run_id} run together")

    def check_against_its_job(self, id):
        run, job = self._world.history.runs[id], self.jobs.get(id)
        if job is None:
            if run.ending in ("completed", "failed"):
                self._world.broke("a confirmed end is true", f"run {id} is {run.ending}, and has no job")
        elif run.was_given_back or run.ending == "failed_to_start":
            self._world.broke("a run with a job counts", f"run {id} was given back or failed to start")
        elif run.is_confirmed and job.status != ("cancelled" if run.ending in _STOPPED else run.ending):
            self._world.broke(
                "a confirmed end is true", f"run {id} is {run.ending}, and its job {job.status}"
            )

    def check_decision(self, event, schedule):
        """With no fault to blame, a decision is prompt, and a skip is for a job that is going now."""
        world = self._world
        if not world.is_calm:
            return
        if event.at - event.due_at > timedelta(seconds=schedule.spread_seconds + _PROMPT_SECONDS):
            world.broke("on time without a fault", f"{event.due_at} was decided at {event.at}")
        job = self.jobs.get(vars(event).get("blocking_run_id"))
        had_time_to_ask = job and not schedule.spread_seconds and job.can_be_asked_about
        if had_time_to_ask and not job.is_running and world.loop.time() - job.ended_at > 1.5:
            world.broke("a skip is for a running job", f"the job of {job.run_id} had ended")

    def _check_key(self, id, call):
        earlier = self.starts[id]
        if (earlier and earlier[0].key != call.key) or self._runs_by_key.setdefault(call.key, id) != id:
            self._world.broke("one key for a run", f"run {id} was sent under {call.key}")

    def _check_time(self, id, call, process):
        world, run = self._world, self._world.history.runs[id]
        # A clock that is behind the one that fired, or has stepped back since, is not held against the call.
        behind = max(run.clock_ahead - world.clock_ahead(process), timedelta())
        if process.node.clock() + behind + _ROUNDING < run.start_at:
            world.broke(
                "nothing early", f"run {id} is for {run.start_at}, and was sent at {process.node.clock()}"
            )
        if world.is_calm and process.node.clock() - run.start_at > timedelta(seconds=2 * _PROMPT_SECONDS):
            world.broke("on time without a fault", f"run {id} for {run.start_at} was sent late")
        if run.barred_at and call.at > max(run.barred_at, process.frozen_until) + _TIME_TO_SEE_SECONDS:
            rule = "no start after a withdrawal" if run.was_withdrawn else "no start after the end"
            world.broke(rule, f"run {id} was sent {call.at - run.barred_at:.1f} s after it")

    def _check_repeat(self, id):
        earlier = self.starts[id]
        is_calm = earlier and self._world.faults.disturbed_until < earlier[0].at - _TIME_TO_SEE_SECONDS
        if is_calm and not earlier[-1].has_failed:
            self._world.broke("one call without a fault", f"run {id} was sent again")
