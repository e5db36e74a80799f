"""A run's report as a document. Seals cover it, so for a stored run it must never change."""

from typing import Any

import orjson

from timekept.adapters.store import log
from timekept.adapters.store.vault import Vault
from timekept.domain.run import RunReported, VerdictsReceived
from timekept.projections.tables import Sql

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


def document(sql: Sql, stream: str, vault: Vault | None, reported: log.Entry | None = None) -> dict[str, Any]:
    """With a vault, each verdict has its `detail`: the agent's free text, which can echo a job input.

    The sealer passes the `reported` event that was vouched for, so that it signs no other row in its place.
    """
    history = log.history(sql, stream)
    if reported is None:
        reported = {entry.topic: entry for entry in reversed(history)}[RunReported.TOPIC]
    report = orjson.loads(reported.state)
    details: dict[str, str] = {}
    for entry in history:
        if vault and entry.topic == VerdictsReceived.TOPIC and entry.version < reported.version:
            ciphertexts = orjson.loads(entry.state).get("private", {}).get("ciphertexts", {})
            details |= {scenario: vault.decrypt_text(text) for scenario, text in ciphertexts.items()}
    workspace, _, run_id = stream.split("/")
    return {
        "workspace": workspace,
        "run_id": run_id,
        "reported_at": report["at"],
        **{name: report.get(name) for name in _COPIED},
        "verdicts": [
            {**verdict, "detail": details.get(verdict["scenario"])} for verdict in report["verdicts"]
        ],
    }
