"""Each commit stores a MAC of its events, so that the sealer can tell them from rows that were put in by hand."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import orjson
from eventsourcing.persistence import Notification, StoredEvent

from timekept.application.ports.storage import Storage
from timekept.application.store.records import CommitMac


def issue(storage: Storage, events: Sequence[StoredEvent], last_position: int) -> None:
    first = last_position - len(events) + 1
    digest = _digest(storage, zip(range(first, last_position + 1), events, strict=True), events)
    storage.commit_macs.add(CommitMac(last_position, first, digest))


def authentic(
    storage: Storage, macs: Sequence[CommitMac], events: Sequence[Notification]
) -> list[Notification]:
    """The events of those commits that still match their MAC."""
    places = {event.id: place for place, event in enumerate(events)}
    found: list[Notification] = []
    for mac in macs:
        commit = events[places.get(mac.first, 0) : places.get(mac.position, -1) + 1]
        with suppress(TypeError):  # SQLite lets an edit store a value of any type.
            if _digest(storage, ((event.id, event) for event in commit), commit) == mac.digest:
                found += commit
    return found


def _digest(
    storage: Storage, placed: Iterable[tuple[int, StoredEvent]], events: Sequence[StoredEvent]
) -> str:
    labels = [(at, e.originator_id, e.originator_version, e.topic, len(e.state)) for at, e in placed]
    return storage.vault.commit_mac(b"".join([orjson.dumps(labels), *[event.state for event in events]]))
