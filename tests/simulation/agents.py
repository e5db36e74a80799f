"""Honest agents: they honour keys, and say only what is so. What they send may be late, repeated or lost."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import orjson

from tests.support import wire
from timekept.adapters.outbound.transport import Reply
from timekept.adapters.supervaizer import studio
from timekept.application.use_cases import runs

SCENARIOS = ("greet", "refund", "escalate", "close")
_ACTIONS = (*[wire.ALL_ACTIONS] * 4, ("job.start",), ("job.start", "job.sync"), ("job.start", "job.stop"))
_NO_SUCH_JOB = Reply(200, orjson.dumps({"jsonrpc": "2.0", "id": "1", "error": {"code": -32603}}))


@dataclass(slots=True)
class Job:
    id: str
    run_id: str
    can_be_asked_about: bool
    status: str = "in_progress"
    ended_at: float | None = None
    verdicts: dict = field(default_factory=dict)

    @property
    def is_running(self):
        return self.status == "in_progress"


class Agent:
    def __init__(self, world, workspace, slug, *, is_quick=False):
        """A quick one has every action, and ends nearly all jobs within its reply."""
        self.workspace, self.slug = workspace, slug
        self.offline_until = 0.0
        self._world, self._is_quick = world, is_quick
        self._chance = chance = world.plan.chance(f"agent {workspace} {slug}")
        self.mishaps = 0.01 if is_quick else world.plan.chance("mishaps").choice([0.03, 0.15, 0.4, 0.7])
        self._port = 10_000 + len(world.agents)
        world.agents[self._port] = self
        self._actions = wire.ALL_ACTIONS if is_quick else chance.choice(_ACTIONS)
        self._timeout = chance.choice([None, 8, 30])
        self._at_once = 0.98 if is_quick else 0.3
        self._names_its_jobs = not is_quick and chance.random() < 0.25
        self._obeys_stop = chance.random() < 0.8
        self._by_key, self._by_id = {}, {}
        self._registrations = 0

    async def register(self, *, scheduled_start=True):
        self._registrations += 1
        if self._world.faults.are_on and not self._is_quick and self._chance.random() < 0.2:
            self._actions = self._chance.choice(_ACTIONS)
        version = f"{self.workspace}.{self.slug}.{self._registrations}"
        event = wire.registration(
            f"http://127.0.0.1:{self._port}",
            self.slug,
            scheduled_start=scheduled_start,
            actions=self._actions,
            timeout=self._timeout,
            version=version,
        )
        if await self._tell(partial(studio.receive, event=studio.AgentEvent(**event))):
            self._world.commands.registrations.append(version)

    def handle(self, params):
        if params["action"] == "job.start":
            job = self._by_key.get(params["idempotency_key"]) or self._begin(params)
        elif (job := self._by_id.get(params["job_id"])) is None:
            return _NO_SUCH_JOB
        elif params["action"] == "job.stop" and self._obeys_stop:
            self._end(job, "cancelled")
        return Reply(200, orjson.dumps(wire.job_reply(job.id, job.status, job.verdicts)))

    def _begin(self, params):
        chance, later = self._chance, self._world.loop.call_later
        id = f"job-{self._port}-{len(self._by_id)}" if self._names_its_jobs else params["job_id"]
        job = self._by_key[params["idempotency_key"]] = self._by_id[id] = Job(
            id, params["request_id"], "job.sync" in self._actions
        )
        self._world.calls.job_began(job)
        scenarios = params["mission"]["metadata"]["scenarios"] if "mission" in params else []
        ending = "completed" if chance.random() < 0.85 else "failed"
        if chance.random() < self._at_once and not scenarios:
            job.status, job.ended_at = ending, self._world.loop.time()
            return job
        seconds = chance.choice([0.001, 0.3, 2, 5, 12, 25]) * chance.uniform(0.5, 1)
        for part in (scenarios[:2], scenarios[2:]) if scenarios else ():
            later(chance.uniform(0, seconds), self._grade, job, part)
        later(seconds, self._end, job, ending)
        return job

    def _grade(self, job, scenarios):
        if job.is_running:
            verdicts = {name: self._chance.choice(["pass", "pass", "fail", "error"]) for name in scenarios}
            job.verdicts |= verdicts
            self._post(partial(self._send_slice, job, verdicts))

    def _end(self, job, status):
        if job.is_running:
            job.status, job.ended_at = status, self._world.loop.time()
            event = studio.AgentEvent(**wire.job_event(job.id, status))
            self._post(partial(self._tell, partial(studio.receive, event=event)))

    async def _send_slice(self, job, verdicts):
        body = runs.Results(verdicts=[{"scenario": name, "verdict": each} for name, each in verdicts.items()])
        if await self._tell(partial(runs.take_results, id=job.run_id, body=body)):
            self._world.commands.slices.append((job.run_id, verdicts))

    def _post(self, send):
        async def after(seconds):
            await asyncio.sleep(seconds)
            await send()

        fate = self._chance.choice(["news lost", "news late", "news repeated", None, None, None])
        if fate:
            self._world.faults.struck[fate] += 1
        for seconds in {"news lost": [], "news late": [7], "news repeated": [0, 3], None: [0]}[fate]:
            self._world.spawn(after(seconds))

    async def _tell(self, operation):
        return await self._world.commands.as_agent(self.workspace, operation)
