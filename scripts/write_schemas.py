"""Write schemas/ from the event models: `.venv/bin/python scripts/write_schemas.py`.

Each shape ever published is also added to a ledger, which this script never shortens. A new schema must agree with
all of them in both directions: subscribers keep old schemas, and old events are served as they were stored.
"""

import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from timekept.adapters.api.event_schemas import ASYNCAPI, OPEN_ENUM, Schema, documents

ROOT = Path(__file__).parent.parent
FOLDER, LEDGER = ROOT / "schemas", ROOT / "tests" / "data" / "published-schemas.jsonl"


def write(current: Mapping[str, Schema], folder: Path, ledger: Path) -> list[str]:
    """Returns what is incompatible, in which case nothing was written."""
    if problems := incompatibilities(current, ledger):
        return problems
    for name, document in current.items():
        (folder / name).write_text(json.dumps(document, indent=2) + "\n")
    with ledger.open("a") as file:
        file.writelines(
            f"{json.dumps(entry, separators=(',', ':'))}\n" for entry in unrecorded(current, ledger)
        )
    return []


def incompatibilities(current: Mapping[str, Schema], ledger: Path) -> list[str]:
    problems: list[str] = []
    for name, published in _entries(ledger):
        problems += breaks(published, current[name], name) if name in current else [f"{name} was removed"]
    return list(dict.fromkeys(problems))


def unrecorded(current: Mapping[str, Schema], ledger: Path) -> list[list[Any]]:
    recorded = _entries(ledger)
    shapes = ([name, _shape(schema)] for name, schema in current.items() if name != ASYNCAPI)
    return [entry for entry in shapes if entry not in recorded]


def breaks(old: Schema, new: Schema, place: str) -> Iterator[str]:
    """Only new optional fields, and new values of an open enum, are compatible."""
    old, new = _shape(old), _shape(new)
    for keyword in sorted(old.keys() | new.keys()):
        before, after = old.get(keyword), new.get(keyword)
        if before is None or after is None:
            yield f"{place}: {keyword} was {'added' if before is None else 'removed'}"
        elif keyword == "properties":
            for name, field in before.items():
                inner = f"{place}/{name}"
                yield from breaks(field, after[name], inner) if name in after else [f"{inner} was removed"]
        elif isinstance(before, dict) and isinstance(after, dict):
            yield from breaks(before, after, f"{place}/*")
        elif keyword == "anyOf" and len(before) == len(after):
            for choices in zip(before, after, strict=True):
                yield from breaks(*choices, place)
        elif not _agree(keyword, before, after):
            yield f"{place}: {keyword} changed from {before} to {after}"


def _agree(keyword: str, before: Any, after: Any) -> bool:
    if keyword == OPEN_ENUM:
        return set(before) <= set(after)
    return set(before) == set(after) if keyword in ("enum", "required") else bool(before == after)


def _shape(schema: Schema) -> Schema:
    """Without the words that are only for people."""
    shape = {keyword: value for keyword, value in schema.items() if keyword not in ("title", "description")}
    for keyword, value in shape.items():
        if keyword == "properties":
            shape[keyword] = {name: _shape(field) for name, field in value.items()}
        elif keyword == "anyOf":
            shape[keyword] = [_shape(choice) for choice in value]
        elif isinstance(value, dict):
            shape[keyword] = _shape(value)
    return shape


def _entries(ledger: Path) -> list[list[Any]]:
    return [json.loads(line) for line in ledger.read_text().splitlines()]


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if found := write(documents(), FOLDER, LEDGER):
        advice = "Nothing was written. Add an optional field, or a new event type, instead."
        sys.exit("\n".join(["These changes would break subscribers:", *found, advice]))
