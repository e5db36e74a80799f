"""Which events are worth a webhook, and the request that tells of one in the Standard Webhooks form."""

import hmac
import secrets
from base64 import b64decode, b64encode
from typing import Literal, NamedTuple

import orjson

from timekept.adapters.store.log import Entry
from timekept.adapters.store.public_form import public_json
from timekept.domain.base import AnyEvent
from timekept.domain.reasons import PAUSES, RUNS
from timekept.domain.run import FAILURES, RunFinished, RunOverdue, RunReported
from timekept.domain.schedule import PAUSES_BY_PEOPLE, SchedulePaused
from timekept.domain.values import rfc3339

Topic = Literal["schedule.paused", "run.failed", "run.overdue", "run.regressed"]
WATCHED = tuple(event.TOPIC for event in (SchedulePaused, RunFinished, RunOverdue, RunReported))
_SECRET_PREFIX = "whsec_"
_LARGEST_EVENT = 90_000  # Some web frameworks refuse a body over 100 kB by default.


class Notice(NamedTuple):
    topic: Topic
    message: str


def notice_of(event: AnyEvent, schedule_name: str | None = None) -> Notice | None:
    topic: Topic
    match event:
        case SchedulePaused() if event.reason not in PAUSES_BY_PEOPLE:
            topic, what = "schedule.paused", f"paused. {' '.join(PAUSES[event.reason])}"
        case RunFinished() if event.status in FAILURES:
            topic, what = "run.failed", f"ended as {event.status}. {RUNS.get(event.reason, '')}".rstrip()
        case RunOverdue():
            topic, what = "run.overdue", "is past its timeout and still going."
        case RunReported(comparison=comparison) if comparison and comparison.regressed:
            topic, what = "run.regressed", f"regressed on {len(comparison.regressed)} of its scenarios."
        case _:
            return None
    # People pass the message on to a chat without the event, so it says which one it means.
    workspace, kind, id = event.originator_id.split("/")
    named = f' ("{schedule_name}")' if schedule_name else ""
    return Notice(topic, f"The {kind} {id}{named} of {event.agent} in workspace {workspace} {what}")


def schedule_of(event: AnyEvent) -> str | None:
    """The id of the schedule that a watched event is about."""
    return (
        event.schedule_id if isinstance(event, RunFinished | RunOverdue | RunReported) else event.aggregate_id
    )


def body_of(entry: Entry, schedule_name: str | None) -> bytes:
    event, public = entry.event(), public_json(entry)
    notice = notice_of(event, schedule_name)
    assert notice
    if len(public) > _LARGEST_EVENT:
        public = public_json(entry, with_data=False)
    data = {"message": notice.message, "event": orjson.Fragment(public)}
    return orjson.dumps({"type": notice.topic, "timestamp": rfc3339(event.at), "data": data})


def new_secret() -> str:
    return _SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()


def signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {
        "Content-Type": "application/json",
        "User-Agent": "Timekept",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{signature}",
    }
