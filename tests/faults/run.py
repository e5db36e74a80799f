"""Strikes a working deployment with faults in a seeded order, lets it settle, and gathers the evidence."""

import json
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

from tests.faults import checks, kinds
from tests.faults.customer import Customer
from tests.faults.rig import Rig
from tests.support.deployment import PATIENCE, ok, timekept
from tests.support.processes import wait_until


@dataclass
class Outcome:
    struck: dict  # For each kind of fault, the seconds until a clock decided again (None for those of NATS).
    evidence: checks.Evidence
    repeated_commands: int
    folder: Path  # Holds the audit export, its keys and the nodes' logs.
    logged_faults: list

    def findings(self):
        audit = verify(self.folder / "export.jsonl", self.folder / "keys.json")
        refused = [f"audit verify failed: {audit.stdout}{audit.stderr}"] if audit.returncode else []
        return [*checks.findings(self.evidence), *refused, *self.logged_faults]


def verify(export, keys):
    return timekept("audit", "verify", export, "--jwks", keys)


def plan(faults, seed):
    """Rounds in which each kind comes once."""
    chance = random.Random(seed)
    return list(
        islice((kind for _ in count() for kind in chance.sample(kinds.KINDS, len(kinds.KINDS))), faults)
    )


def run(faults, seed, folder, say=lambda line: None):
    with Rig() as rig:
        try:
            customer = Customer(rig.start(), seed)
            rig.callback(customer.stop)
            struck = _strike(rig, customer.workspace, plan(faults, seed), seed, say)
            say("settling")
            for node in rig.nodes:
                node.process.wait_for(node.is_ready)
            customer.finish()
            evidence = _gather(rig, customer, folder)
            return Outcome(struck, evidence, customer.repeats, folder, list(_logged_faults(rig)))
        finally:
            for number, node in enumerate(getattr(rig, "nodes", ())):
                (folder / f"node-{number}.log").write_text(node.output)


def _strike(rig, workspace, faults, seed, say):
    """A fault of NATS goes on in the background, so it overlaps the next ones of nodes and of the database."""
    struck = defaultdict(list)

    def strike(number, kind):
        say(f"{number}/{len(faults)} {kind.__name__}")
        struck[kind.__name__].append(kind(kinds.Scene(rig, workspace, random.Random(f"{seed}/{number}"))))

    with ThreadPoolExecutor(1) as background:
        in_background = []
        for number, kind in enumerate(faults, 1):
            if kind in kinds.OF_NATS:
                in_background.append(background.submit(strike, number, kind))
            else:
                strike(number, kind)
        for each in in_background:
            each.result()
    return struck


def _gather(rig, customer, folder):
    workspace, admin = customer.workspace, customer.workspace.node.admin

    def is_settled():
        time.sleep(0.2)
        status = admin.get("/v1/status").json()
        return "tickets" in status and not any(
            [*status["tickets"].values(), *(r["behind"] for r in status["readers"])]
        )

    def stream_is_whole():
        published[:] = rig.published() or published
        return {event["id"] for event in events} <= set(published) or time.sleep(0.5)

    # A wait that runs out is no error here: the checks name what is missing.
    _wait_for(is_settled)
    events, published = workspace.items("events"), []
    _wait_for(stream_is_whole)
    for node in rig.nodes:
        wait_until(lambda node=node: node.admin.get("/readyz").is_success, PATIENCE, "every node to be ready")
    (folder / "keys.json").write_text(json.dumps(ok(admin.get("/.well-known/audit-keys.json"))))
    export = timekept(
        "audit", "export", "--workspace", workspace.id, "--out", folder / "export.jsonl", node=workspace.node
    )
    assert export.returncode == 0, export.stderr
    return checks.Evidence(events, workspace.items("runs"), rig.agent.calls, customer.acknowledged, published)


def _wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        pass


def _logged_faults(rig):
    """An outage is logged as a warning. A traceback is a fault of the service's own."""
    for node in rig.nodes:
        for line in node.output.splitlines():
            if "Traceback" in line:
                yield f"traceback in a node's log: {line[:150]} ... {line[-400:]}"
