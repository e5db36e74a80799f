"""JSON Schemas of the events' public form, and the AsyncAPI document that lists them."""

from functools import cache
from typing import Any

from timekept.application.ports.bus import STREAM, subject
from timekept.application.store.public_form import TYPE_PREFIX
from timekept.domain.catalog import EVENTS

Schema = dict[str, Any]
ASYNCAPI = "asyncapi.json"
OPEN_ENUM = "x-extensible-enum"
_NOT_IN_DATA = ("originator_id", "originator_version", "at", "private")
# Limits on input are left out, since a later version may raise them.
_PUBLISHED_KEYWORDS = ("description", "type", "format", "enum", "const")
_NULL = {"type": "null"}


@cache
def documents() -> dict[str, Schema]:
    """By file name. The AsyncAPI document refers to the others by relative paths."""
    return {ASYNCAPI: _asyncapi(), **{file_name(topic): _event(topic) for topic in sorted(EVENTS)}}


def file_name(topic: str) -> str:
    return f"{TYPE_PREFIX}{topic}.json"


def _event(topic: str) -> Schema:
    kind, data = topic.partition(".")[0], _data(topic)
    attributes = {
        "specversion": {"const": "1.0"},
        "id": _text("Names one event for good, even across a restore. A repeat has the same one."),
        "source": {"type": "string", "format": "uri-reference"},
        "type": {"const": TYPE_PREFIX + topic},
        "subject": _text(f"The {kind}'s id."),
        "time": {"type": "string", "format": "date-time"},
        "datacontenttype": {"const": "application/json"},
        "workspace": {"type": "string"},
        "aggregateversion": {"type": "integer", "description": f"Counts the {kind}'s events from 1."},
        "schemaversion": {"type": "integer"},
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": TYPE_PREFIX + topic,
        "description": data.pop("description"),
        "type": "object",
        "properties": {
            **attributes,
            "data": data,
            "dataref": _text("Stands in for `data` that is too large: the API's path to the whole event."),
        },
        "required": list(attributes),
        "anyOf": [{"required": ["data"]}, {"required": ["dataref"]}],
    }


def _data(topic: str) -> Schema:
    model, own_id = EVENTS[topic].model_json_schema(), f"{topic.partition('.')[0]}_id"
    fields = {name: field for name, field in model["properties"].items() if name not in _NOT_IN_DATA}
    model |= {"properties": {own_id: {"type": "string"}, **fields}, "required": [own_id, *model["required"]]}
    return _published(model, model["$defs"])


def _published(schema: Schema, definitions: Schema, name: str = "") -> Schema:
    """Inline the references and allow new fields. A field without a value is left out, never null."""
    if "$ref" in schema:
        return _published(definitions[schema["$ref"].rpartition("/")[2]], definitions, name)
    result = {keyword: schema[keyword] for keyword in _PUBLISHED_KEYWORDS if keyword in schema}
    if union := schema.get("anyOf") or schema.get("oneOf"):
        choices = [_published(choice, definitions, name) for choice in union if choice != _NULL]
        return (choices[0] if len(choices) == 1 else {"anyOf": choices}) | result
    if name == "reason" and "enum" in result:
        result[OPEN_ENUM] = result.pop("enum")
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            result[keyword] = _published(schema[keyword], definitions)
    if fields := schema.get("properties"):
        result["properties"] = {key: _published(field, definitions, key) for key, field in fields.items()}
        result["required"] = [
            key
            for key, field in fields.items()
            if key in schema.get("required", ()) and _NULL not in field.get("anyOf", ())
        ]
    return result


def _text(description: str) -> Schema:
    return {"type": "string", "description": description}


def _asyncapi() -> Schema:
    topics = sorted(EVENTS)
    headers = {"type": "object", "properties": {"Nats-Msg-Id": _text("The event's `id`.")}}
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Timekept events",
            "version": "1",
            "description": f"CloudEvents 1.0 in structured JSON, on the JetStream stream {STREAM}.",
        },
        "defaultContentType": "application/cloudevents+json",
        "channels": {topic: _channel(topic) for topic in topics},
        "operations": {
            topic: {"action": "send", "channel": {"$ref": f"#/channels/{topic}"}} for topic in topics
        },
        "components": {
            "parameters": {"workspace": {"description": "The workspace's id."}},
            "schemas": {"headers": headers},
        },
    }


def _channel(topic: str) -> Schema:
    message = {
        "name": TYPE_PREFIX + topic,
        "headers": {"$ref": "#/components/schemas/headers"},
        "payload": {"$ref": f"./{file_name(topic)}"},
    }
    return {
        "address": subject("{workspace}", topic),
        "parameters": {"workspace": {"$ref": "#/components/parameters/workspace"}},
        "messages": {"event": message},
    }
