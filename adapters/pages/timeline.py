"""Describes events, for a run's timeline and for the explanation of why a schedule did or did not run."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from timekept.adapters.pages import wording
from timekept.application.store.public_form import TYPE_PREFIX
from timekept.domain.grading.events import VerdictsReceived
from timekept.domain.reasons import OCCURRENCES, RUNS

CloudEvent = dict[str, Any]
_PLAIN = {
    "run.declared": ("Declared", "Recorded and counted before the agent was called.", "quiet"),
    "run.acknowledged": ("Acknowledged", "The agent’s reply to job.start arrived.", "quiet"),
    "run.seen_running": ("Seen running", "", "busy"),
    "run.deadline_moved": ("Timeout moved", "The run got its full time again.", "quiet"),
    "run.overdue": ("Overdue", "The timeout passed, and the agent still reports the job running.", "warn"),
    "run.stop_requested": ("Stop requested", "", "quiet"),
    "run.given_back": ("Given back", "It never reached the agent’s handler, so it does not count.", "quiet"),
    "run.closed": ("Closed without a report", "Nothing produced a verdict.", "quiet"),
}
_STARTS = {
    "reply": "The agent took the job.",
    "news": "The agent sent news of the job before its reply.",
    "assumed": "The call’s outcome is unclear, so the job is taken to exist.",
}
_SCHEDULE_TONES = {"schedule.paused": "warn", "schedule.missed": "warn", "schedule.fired": "good"}


@dataclass(frozen=True)
class Entry:
    at: datetime
    by: str
    title: str
    detail: str
    tone: str


def entries(events: list[CloudEvent]) -> list[Entry]:
    """Consecutive slices of verdicts make one entry."""
    found = []
    for topic, group in groupby(events, topic_of):
        alike = list(group)
        if topic == VerdictsReceived.TOPIC:
            data = alike[-1]["data"]
            title = f"{wording.count(data['verdict_count'], 'verdict')} received"
            slices = f" They came in {len(alike):,} slices." if len(alike) > 1 else ""
            detail = f"{data['pass_count']:,} passed.{slices}"
            found.append(_entry(alike[-1], title, detail, "busy"))
        else:
            found += [_entry(event, *_describe(topic, event["data"])) for event in alike]
    return found


def time_of(event: CloudEvent) -> datetime:
    return datetime.fromisoformat(event["time"])


def topic_of(event: CloudEvent) -> str:
    return str(event["type"]).removeprefix(TYPE_PREFIX)


def _entry(event: CloudEvent, title: str, detail: str, tone: str) -> Entry:
    actor = event["data"]["actor"]
    by = wording.actor(actor["kind"], actor["id"])
    return Entry(time_of(event), by, title, detail, tone)


def _describe(topic: str, data: dict[str, Any]) -> tuple[str, str, str]:
    match topic:
        case "run.started":
            return "Started", f"{_STARTS[data['basis']]} {RUNS.get(data.get('problem', ''), '')}", "busy"
        case "run.stop_sent" if data.get("job_goes_on"):
            return "Stop sent", "The agent says that the job goes on.", "warn"
        case "run.end_checked" if data["confirmed"]:
            return "End confirmed", "The agent says that the job has ended.", "quiet"
        case "run.end_checked":
            return "No longer followed", "The agent never confirmed that the job had ended.", "quiet"
        case "run.stop_sent":
            return "Stop sent", "" if data["answered"] else "The agent did not answer.", "quiet"
        case "run.finished":
            label = wording.STATUSES[data["status"]]
            return label.text, RUNS.get(data["reason"], ""), label.tone
        case "run.reported":
            regressed = len((data.get("comparison") or {}).get("regressed", ()))
            detail = f"{wording.count(regressed, 'regression')}." if regressed else ""
            return "Report sealed", detail, "bad" if regressed else "good"
    title = topic.replace(".", " ").replace("_", " ").capitalize()
    return _PLAIN.get(topic) or (
        title,
        OCCURRENCES.get(data.get("reason", ""), ""),
        _SCHEDULE_TONES.get(topic, "quiet"),
    )
