"""Messages of the Supervaizer protocol, from the captures in tests/data/wire."""

import json
from pathlib import Path

_CAPTURES = Path(__file__).parent.parent / "data" / "wire"
ALL_ACTIONS = ("job.start", "job.sync", "job.stop")


def captured(name):
    return json.loads((_CAPTURES / f"{name}.json").read_text())


def registration(
    url,
    slug="reporter",
    *,
    scheduled_start=True,
    actions=ALL_ACTIONS,
    api_key="agent-api-key",
    timeout=None,
    version="1.0.0",
):
    """`scheduled_start=None` leaves the key out."""
    event = captured("server.register.scheduled")
    event["details"] |= {"url": url, "api_key": api_key}
    agent = event["details"]["agents"][0]
    agent |= {"slug": slug, "name": slug.title(), "version": version}
    v2 = agent["supervaizer_v2"]
    v2["capabilities"]["actions"] = [{"id": action, "mutating": True, "scope": "job"} for action in actions]
    v2["capabilities"]["scheduled_start"] = scheduled_start
    if scheduled_start is None:
        del v2["capabilities"]["scheduled_start"]
    v2["job_policy"]["default_timeout_seconds"] = timeout
    if "job.sync" not in actions:
        v2["job_policy"]["sync"] = None
    return event


def job_reply(job_id, status, verdicts=None):
    cases = [
        {"id": scenario, "metadata": {"verdict": verdict}} for scenario, verdict in (verdicts or {}).items()
    ]
    result = {
        "status": "ok",
        "effects": [],
        "job_state": {"job": {"id": job_id, "status": status}, "cases": cases},
    }
    return {"jsonrpc": "2.0", "id": "1", "result": result}


def job_event(job_id, status="completed"):
    event = captured("agent.job.end" if status == "completed" else "agent.job.error")
    event["source"]["job"] = job_id
    event["details"] |= {"id": job_id, "status": status}
    return event
