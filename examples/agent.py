"""A Supervaizer agent that Timekept can schedule. docs/agents.md says how to run it."""

import asyncio
import os
import sys
from dataclasses import dataclass, field

import httpx
from supervaizer import Account, Agent, Server
from supervaizer.contracts import build_v2_agent_registration

SLUG = "reporter"


@dataclass
class Job:
    id: str
    status: str = "in_progress"
    verdicts: dict[str, str] = field(default_factory=dict)
    task: asyncio.Task | None = None


# Keep both in your database, with the key unique, so that they outlast a restart.
job_ids_by_key: dict[str, str] = {}
jobs: dict[str, Job] = {}


async def work(job, request):
    """Your agent's work goes here."""
    print(f"Job {job.id} began", flush=True)
    await asyncio.sleep(request.input.get("seconds", 1))
    suite = request.mission.metadata if request.mission else {}
    for scenario in suite.get("scenarios", []):
        job.verdicts[scenario] = "pass" if answer(scenario) else "fail"


def answer(question):
    return {"opening-hours": "Nine to five.", "returns": "Within 30 days."}.get(question)


async def run(job, request):
    try:
        await work(job, request)
        job.status = "completed"
    except Exception as error:
        print(f"Job {job.id} failed: {error!r}", flush=True)
        job.status = "failed"


async def start(request):
    # The same call can come twice, and the SDK passes both on. One key is one job.
    job_id = job_ids_by_key.setdefault(request.idempotency_key or request.job_id, request.job_id)
    if job_id not in jobs:
        job = jobs[job_id] = Job(job_id)
        job.task = asyncio.create_task(run(job, request))
    return reply(jobs[job_id], request)


async def sync(request):
    return reply(find(request.job_id), request)


async def stop(request):
    job = find(request.job_id)
    if job.task and job.task.cancel():
        job.status = "cancelled"
    return reply(job, request)


def find(job_id):
    return jobs.get(job_id) or Job(job_id, "failed")  # A job lost in a restart did not complete.


def reply(job, request):
    state = {
        "id": job.id,
        "status": job.status,
        "agent_slug": SLUG,
        "mission_id": request.mission_id,
        "source": {"type": "fresh_start"},
    }
    cases = [{"id": scenario, "metadata": {"verdict": verdict}} for scenario, verdict in job.verdicts.items()]
    return {"status": "ok", "job_state": {"job": state, "cases": cases}}


if __name__ == "__main__":
    if "SUPERVAIZE_API_KEY" not in os.environ:
        sys.exit("Load the variables that `timekept agent env` gives. See docs/agents.md.")
    handlers = {"job.start": start, "job.sync": sync, "job.stop": stop}
    registration = build_v2_agent_registration(
        agent_slug=SLUG,
        display_name="Reporter",
        a2ui_catalog_version="reporter.1",
        actions=list(handlers),
        job_policy={"sync": {"action": "job.sync"}},
        scheduled_start=True,
    )
    server = Server(
        agents=[Agent(name="Reporter", version="1.0", supervaizer_v2_registration=registration)],
        supervisor_account=Account(
            api_url=os.environ["SUPERVAIZE_API_URL"],
            workspace_id=os.environ["SUPERVAIZE_WORKSPACE_ID"],
            api_key=os.environ["SUPERVAIZE_API_KEY"],
        ),
    )
    for action, handler in handlers.items():
        server.register_v2_action(action, handler, agent_slug=SLUG)
    try:
        server.launch()
    except httpx.HTTPStatusError as refusal:
        sys.exit(f"The registration was refused: {refusal.response.text}")
    except httpx.TransportError:
        sys.exit(f"No answer from {os.environ['SUPERVAIZE_API_URL']}. Is `timekept serve` running?")
