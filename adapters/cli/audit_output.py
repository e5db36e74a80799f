"""What the audit commands print. It is slow to import, so only those commands import it."""

from dataclasses import asdict
from typing import Any

from timekept.adapters.cli.output import Columns, fields, note, print_json, say, table, utc, when
from timekept.application.audit.verify import ExportVerification, ReportVerification, Verification

_SCHEDULES: Columns = {
    "schedule": "id",
    "name": "name",
    "agent": "agent",
    "status": lambda each: _status(each, each["pause_reason"]),
    "next due": lambda each: when(each["next_due_at"]),
    "runs": "runs_fired",
    "when": "description",
}
_RUNS: Columns = {
    "run": "id",
    "agent": "agent",
    "status": lambda run: _status(run, "overdue" if run["overdue"] else None),
    "declared": lambda run: when(run["declared_at"]),
    "finished": lambda run: when(run["finished_at"]),
    "started by": lambda run: f"{run['started_by']} {run['started_by_id']}",
}


def verification(result: Verification, as_json: bool) -> None:
    if as_json:
        return print_json({"ok": result.ok, **asdict(result)})
    for problem in result.problems:
        say(f"FAILED. {problem}")
    if not result.ok:
        return None
    if isinstance(result, ExportVerification):
        say(f"OK. The history of workspace {result.workspace} is as it was sealed, and keeps the rules.")
        details = _export_details(result)
    else:
        assert isinstance(result, ReportVerification)
        say(f"OK. The report of run {result.run_id} in workspace {result.workspace} is as it was sealed.")
        details = {"Verdicts": result.verdicts, "Reported": utc(result.reported_at)}
    fingerprints = ", ".join(result.fingerprints)
    fields({**details, "Last signed": utc(result.signed_at), "Key fingerprints": fingerprints})
    for warning in result.warnings:
        say(f"Warning: {warning}")
    return None


def replayed_state(document: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(document)
    moment = utc(document["as_of"])
    if document["workspace"] is None:
        return say(f"The workspace did not exist yet at {moment}.")
    left = "unmetered" if document["runs_left"] is None else f"{document['runs_left']:,} runs left"
    say(f"Workspace {document['workspace']} as of {moment}: {document['events']:,} events, {left}.")
    for name, columns in (("schedules", _SCHEDULES), ("runs", _RUNS)):
        say()
        if document[name]:
            table(document[name], columns)
        else:
            say(f"No {name}.")
    if (earlier := document["run_count"] - len(document["runs"])) > 0:
        note(f"Earlier runs that had ended are left out ({earlier:,}): raise --limit to see them.")
    return None


def _export_details(result: ExportVerification) -> dict[str, object]:
    tally, earlier = result.tally, result.earlier_events
    return {
        "Time covered": f"{when(result.first_at)} to {when(result.last_at)} UTC",
        "Events": f"{result.events:,}",
        "Checkpoints": f"{result.checkpoints:,}",
        "Since": earlier and f"the earlier export's {earlier:,} events are unchanged",
        "Schedules": f"{tally.schedules:,}",
        "Due times": (
            f"fired {tally.fired:,}, skipped {tally.skipped:,}, paused the schedule {tally.paused:,}, "
            f"missed spans {tally.missed_spans:,}"
        ),
        "Clock corrections": tally.corrections or None,
        "Runs": (
            f"declared {tally.runs:,}, counted {tally.counted:,}, unmetered {tally.unmetered:,}, "
            f"given back {tally.given_back:,}"
        ),
        "Last hash": result.head,
    }


def _status(item: dict[str, Any], detail: str | None) -> str:
    return f"{item['status']} ({detail})" if detail else str(item["status"])
