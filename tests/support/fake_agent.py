"""Agents that stand where the HTTP transport would, for tests in virtual time."""

import asyncio
import json
from collections import defaultdict, deque

from tests.support import wire
from timekept.adapters.outbound.transport import Reply
from timekept.domain.run.answers import Failure

UNREACHABLE = Failure("unreachable", "no", "yes")
RESET = Failure("no_answer", "maybe", "yes")


def reply(body, status=200):
    return Reply(status, json.dumps(body).encode())


def captured_reply(name):
    capture = wire.captured(name)
    return reply(capture["body"], capture["http_status"])


class FakeAgent:
    """Honours idempotency keys. A job stays `in_progress` until `finish`, unless `starts_as` says otherwise."""

    def __init__(self, url, clock):
        self.url = url
        self.online = True
        self.starts_as = "in_progress"
        self.obeys_stop = True
        self.delays = defaultdict(float)  # Seconds, by action.
        self.scripted = defaultdict(deque)  # Replies to give instead, by action. The handler does not run.
        self.jobs = {}
        self.verdicts = defaultdict(dict)
        self.requests = []  # Each request's params, with its "headers" and the time "at" which it came.
        self._clock = clock

    def calls(self, action="job.start"):
        return [request for request in self.requests if request["action"] == action]

    def finish(self, job_id, status="completed"):
        assert job_id in self.jobs
        self.jobs[job_id] = status

    async def handle(self, headers, body):
        if not self.online:
            return UNREACHABLE
        params = json.loads(body)["params"]
        action, job_id = params["action"], params["job_id"]
        self.requests.append({**params, "headers": dict(headers), "at": self._clock()})
        answer = self.scripted[action].popleft() if self.scripted[action] else None
        if answer is None and action == "job.start":
            self.jobs.setdefault(job_id, self.starts_as)
        if (
            answer is None
            and action == "job.stop"
            and self.obeys_stop
            and self.jobs.get(job_id) == "in_progress"
        ):
            self.jobs[job_id] = "cancelled"
        await asyncio.sleep(self.delays[action])
        # Like the SDK's sample agent, it calls a job that it does not know completed.
        return answer or reply(
            wire.job_reply(job_id, self.jobs.get(job_id, "completed"), self.verdicts.get(job_id))
        )


class FakeNetwork:
    """Routes by port to anything with `handle(headers, body)`. No socket is opened."""

    def __init__(self):
        self._hosts = {}

    def add(self, make):
        port = 10_000 + len(self._hosts)
        self._hosts[port] = make(f"http://127.0.0.1:{port}")
        return self._hosts[port]

    async def post(self, url, headers, body):
        return await self._hosts[url.port].handle(headers, body) if url.port in self._hosts else UNREACHABLE

    async def close(self):
        pass
