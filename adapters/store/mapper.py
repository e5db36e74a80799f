"""Events to stored rows and back, under stable names and with upcasting."""

import re
import secrets

import orjson
from eventsourcing.domain import DomainEventProtocol
from eventsourcing.persistence import Mapper, StoredEvent
from pydantic import ValidationError

from timekept.adapters.store.errors import Outdated
from timekept.domain.base import AnyEvent, Event
from timekept.domain.catalog import EVENTS

# A release may add a field, a value or a kind of calendar without raising `class_version`.
_ADDITIONS = ("extra_forbidden", "literal_error", "union_tag_invalid")
_MAX_ADDITIONS = 200_000  # Twenty for each verdict of the largest report. Listing more would fill the memory.
_TAG = re.compile(rb'\{\s*"tag":\s*"(\w+)"')


def new_tag() -> bytes:
    return secrets.token_hex(6).encode()


def tag_of(state: object) -> str | None:
    """The tag comes first in a state, so an event's id needs no parsing of the rest."""
    found = _TAG.match(state) if isinstance(state, bytes) else None  # SQLite lets an edit store any type.
    return found[1].decode() if found else None


def encode(event: AnyEvent, tag: bytes) -> bytes:
    kind = type(event)
    state = kind.__pydantic_serializer__.to_json(event, exclude_none=True)
    shape = b"" if kind.class_version == 1 else b'"class_version":%d,' % kind.class_version
    return b'{"tag":"%b",%b%b' % (tag, shape, state[1:])


def decode(stream: str, version: int, topic: str, state: bytes) -> AnyEvent:
    """Raises ValueError for a damaged row, and Outdated for one that a newer release wrote."""
    kind, facts = EVENTS.get(topic), orjson.loads(state)
    if type(facts) is not dict or type(shape := facts.pop("class_version", 1)) is not int or shape < 1:
        raise ValueError("The state is not that of an event.")
    if f"/{topic.partition('.')[0]}/" not in stream:
        raise ValueError("The topic is not one of its stream's.")
    if kind is None or shape > kind.class_version:
        raise Outdated(f"The event {stream}/{version}")
    for old in range(shape, kind.class_version):
        getattr(kind, f"upcast_v{old}_v{old + 1}")(facts)
    facts.pop("tag", None)
    facts["originator_id"] = stream
    facts["originator_version"] = version
    try:
        event: AnyEvent = kind.__pydantic_validator__.validate_python(facts)
    except ValidationError as error:
        problems = error.errors(include_url=False) if error.error_count() <= _MAX_ADDITIONS else []
        if problems and all(each["type"] in _ADDITIONS for each in problems):
            raise Outdated(f"The event {stream}/{version}") from None
        raise
    return event


class EventMapper(Mapper[str]):
    """Lets any `eventsourcing` application read the store."""

    def to_stored_event(self, domain_event: DomainEventProtocol[str]) -> StoredEvent:
        assert isinstance(domain_event, Event)
        event = domain_event
        return StoredEvent(
            event.originator_id, event.originator_version, event.TOPIC, encode(event, new_tag())
        )

    def to_domain_event(self, stored_event: StoredEvent) -> AnyEvent:
        row = stored_event
        return decode(str(row.originator_id), row.originator_version, row.topic, row.state)
