"""What an auditor does with a service."""

import json

from timekept.application.audit.verify import verify_export


def export(team):
    response = team.viewer.request("GET", "audit/export")
    assert response.status_code == 200, response.text
    return response.content.splitlines()


def keys(team):
    return team.viewer.get("/.well-known/audit-keys.json")


def verified(team):
    return verify_export(export(team), keys(team))


def events_in(lines):
    """By sequence."""
    return {record["sequence"]: record["event"] for record in map(json.loads, lines) if "event" in record}


def first_problem(result):
    assert not result.ok
    return result.problems[0]


def untagged(event_id):
    """An id less its commit's tag, which is random."""
    return event_id.partition(".")[0]
