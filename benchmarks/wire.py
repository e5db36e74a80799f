"""The agent protocol's messages, as far as the benchmarks need them."""

from datetime import UTC, datetime
from typing import Any

AGENT_SLUG = "reporter"
AGENT_API_KEY = "benchmark-controller-key"
SCHEDULES_PER_WORKSPACE = 5
TOKEN_HEADER = "X-Supervaize-Workspace-Authorization"

PEER_HEADERS = {
    "Content-Type": "application/json",
    "X-API-Key": AGENT_API_KEY,
    TOKEN_HEADER: "Bearer " + "x" * 500,  # About as long as a real token.
}


def workspace_of(number: int) -> str:
    return f"bench-{number // SCHEDULES_PER_WORKSPACE}"


def job_input(number: int) -> dict[str, Any]:
    """The number lets the stub tell schedules apart without trusting the sender's keys."""
    return {"topic": "sales", "number": number}


def job_start(number: int) -> dict[str, Any]:
    """The request that a peer sends for the day's occurrence of one schedule."""
    key = f"job-{number}-{datetime.now(UTC).date()}"
    workspace = workspace_of(number)
    return {
        "jsonrpc": "2.0",
        "id": key,
        "method": "supervaizer/action.invoke",
        "params": {
            "request_id": key,
            "actor": {"user_id": "benchmark"},
            "workspace": {"id": workspace},
            "mission_id": workspace,
            "agent_slug": AGENT_SLUG,
            "surface": "job.start",
            "action": "job.start",
            "job_id": key,
            "idempotency_key": key,
            "input": job_input(number),
        },
    }


def job_reply(request: dict[str, Any], status: str) -> dict[str, Any]:
    """An agent's answer to `job.start`, `job.sync` or `job.stop`."""
    params = request["params"]
    effect = "job.started" if params["action"] == "job.start" else "job.synced"
    job = {
        "id": params["job_id"],
        "agent_slug": params["agent_slug"],
        "mission_id": params["mission_id"],
        "status": status,
        "source": {"type": "fresh_start"},
    }
    return {
        "jsonrpc": "2.0",
        "id": request["id"],
        "result": {
            "status": "ok",
            "effects": [{"type": effect, "job_id": job["id"], "status": status}],
            "job_state": {"job": job, "cases": []},
        },
    }
