"""Histories written event by event and signed correctly, so that only the rules can find fault with them."""

import json
from collections import Counter

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eventsourcing.persistence import StoredEvent

from timekept.application.audit import chain
from timekept.application.audit.chain import base64url, event_line, header_line, thumbprint
from timekept.application.audit.verify import verify_export
from timekept.application.store.public_form import canonical, cloud_event

_KEY = Ed25519PrivateKey.generate()
_X = base64url(_KEY.public_key().public_bytes_raw())
JWKS = {"keys": [{"kty": "OKP", "crv": "Ed25519", "x": _X, "kid": thumbprint(_X)}]}
HOURLY = {"kind": "cron", "expression": "0 * * * *"}


def t(text):
    """`06:00` is on 1 March 2027, `03-02T06:00` in 2027."""
    if text is None:
        return None
    return f"{'2027-' if 'T' in text else '2027-03-01T'}{text}{':00' * (text.count(':') == 1)}Z"


def signed(events, count, workspace="acme"):
    """The lines of an export of these CloudEvents."""
    yield header_line(workspace, count)
    hash, signed_at = chain.genesis(workspace), t("12-31T00:00")
    for sequence, event in enumerate(events, 1):
        hash = chain.link(hash, canonical(event))
        yield event_line(sequence, hash, canonical(event))
    signature = base64url(_KEY.sign(chain.checkpoint_message(workspace, count, hash, signed_at)))
    fields = {"workspace": workspace, "sequence": count, "hash": hash, "signed_at": signed_at}
    yield json.dumps({"checkpoint": {**fields, "kid": thumbprint(_X), "signature": signature}}).encode()


class History:
    """A workspace with an agent, and a schedule `s` made at 00:30."""

    def __init__(self, calendar=HOURLY, first="01:00", *, metered=False, offset_ms=0, **terms):
        self.events = []
        self._versions = Counter()
        self._now = t("00:30")
        self._payer = "trial" if metered else "unmetered"
        settings = {"metered": metered, "schedule_limit": 2, "own_model_key": False}
        self.add("workspace.created", "acme", trial_runs=3, **settings)
        self.register(True)
        self.create("s", calendar, first, offset_ms=offset_ms, **terms)

    def at(self, time):
        self._now = t(time)
        return self

    def add(self, topic, id="s", **facts):
        stream = f"acme/{topic.partition('.')[0]}/{id}"
        self._versions[stream] += 1
        state = {"at": self._now, "actor": {"kind": "system", "id": "clock"}, **facts}
        self.events.append(cloud_event(StoredEvent(stream, self._versions[stream], topic, json.dumps(state))))
        return self

    def register(self, scheduled_start):
        capabilities = {"protocol": 2, "scheduled_start": scheduled_start}
        return self.add("agent.registered", "reporter", owner_key_id="k", capabilities=capabilities)

    def create(
        self, id, calendar=HOURLY, first="01:00", *, offset_ms=0, replaces=None, inherits=None, **terms
    ):
        terms = {"agent": "reporter", "calendar": calendar, **terms}
        facts = {"anchor_at": self._now, "offset_ms": offset_ms, "input_digest": "d", "replaces": replaces}
        return self.add("schedule.created", id, terms=terms, next_due_at=t(first), **facts, **inherits or {})

    def fire(self, due, following, *, at=None, id="s", finish=True):
        """The whole commit of a firing. The run is named after the time."""
        self.at(at or due).fired(due, following, id).declare(due, schedule_id=id, due_at=t(due))
        if self._payer != "unmetered":
            self.count(due)
        return self.finish(due) if finish else self

    def fired(self, due, following, id="s"):
        return self.add("schedule.fired", id, due_at=t(due), next_due_at=t(following), run_id=due)

    def declare(self, run, **facts):
        usual = {
            "started_by": "schedule" if "schedule_id" in facts else "person",
            **dict.fromkeys(("started_by_id", "user_id", "mission_id", "input_digest"), "x"),
            **dict.fromkeys(("start_at", "deadline_at"), self._now),
            "agent": "reporter",
            "charged_to": self._payer,
            "model_key": "platform",
            "timeout_seconds": 60,
        }
        return self.add("run.declared", run, **usual | facts)

    def count(self, run):
        return self.add("workspace.runs_counted", "acme", runs={run: "trial"})

    def finish(self, run, status="completed"):
        return self.add("run.finished", run, agent="reporter", status=status, reason="sync", confirmed=True)

    def give_back(self, run):
        return self.add("run.given_back", run).refund(run)

    def refund(self, run):
        return self.add("workspace.run_refunded", "acme", run_id=run, source="trial")

    def skip(self, due, following, reason, **facts):
        return self.add("schedule.skipped", due_at=t(due), next_due_at=t(following), reason=reason, **facts)

    def miss(self, due, until, following):
        return self.add("schedule.missed", due_at=t(due), until=t(until), next_due_at=t(following))

    def pause(self, reason="manual", due=None):
        return self.add("schedule.paused", agent="reporter", reason=reason, due_at=t(due))

    def resume(self, following):
        return self.add("schedule.resumed", next_due_at=t(following))

    def correct(self, was_decided_until, *fired):
        facts = {"was_decided_until": t(was_decided_until), "already_fired": list(map(t, fired))}
        return self.add("schedule.corrected", **facts)

    def later(self, time="23:59"):
        """An event of no consequence, in a commit of its own."""
        return self.at(time).add("agent.policy_saved", "reporter", policy_version="1")

    def verify(self):
        return verify_export(signed(self.events, len(self.events)), JWKS)
