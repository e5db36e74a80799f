"""What the audit commands print."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from timekept.adapters.cli import output
from timekept.adapters.cli.output import when

if TYPE_CHECKING:
    from timekept.application.audit.verify import ExportVerification, Verification


def verification(result: "Verification", as_json: bool) -> None:
    from timekept.application.audit.verify import ExportVerification, ReportVerification

    if as_json:
        return output.print_json({"ok": result.ok, **asdict(result)})
    for problem in result.problems:
        output.say(f"FAILED. {problem}")
    if not result.ok:
        return None
    if isinstance(result, ExportVerification):
        output.say(
            f"OK. The history of workspace {result.workspace} is as it was sealed, and keeps the rules."
        )
        details = _export_details(result)
    else:
        assert isinstance(result, ReportVerification)
        output.say(
            f"OK. The report of run {result.run_id} in workspace {result.workspace} is as it was sealed."
        )
        details = {"Verdicts": result.verdicts, "Reported": f"{when(result.reported_at)} UTC"}
    fingerprints = ", ".join(result.fingerprints)
    output.fields(
        {**details, "Last signed": f"{when(result.signed_at)} UTC", "Key fingerprints": fingerprints}
    )
    for warning in result.warnings:
        output.say(f"Warning: {warning}")
    return None


def standing(document: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return output.print_json(document)
    moment = f"{when(document['as_of'])} UTC"
    if document["workspace"] is None:
        return output.say(f"The workspace did not exist yet at {moment}.")
    left = "unmetered" if document["runs_left"] is None else f"{document['runs_left']:,} runs left"
    output.say(f"Workspace {document['workspace']} as of {moment}: {document['events']:,} events, {left}.")
    output.say()
    _table(
        "No schedules.",
        ("Schedule", "Name", "Agent", "Status", "Next due", "Runs", "When"),
        [
            (
                *(each["id"], each["name"], each["agent"], _status(each, each["pause_reason"])),
                *(when(each["next_due_at"]), each["runs_fired"], each["description"]),
            )
            for each in document["schedules"]
        ],
    )
    output.say()
    _table(
        "No runs.",
        ("Run", "Agent", "Status", "Declared", "Finished", "Started by"),
        [
            (
                *(each["id"], each["agent"], _status(each, "overdue" if each["overdue"] else None)),
                *(when(each["declared_at"]), when(each["finished_at"])),
                f"{each['started_by']} {each['started_by_id']}",
            )
            for each in document["runs"]
        ],
    )
    if (earlier := document["run_count"] - len(document["runs"])) > 0:
        output.note(f"Earlier runs that had ended are left out ({earlier:,}): raise --limit to see them.")
    return None


def _export_details(result: "ExportVerification") -> dict[str, object]:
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


def _table(empty: str, headings: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    if rows:
        output.table(headings, rows)
    else:
        output.say(empty)
