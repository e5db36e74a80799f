"""Times, numbers and codes in words. A tone is one of good, bad, warn, busy and quiet."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from timekept.application.use_cases.run_schemas import RunResource
from timekept.application.use_cases.schedule_schemas import ScheduleResource
from timekept.application.use_cases.status import Reader
from timekept.application.use_cases.trends import Outcome
from timekept.domain import reasons
from timekept.domain.schedule.events import PauseReason
from timekept.domain.values import SuiteRef

UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_SHORT_UNITS = {"d": 86400, "h": 3600, "min": 60, "s": 1}


class Label(NamedTuple):
    text: str
    tone: str


STATUSES = {
    "active": Label("Active", "good"),
    "paused": Label("Paused", "warn"),
    "declared": Label("Starting", "busy"),
    "running": Label("Running", "busy"),
    "completed": Label("Completed", "good"),
    "failed": Label("Failed", "bad"),
    "failed_to_start": Label("Failed to start", "bad"),
    "timed_out": Label("Timed out", "bad"),
    "cancelled": Label("Cancelled", "quiet"),
    "unconfirmed": Label("Unconfirmed", "quiet"),
    "fired": Label("Fired", "busy"),
    "skipped": Label("Skipped", "quiet"),
    "missed": Label("Missed", "warn"),
    "pass": Label("Pass", "good"),
    "fail": Label("Fail", "bad"),
    "error": Label("Error", "warn"),
}
CHARGES = {
    "trial": "The trial",
    "plan": "The plan",
    "grant": "A grant",
    "unmetered": "Nothing: the workspace is unmetered",
    None: "No runs are left",
}
KEY_REVOKED = reasons.KEY_REVOKED
MODEL_KEYS = {"workspace": "The workspace’s own key", "platform": "The platform’s key"}
PAUSE_HEADINGS: dict[PauseReason, str] = {
    "manual": "By a manager",
    "maintenance": "For maintenance",
    "capability_withdrawn": "The agent no longer allows scheduling",
    "no_runs_left": "No runs left",
    "no_policy": "No policy saved",
    "too_many_failures": "Too many failures in a row",
    "calendar_unusable": "The calendar cannot be worked out",
    "cannot_process": "Something could not be read",
    "completed_by_wrong_clock": "Completed too soon by a wrong clock",
}
STARTERS = {
    "": "Started by anyone",
    "schedule": "By a schedule",
    "person": "By a person",
    "api_key": "By an API key",
}


def run_label(run: RunResource) -> Label:
    return Label("Overdue", "warn") if run.overdue else STATUSES[run.status]


def outcome_label(outcome: Outcome) -> Label:
    return result_label(outcome.run) if outcome.run else STATUSES[outcome.occurrence.outcome]


def result_label(run: RunResource) -> Label:
    return Label(count(run.regressions, "regression"), "bad") if run.regressions else run_label(run)


def schedule_label(schedule: ScheduleResource) -> Label:
    return Label("Replaced", "quiet") if schedule.replaced_by else STATUSES[schedule.status]


def rebuild_label(reader: Reader) -> Label:
    head = max(1, reader.position + reader.behind)
    return Label(f"Rebuilding, {min(100, 100 * (reader.rebuilt_to or 0) // head)}%", "busy")


def choices(anything: str, statuses: Iterable[str]) -> list[tuple[str, str]]:
    """The options of a filter. The first, labelled `anything`, selects all."""
    return [("", anything), *((status, STATUSES[status].text) for status in statuses)]


def suite(ref: SuiteRef | None) -> str:
    return f"Suite {ref.name}, version\N{NO-BREAK SPACE}{ref.version}" if ref else "A plain job"


def took(run: RunResource) -> str:
    return (
        duration((run.finished_at - run.started_at).total_seconds())
        if run.finished_at and run.started_at
        else ""
    )


def actor(kind: str, id: str = "") -> str:
    """Takes the two parts, or both as `kind:id`."""
    if not id:
        kind, _, id = kind.partition(":")
    if kind == "system":
        return f"the {id}"
    if id.startswith("admin-") and kind == "api_key":
        return "the admin key"
    return {"person": id, "agent": "the agent"}.get(kind, id)


def supplier(of_verdicts: str) -> str:
    kind, _, id = of_verdicts.partition(":")
    return f"The agent, with {id}" if kind == "agent" and id.startswith("key_") else actor(of_verdicts)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def latest(number: int, noun: str) -> str:
    return f"latest {noun if number == 1 else count(number, noun)}"


def capped(number: int, maximum: int) -> str:
    return f"{number:,}{'+' * (number >= maximum)}"


def compact(number: int) -> str:
    return str(number) if number < 1000 else f"{number / 1000:.{int(number < 10_000)}f}k"


def utc(moment: datetime, now: datetime, *, seconds: bool = False) -> str:
    year = f" {moment.year}" * (moment.year != now.year)
    time = f"{moment:%H:%M:%S}" if seconds or moment.second else f"{moment:%H:%M}"
    return f"{moment:%a} {moment.day} {moment:%b}{year}, {time} UTC"


def axis_end(moment: datetime, other_end: datetime) -> str:
    """The shortest label that tells the two ends of an axis apart, so that both fit on a phone."""
    if moment.date() == other_end.date() and moment != other_end:
        return f"{moment:%H:%M:%S} UTC"
    return f"{moment.day} {moment:%b}" + f" {moment.year}" * (moment.year != other_end.year)


def duration(seconds: float) -> str:
    """Format a duration in its two largest units."""
    if seconds < 0.9995:
        return f"{max(0, seconds) * 1000:.0f} ms"
    if seconds < 10:
        return f"{seconds:.2g} s"
    parts: list[tuple[int, str]] = []
    left = round(seconds)
    for unit, size in _SHORT_UNITS.items():
        amount, left = divmod(left, size)
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount} {unit}" for amount, unit in parts[:2] if amount)


def relative(moment: datetime, now: datetime) -> str:
    seconds = (moment - now).total_seconds()
    if abs(seconds) < 1:
        return "now"
    unit, size = next((unit, size) for unit, size in UNITS.items() if abs(seconds) >= size * 1.5 or size == 1)
    amount = count(round(abs(seconds) / size), unit.removesuffix("s"))
    return f"in {amount}" if seconds > 0 else f"{amount} ago"


def short(id: str) -> str:
    """The end of an id, since ids that are made close together have the same beginning."""
    return id[-8:]


def as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
