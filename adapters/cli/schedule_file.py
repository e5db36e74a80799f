"""The file that `timekept apply` reads and `timekept schedule export` writes."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from timekept.adapters.cli import job_input
from timekept.adapters.cli.yaml_nodes import InvalidFile, compose, entries, is_unquoted, line_of
from timekept.adapters.parsing import scalars, times
from timekept.adapters.terminal import safe

_INPUT = object()
_DEFAULTS: dict[str, object] = {"on_failure": "continue", "max_failures": 1, "input": {}}


def _text(text: str) -> str:
    """Normalize unquoted text. Quoted text is not passed through here."""
    # Otherwise two spellings of a name that look the same would make two schedules.
    text = normalize("NFC", text).replace("\xa0", " ").strip()
    if text.startswith(tuple("“„‘«")) and text.endswith(tuple("”“’»")):
        raise ValueError(f'{text} has typographic quotes, which YAML takes as text; use plain ones (")')
    return text


# A field's schema is a parser of text, a mapping of further fields, or a list that holds the items' schema.
SCHEDULE: dict[str, object] = {
    "name": _text,
    "agent": _text,
    "calendar": {
        "kind": scalars.keyword,
        "day": scalars.weekday,
        "hour": scalars.hour,
        "expression": _text,
        "timezone": _text,
        "seconds": scalars.seconds,
        "at": times.instant,
    },
    "starts_at": times.instant,
    "ends_at": times.instant,
    "max_runs": scalars.whole_number,
    "exclude": {"dates": [times.day], "holidays": scalars.country},
    "spread_seconds": scalars.seconds,
    "suite": {"name": _text, "version": _text},
    "mission_id": _text,
    "on_failure": scalars.keyword,
    "max_failures": scalars.whole_number,
    "timeout_seconds": scalars.seconds,
    "input": _INPUT,
}
_FILE = {"workspace": _text, "schedules": [SCHEDULE]}


class ScheduleFile:
    """Raises InvalidFile. A path names a field as the API does: `schedules.0.calendar.hour`."""

    def __init__(self, content: bytes) -> None:
        self._lines: dict[str, int] = {}
        document = self._read(compose(content), _FILE, "")
        if "schedules" not in document:
            raise InvalidFile(
                self.line(""), "schedules: is missing or empty; for none, write `schedules: []`"
            )
        self.workspace: str | None = document.get("workspace")
        self.schedules: list[dict[str, Any]] = document["schedules"]

    def line(self, path: str) -> int:
        """The line of a field, or of its nearest parent that the file has."""
        while path and path not in self._lines:
            path = path.rpartition(".")[0]
        return self._lines.get(path, 1)

    def _read(self, node: Node, schema: object, path: str) -> Any:
        self._lines.setdefault(path, line_of(node))
        if isinstance(schema, dict):
            return self._fields(_expect(node, MappingNode, path), schema, path)
        if isinstance(schema, list):
            items = _expect(node, SequenceNode, path).value
            return [self._read(item, schema[0], f"{path}.{at}") for at, item in enumerate(items)]
        if schema is _text and isinstance(node, ScalarNode) and node.style in ("'", '"'):
            return node.value
        if callable(schema):
            return _scalar(_expect(node, ScalarNode, path), schema, path)
        return _input(_expect(node, MappingNode, path), path)

    def _fields(self, node: MappingNode, schema: Mapping[str, object], path: str) -> dict[str, Any]:
        fields = {}
        for written, (key, value) in entries(node).items():
            name = scalars.keyword(written).replace("-", "_").replace(" ", "_")
            inner = f"{path}.{name}".removeprefix(".")
            if name not in schema:
                raise InvalidFile(line_of(key), _unknown(written, name, schema))
            if inner in self._lines:
                raise InvalidFile(line_of(key), f"{name!r} is already on line {self._lines[inner]}")
            self._lines[inner] = line_of(key)
            if not (is_unquoted(value) and value.value in job_input.NULLS):
                fields[name] = self._read(value, schema[name], inner)
        return fields


def label(path: str) -> str:
    """A field's path without the schedule's index, which the line number makes redundant."""
    return path.split(".", 2)[-1] if path.count(".") > 1 else path.partition(".")[0] or "the file"


def dump(workspace: str, schedules: Iterable[Mapping[str, Any]]) -> str:
    """Write the API's schedules as YAML, leaving out the fields that have their default."""
    document = {"workspace": workspace, "schedules": [_body(each) for each in schedules]}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    # What is left to escape stands in double quotes, where YAML reads the escapes back.
    return "\n".join(line and safe(line) for line in text.split("\n"))


def _body(schedule: Mapping[str, Any]) -> dict[str, Any]:
    values = {**schedule, "name": schedule["name"] or schedule["id"]}
    if values["exclude"]:
        values["exclude"] = {name: value for name, value in values["exclude"].items() if value}
    return {name: values[name] for name in SCHEDULE if values[name] not in (None, _DEFAULTS.get(name))}


def _expect(node: Node, kind: type[Node], path: str) -> Any:
    wanted = {
        MappingNode: "lines of `key: value`, with a space after the colon",
        SequenceNode: "a list, such as [a, b] or lines that start with `- `",
        ScalarNode: "a single value",
    }
    if not isinstance(node, kind):
        raise InvalidFile(line_of(node), f"{label(path)}: must hold {wanted[kind]}")
    return node


def _scalar(node: Node, reader: Callable[[str], object], path: str) -> object:
    try:
        return reader(node.value)
    except ValueError as error:
        raise InvalidFile(line_of(node), f"{label(path)}: {error}") from None


def _input(node: Node, path: str) -> object:
    if isinstance(node, MappingNode):
        return {key: _input(value, f"{path}.{key}") for key, (_, value) in entries(node).items()}
    if isinstance(node, SequenceNode):
        return [_input(item, path) for item in node.value]
    return _scalar(node, job_input.from_unquoted, path) if is_unquoted(node) else node.value


def _unknown(written: str, name: str, schema: Mapping[str, object]) -> str:
    close = get_close_matches(name[:100], schema, 1, 0.7)
    advice = f"did you mean {close[0]}?" if close else f"the fields here are {', '.join(schema)}"
    return f"{written!r} is not a known field; {advice}"


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_str(self, data: str) -> ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, _style(data))


def _style(text: str) -> str | None:
    if any(line and safe(line) != line for line in text.split("\n")):
        return '"'
    if "\n" in text:
        return "|"
    try:
        return None if job_input.from_unquoted(text) == _text(text) == text else "'"
    except ValueError:
        return "'"


_Dumper.add_representer(str, _Dumper.represent_str)
