"""The one public form of an event: CloudEvents 1.0 in structured JSON.

Seals cover these bytes, so for a stored event they must never change. They are therefore made from the stored
row, not from today's model of it.
"""

from collections.abc import Mapping
from typing import Any

import orjson
from eventsourcing.persistence import StoredEvent

from timekept.application.errors import Outdated
from timekept.application.store.mapper import decode, tag_of
from timekept.domain.aggregate import AnyEvent
from timekept.domain.streams import split_stream, stream_name

TYPE_PREFIX = "timekept."


def event_id(stored: StoredEvent) -> str:
    """A restored store gives out versions again, so a random tag keeps ids apart. Format 1 stored none."""
    address, tag = f"{stored.originator_id}/{stored.originator_version}", tag_of(stored.state)
    return f"{address}.{tag}" if tag else address


def cloud_event(stored: StoredEvent) -> dict[str, Any]:
    workspace, kind, id = split_stream(str(stored.originator_id))
    data = orjson.loads(stored.state)
    data.pop("private", None)
    data.pop("tag", None)
    data[f"{kind}_id"] = id
    return {
        "specversion": "1.0",
        "id": event_id(stored),
        "source": f"/timekept/workspaces/{workspace}",
        "type": TYPE_PREFIX + stored.topic,
        "subject": id,
        "time": data.pop("at"),
        "datacontenttype": "application/json",
        "workspace": workspace,
        "aggregateversion": stored.originator_version,
        "schemaversion": data.pop("class_version", 1),
        "data": data,
    }


def canonical(document: Mapping[str, Any]) -> bytes:
    """JSON with sorted keys and no spaces. Public documents hold no fractions, so it is unambiguous."""
    return orjson.dumps(document, option=orjson.OPT_SORT_KEYS)


def public_json(stored: StoredEvent, *, with_data: bool = True) -> bytes:
    """Without its data, an event says where to fetch it whole, as the `dataref` extension has it."""
    try:
        event = cloud_event(stored)
        if not with_data:
            del event["data"]
            event["dataref"] = f"/v1/workspaces/{event['workspace']}/events/{event['id']}"
        return canonical(event)
    except (ValueError, KeyError, TypeError, AttributeError):
        # A damaged row must not stop those who follow the log. It goes out as what it is.
        id, time = event_id(stored), "1970-01-01T00:00:00Z"
        damaged = {"id": id, "source": "/timekept", "type": f"{TYPE_PREFIX}unreadable", "time": time}
        return canonical({"specversion": "1.0", **damaged})


def domain_event(public: Mapping[str, Any]) -> AnyEvent:
    """The event that a public form stands for, less its private part."""
    topic = public["type"].removeprefix(TYPE_PREFIX)
    kind = topic.partition(".")[0]
    facts = {**public["data"], "at": public["time"], "class_version": public["schemaversion"]}
    del facts[f"{kind}_id"]
    stream = stream_name(public["workspace"], kind, public["subject"])
    try:
        return decode(stream, public["aggregateversion"], topic, facts)
    except Outdated as error:  # A file's reader has no newer node to wait for.
        raise ValueError(str(error)) from None
