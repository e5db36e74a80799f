"""A run's verdicts, sorted for its page."""

from itertools import islice
from typing import Any

from timekept.adapters.pages.timeline import CloudEvent, topic_of
from timekept.domain.grading.events import VerdictsReceived

Verdict = dict[str, Any]
_MAX_WHILE_RUNNING = 50


def not_passed_so_far(events: list[CloudEvent]) -> list[Verdict]:
    """The verdicts so far that are not a pass. They have no details, since public events leave those out."""
    slices = (event["data"]["verdicts"] for event in events if topic_of(event) == VerdictsReceived.TOPIC)
    grades = {scenario: grade for each in slices for scenario, grade in each.items()}
    found = (
        {"scenario": name, "verdict": grade, "detail": None}
        for name, grade in grades.items()
        if grade != "pass"
    )
    return list(islice(found, _MAX_WHILE_RUNNING))


def grouped(report: dict[str, Any]) -> dict[str, list[Verdict]]:
    comparison = report["comparison"] or {}
    changes = {
        scenario: change for change in ("regressed", "fixed") for scenario in comparison.get(change, ())
    }
    groups: dict[str, list[Verdict]] = {"regressed": [], "failing": [], "fixed": [], "passing": []}
    for each in report["verdicts"]:
        unchanged = "passing" if each["verdict"] == "pass" else "failing"
        groups[changes.get(each["scenario"], unchanged)].append(each)
    return groups
