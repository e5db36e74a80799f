"""Events to stored rows and back, under stable names and with upcasting."""

import re
import secrets
from random import Random
from typing import Any

import orjson
from eventsourcing.persistence import JSONTranscoder, Mapper, StoredEvent
from pydantic import ValidationError

from timekept.application.errors import Outdated, Unreadable
from timekept.domain.aggregate import AnyEvent
from timekept.domain.catalog import EVENTS

# A release may add a field, a value or a kind of calendar without raising `class_version`.
_ADDITIONS = ("extra_forbidden", "literal_error", "union_tag_invalid")
_MAX_ADDITIONS = 200_000  # Twenty for each verdict of the largest report. Listing more would fill the memory.
_TAG = re.compile(rb'\{\s*"tag":\s*"(\w+)"')


def tag_of(state: object) -> str | None:
    """The tag comes first in a state, so an event's id needs no parsing of the rest."""
    found = _TAG.match(state) if isinstance(state, bytes) else None  # SQLite lets an edit store any type.
    return found[1].decode() if found else None


def unreadable(stream: str, cause: str) -> Unreadable:
    return Unreadable(f"The events of {stream} cannot be read ({cause}).")


class EventMapper(Mapper[str]):
    def __init__(self) -> None:
        super().__init__(JSONTranscoder())
        self._random = Random(secrets.token_bytes(32))  # The system's own source costs a call for each event.

    def new_tag(self) -> bytes:
        return b"%012x" % self._random.getrandbits(48)

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        kind = type(domain_event)
        state = kind.__pydantic_serializer__.to_json(domain_event, exclude_none=True)
        shape = b"" if kind.class_version == 1 else b'"class_version":%d,' % kind.class_version
        state = b'{"tag":"%b",%b%b' % (self.new_tag(), shape, state[1:])
        return StoredEvent(domain_event.originator_id, domain_event.originator_version, kind.TOPIC, state)

    def to_domain_event(self, stored_event: StoredEvent) -> AnyEvent:
        """Raises Unreadable for a damaged row, and Outdated for one that a newer release wrote."""
        stream, version = str(stored_event.originator_id), stored_event.originator_version
        try:
            return decode(stream, version, stored_event.topic, orjson.loads(stored_event.state))
        except ValueError as error:
            raise unreadable(stream, f"{type(error).__name__} at version {version}") from None


def decode(stream: str, version: int, topic: str, facts: Any) -> AnyEvent:
    kind = EVENTS.get(topic)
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
