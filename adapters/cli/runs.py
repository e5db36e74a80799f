"""`timekept run`."""

import json
import time
from collections import Counter
from typing import Annotated, Any, Literal

import typer

from timekept.adapters.cli import lookup
from timekept.adapters.cli.client import Client, segment
from timekept.adapters.cli.options import Agent, Group, Json, OfAgent, Pager, WorkspaceClient
from timekept.adapters.cli.output import Columns, fields, note, print_json, resource, say, table, utc, when
from timekept.adapters.cli.schedule_options import JobOptions

app = Group(name="run", help="Start, inspect and cancel runs, and read their reports.")

RunId = Annotated[str, typer.Argument(metavar="RUN", help="The run's id.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for its end. Exit with 1 unless it completed.")]
Status = Literal[
    "declared", "running", "completed", "failed", "cancelled", "failed_to_start", "timed_out", "unconfirmed"
]
COLUMNS: Columns = {
    "id": "id",
    "agent": "agent",
    "status": lambda run: _status(run),
    "start (UTC)": lambda run: when(run["start_at"]),
    "started by": "started_by",
    "passed": lambda run: run["progress"] and f"{run['progress']['passed']}/{run['progress']['total']}",
}
_MAX_INPUT_SHOWN = 500
_POLL_SECONDS = 0.5


@app.command()
def start(
    job: JobOptions, client: WorkspaceClient, agent: Agent, wait: Wait = False, as_json: Json = False
) -> None:
    """Start an agent's job now."""
    follow(client, client.post("W/runs", {"agent": agent, **job}), wait, as_json)


@app.command("list")
def list_(
    pager: Pager,
    client: WorkspaceClient,
    agent: OfAgent = None,
    schedule: Annotated[str | None, typer.Option(metavar="ID|NAME", help="Only this schedule's.")] = None,
    status: Annotated[Status | None, typer.Option(metavar="WORD", help="Such as running or failed.")] = None,
    started_by: Literal["person", "api_key", "schedule"] | None = None,
) -> None:
    """List runs, newest first."""
    filters = {"agent": agent, "status": status, "started_by": started_by}
    schedule_id = None if schedule is None else lookup.schedule_id(client, schedule)
    pager.show(client, "W/runs", COLUMNS, "No runs.", **filters, schedule=schedule_id)


@app.command()
def show(client: WorkspaceClient, run: RunId, as_json: Json = False) -> None:
    """Show a run, and what went wrong if anything did."""
    resource(client.get(f"W/runs/{segment(run)}"), as_json, _describe)


@app.command()
def cancel(client: WorkspaceClient, run: RunId, as_json: Json = False) -> None:
    """End a run, and ask its agent to stop."""
    resource(client.post(f"W/runs/{segment(run)}/cancel"), as_json, _describe)


@app.command()
def report(client: WorkspaceClient, run: RunId, as_json: Json = False) -> None:
    """Show a suite run's report, regressions first.

    With --json it is the sealed document, which `timekept audit verify` checks.
    """
    found = client.get(f"W/runs/{segment(run)}/report")
    if as_json:
        print_json(found)
        return
    fields(_summary(found))
    say()
    changes = {
        id: change for change in ("regressed", "fixed") for id in (found["comparison"] or {}).get(change, ())
    }
    verdicts = found["verdicts"] + [{"scenario": id, "verdict": "missing"} for id in found["missing"]]
    rows = [{"detail": None, **each, "change": changes.get(each["scenario"])} for each in verdicts]
    rows.sort(
        key=lambda row: (row["change"] != "regressed", row["verdict"] == "pass", row["change"] != "fixed")
    )
    table(rows, {name: name for name in ("scenario", "verdict", "change", "detail")})


def follow(client: Client, run: dict[str, Any], wait: bool, as_json: bool) -> None:
    """Show a run that was just started, at once or at its end."""
    if wait and not as_json:
        note(f"Waiting for run {run['id']}. Ctrl-C leaves it running.")
    last_message = None
    while wait and run["status"] in ("declared", "running"):
        if run["message"] and run["message"] != last_message:  # A start is retried for minutes.
            note(f"Still waiting: {(last_message := run['message'])}")
        time.sleep(_POLL_SECONDS)
        run = client.get(f"W/runs/{run['id']}")
    resource(run, as_json, _describe)
    if wait and run["status"] != "completed":
        raise typer.Exit(1)


def suite_of(item: dict[str, Any]) -> str | None:
    return f"{item['suite']['name']}@{item['suite']['version']}" if item["suite"] else None


def input_of(item: dict[str, Any]) -> str | None:
    if not item.get("input"):
        return None
    text = json.dumps(item["input"], ensure_ascii=False)
    return text if len(text) <= _MAX_INPUT_SHOWN else f"{text[:_MAX_INPUT_SHOWN]}... (--json has it all)"


def _status(run: dict[str, Any]) -> str:
    if run.get("job_goes_on"):  # An older service does not send it.
        return f"{run['status']}, job goes on"
    return str(run["status"]) + (", overdue" if run["overdue"] and not run["finished_at"] else "")


def _describe(run: dict[str, Any]) -> dict[str, object]:
    progress = run["progress"]
    unexplained = run["status"] == "failed" and not run.get("agent_message")
    return {
        "Id": run["id"],
        "Agent": run["agent"],
        "Status": _status(run),
        "Why": run["message"] if run["status"] != "completed" else None,
        "Agent said": run.get("agent_message"),
        "See": f"The agent's own log, for job {run['job_id'] or run['id']}" if unexplained else None,
        "Attempts": run.get("attempts") or None,
        "Started by": f"{run['started_by']} {run['started_by_id']}",
        "Schedule": run["schedule_id"] if run["started_by"] != "schedule" else None,
        "Due": utc(run["due_at"]),
        "Started": utc(run["started_at"]),
        "Finished": utc(run["finished_at"]),
        "Deadline": None if run["finished_at"] else utc(run["deadline_at"]),
        "Job": run["job_id"] if run["job_id"] != run["id"] else None,
        "Suite": suite_of(run),
        "Progress": progress and "{done} of {total} graded, {passed} passed".format(**progress),
        "Regressions": run["regressions"],
        "Policy": run["policy_version"],
        "Charged to": run["charged_to"] + (", given back" if run["given_back"] else ""),
        "Model key": run["model_key"] if run["suite"] else None,
        "Input": input_of(run),
    }


def _summary(report: dict[str, Any]) -> dict[str, object]:
    counts = Counter(each["verdict"] for each in report["verdicts"]) + Counter(missing=len(report["missing"]))
    comparison = report["comparison"]
    return {
        "Run": report["run_id"],
        "Agent": report["agent"],
        "Suite": suite_of(report),
        "Status": report["status"],
        "Policy": report["policy_version"],
        "Verdicts": ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()),
        "Compared with": comparison["previous_run_id"] if comparison else "no earlier run",
        "Changes": comparison
        and f"{len(comparison['regressed'])} regressed, {len(comparison['fixed'])} fixed",
        "Sealed": f"{utc(report['seal']['signed_at'])} with key {report['seal']['kid']}",
    }
