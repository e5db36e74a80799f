import json
from copy import deepcopy

import pytest
from cloudevents.core.formats.json import JSONFormat
from jsonschema import Draft7Validator

from scripts.write_schemas import FOLDER, LEDGER, breaks, incompatibilities, unrecorded, write
from tests.events import story
from timekept.adapters.api.event_schemas import ASYNCAPI, OPEN_ENUM, documents
from timekept.domain.catalog import EVENTS

PAUSED = "timekept.schedule.paused.json"


def closed(schema):
    """A schema that takes only what it describes, to show that it describes everything."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    strict = {"enum" if key == OPEN_ENUM else key: closed(value) for key, value in schema.items()}
    return strict | ({"additionalProperties": False} if "properties" in schema else {})


def test_every_event_type_is_read_by_the_cloudevents_sdk_and_fits_its_schema(world):
    events = story.tell(world).events()
    assert {event["type"] for event in events} == {f"timekept.{topic}" for topic in EVENTS}
    for event in events:
        parsed = JSONFormat().read(None, json.dumps(event))
        assert (parsed.get_id(), parsed.get_data()) == (event["id"], event["data"])
        schema = json.loads((FOLDER / f"{parsed.get_type()}.json").read_text())
        Draft7Validator(closed(schema), format_checker=Draft7Validator.FORMAT_CHECKER).validate(event)
        assert Draft7Validator(schema).is_valid(with_a_new_field(event))
        assert not Draft7Validator(schema).is_valid({**event, "data": {}})


def with_a_new_field(event):
    data = event["data"]
    return {**event, "later": 1, "data": {**data, "later": 1, "actor": {**data["actor"], "later": 1}}}


def test_the_committed_schemas_are_current():
    committed = {file.name: json.loads(file.read_text()) for file in FOLDER.iterdir()}
    assert committed == documents() and not unrecorded(committed, LEDGER), "run scripts/write_schemas.py"


def test_no_published_schema_has_changed_incompatibly():
    assert incompatibilities(documents(), LEDGER) == []


def test_the_asyncapi_document_leads_to_every_schema_without_a_key(sqlite_world):
    def get(name):
        return sqlite_world.run(sqlite_world.http.get(f"/schemas/{name}"))

    channels = get(ASYNCAPI).json()["channels"]
    assert set(channels) == set(EVENTS)
    for topic, channel in channels.items():
        schema = get(channel["messages"]["event"]["payload"]["$ref"]).json()
        Draft7Validator.check_schema(schema)
        assert schema["properties"]["type"] == {"const": f"timekept.{topic}"}
        assert channel["address"] == f"timekept.events.{{workspace}}.{topic}"
    assert get("unknown.json").status_code == 404


def changed(change, name=PAUSED):
    schema = deepcopy(documents()[name])
    change(schema["properties"]["data"], schema["properties"]["data"]["properties"])
    return schema


COMPATIBLE = {
    "a new optional field": lambda data, fields: fields.update(note={"type": "string"}),
    "a new nested field": lambda data, fields: fields["actor"]["properties"].update(team={"type": "string"}),
    "a new reason": lambda data, fields: fields["reason"][OPEN_ENUM].append("later"),
    "new words": lambda data, fields: fields["agent"].update(description="The slug."),
    "another order": lambda data, fields: data["required"].reverse(),
}
INCOMPATIBLE = {
    "a removed field": lambda data, fields: fields.pop("due_at"),
    "another type": lambda data, fields: fields["agent"].update(type="integer"),
    "a lost format": lambda data, fields: fields["due_at"].pop("format"),
    "a field that may now be absent": lambda data, fields: data["required"].remove("agent"),
    "a field that old events may lack": lambda data, fields: data["required"].append("due_at"),
    "a removed reason": lambda data, fields: fields["reason"][OPEN_ENUM].pop(),
    "a grown closed enum": lambda data, fields: (kind := fields["actor"]["properties"]["kind"]).update(
        enum=[*kind["enum"], "robot"]
    ),
    "a closed object": lambda data, fields: data.update(additionalProperties=False),
}


@pytest.mark.parametrize("change", [*COMPATIBLE, *INCOMPATIBLE])
def test_the_checker_tells_compatible_changes_from_others(change):
    found = list(breaks(documents()[PAUSED], changed((COMPATIBLE | INCOMPATIBLE)[change]), PAUSED))
    assert len(found) == (change in INCOMPATIBLE)


@pytest.mark.parametrize(
    ("topic", "change"),
    [
        ("run.reported", lambda _, fields: fields["verdicts"]["items"]["properties"].pop("verdict")),
        ("run.verdicts_received", lambda _, fields: fields["verdicts"]["additionalProperties"]["enum"].pop()),
        ("schedule.created", lambda _, fields: fields["terms"]["properties"]["calendar"]["anyOf"].pop()),
        (
            "schedule.created",
            lambda _, f: f["terms"]["properties"]["calendar"]["anyOf"][0]["properties"].pop("hour"),
        ),
    ],
)
def test_the_checker_looks_inside_lists_maps_and_unions(topic, change):
    name = f"timekept.{topic}.json"
    assert list(breaks(documents()[name], changed(change, name), name))


def test_regenerating_cannot_hide_an_incompatible_change(tmp_path):
    ledger = tmp_path / "ledger"
    ledger.touch()
    first, grown = {PAUSED: documents()[PAUSED]}, {PAUSED: changed(COMPATIBLE["a new optional field"])}
    assert write(first, tmp_path, ledger) == write(grown, tmp_path, ledger) == []
    (tmp_path / PAUSED).unlink()
    assert write(first, tmp_path, ledger) == [f"{PAUSED}/data/note was removed"]
    assert write({}, tmp_path, ledger) == [f"{PAUSED} was removed"]
    assert not (tmp_path / PAUSED).exists()
