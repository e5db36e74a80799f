"""An agent on the unmodified Supervaizer SDK, in production mode. sdk.py runs it in the SDK's environment.

Its connection to Studio comes from the SDK's own environment variables. TEST_AGENT holds the test's switches.
"""

import asyncio
import json
import os
import time
from datetime import UTC, datetime
from pathlib import Path

from supervaizer import Account, Agent, EntityStatus, Job, JobContext, JobResponse, Server
from supervaizer.contracts import build_v2_agent_registration
from supervaizer.event import JobFinishedEvent

SWITCHES = json.loads(os.environ["TEST_AGENT"])
SLUG = SWITCHES["slug"]
NAME = SLUG.replace("-", " ").title()

account = Account(
    workspace_id=os.environ["SUPERVAIZE_WORKSPACE_ID"],
    api_key=os.environ["SUPERVAIZE_API_KEY"],
    api_url=os.environ["SUPERVAIZE_API_URL"],
)
statuses = {}
working = {}


async def start(request):
    statuses[request.job_id] = "in_progress"
    await asyncio.sleep(SWITCHES["start_seconds"])
    if SWITCHES["job_seconds"] == 0:
        await work(request)
    else:
        working[request.job_id] = asyncio.create_task(work(request))
    return reply("job.started", request)


async def sync(request):
    return reply("job.synced", request)


async def stop(request):
    if task := working.pop(request.job_id, None):
        task.cancel()
    statuses[request.job_id] = "cancelled"
    return reply("job.stopped", request)


async def work(request):
    if SWITCHES["job_seconds"] is None:
        status = await status_from_the_test(request.job_id)
    else:
        await asyncio.sleep(SWITCHES["job_seconds"])
        status = SWITCHES["outcome"]
    statuses[request.job_id] = status
    if SWITCHES["send_events"]:
        await announce_end(request, EntityStatus(status))


async def status_from_the_test(job_id):
    while not (status := json.loads(Path("endings.json").read_text()).get(job_id)):  # noqa: ASYNC110, ASYNC240
        await asyncio.sleep(0.02)
    return status


async def announce_end(request, status):
    context = JobContext(
        workspace_id=request.workspace.id,
        job_id=request.job_id,
        started_by=request.actor.user_id,
        started_at=datetime.now(UTC),
        mission_id=request.mission_id,
        mission_name=request.mission_id,
    )
    job = Job(id=request.job_id, name=NAME, agent_name=NAME, status="in_progress", job_context=context)
    job.add_response(JobResponse(job_id=job.id, status=status, message=f"The job is {status.value}"))
    await account.send_event(job, JobFinishedEvent(job, account))
    print(f"Announced {job.id}")


def reply(effect, request):
    status = statuses.get(request.job_id, "failed")  # A restart loses the jobs.
    job = {
        "id": request.job_id,
        "agent_slug": SLUG,
        "mission_id": request.mission_id,
        "status": status,
        "source": {"type": "fresh_start"},
    }
    effects = [{"type": effect, "job_id": request.job_id, "status": status}]
    return {"status": "ok", "effects": effects, "job_state": {"job": job}}


class RequestLog:
    """Records each POST as it was sent, before the SDK parses or refuses it, and then the reply."""

    def __init__(self, app):
        self.app = app

    async def __call__(self, scope, receive, send):
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        body, answer = bytearray(), bytearray()

        async def receive_and_record():
            message = await receive()
            if message["type"] == "http.request":
                body.extend(message["body"])
                if not message.get("more_body"):
                    headers = {name.decode(): value.decode() for name, value in scope["headers"]}
                    record("requests.jsonl", path=scope["path"], headers=headers, body=body.decode())
            return message

        async def send_and_record(message):
            answer.extend(message.get("body", b""))
            if message["type"] == "http.response.body" and not message.get("more_body"):
                record("replies.jsonl", path=scope["path"], body=answer.decode())
            await send(message)

        return await self.app(scope, receive_and_record, send_and_record)


def record(file, **entry):
    with open(file, "a") as log:
        log.write(json.dumps({"at": time.time(), **entry}) + "\n")


def main():
    actions, scheduled_start = SWITCHES["actions"], SWITCHES["scheduled_start"]
    registration = build_v2_agent_registration(
        agent_slug=SLUG,
        display_name=NAME,
        a2ui_catalog_version=f"{SLUG}.1",
        actions=actions,
        job_policy={"sync": {"action": "job.sync"} if "job.sync" in actions else None},
        **({} if scheduled_start is None else {"scheduled_start": scheduled_start}),
    )
    agent = Agent(name=NAME, version="1.0", supervaizer_v2_registration=registration)
    server = Server(agents=[agent], supervisor_account=account)
    handlers = {"job.start": start, "job.sync": sync, "job.stop": stop}
    for action in actions:
        server.register_v2_action(action, handlers[action], agent_slug=SLUG)
    server.app.add_middleware(RequestLog)
    server.launch()


if __name__ == "__main__":
    main()
