"""A run's report as a document. Seals cover it, so for a stored run it must never change."""

from collections.abc import Sequence
from typing import Any

import orjson
from eventsourcing.persistence import StoredEvent

from timekept.application.ports.secrets import Vault
from timekept.domain.grading.events import RunReported, VerdictsReceived
from timekept.domain.streams import split_stream

_COPIED = (
    "agent",
    "schedule_id",
    "status",
    "suite",
    "policy_version",
    "agent_version",
    "model_key",
    "supplied_by",
    "missing",
    "comparison",
)


def document(
    history: Sequence[StoredEvent], vault: Vault | None, reported: StoredEvent | None = None
) -> dict[str, Any]:
    """With a vault, each verdict has its `detail`: the agent's free text, which can echo a job input.

    The sealer passes the `reported` event that matched its MAC, so that it signs no other row in its place.
    """
    reported = reported or {entry.topic: entry for entry in reversed(history)}[RunReported.TOPIC]
    report = orjson.loads(reported.state)
    details: dict[str, str] = {}
    for entry in history:
        if (
            vault
            and entry.topic == VerdictsReceived.TOPIC
            and entry.originator_version < reported.originator_version
        ):
            ciphertexts = orjson.loads(entry.state).get("private", {}).get("ciphertexts", {})
            details |= {scenario: vault.decrypt_text(text) for scenario, text in ciphertexts.items()}
    workspace, _, run_id = split_stream(str(reported.originator_id))
    return {
        "workspace": workspace,
        "run_id": run_id,
        "reported_at": report["at"],
        **{name: report.get(name) for name in _COPIED},
        "verdicts": [
            {**verdict, "detail": details.get(verdict["scenario"])} for verdict in report["verdicts"]
        ],
    }
