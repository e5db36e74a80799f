"""The file that `timekept apply` reads and `timekept schedule export` writes."""

from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from timekept.adapters.cli import job_input
from timekept.adapters.cli.yaml_nodes import Mistake, compose, entries, is_unquoted, line_of
from timekept.adapters.parsing import scalars, times
from timekept.adapters.terminal import safe

_INPUT = object()
_DEFAULTS: dict[str, object] = {"on_failure": "continue", "max_failures": 1, "input": {}}


def _text(text: str) -> str:
    """Text with no quotes around it. Within quotes it is taken as it stands."""
    # Or a name that only looks the same would make a second schedule.
    text = normalize("NFC", text).replace("\xa0", " ").strip()
    if text.startswith(tuple("“„‘«")) and text.endswith(tuple("”“’»")):
        raise ValueError(f'{text} has typographic quotes, which YAML takes as text; use plain ones (")')
    return text


# A field is a reader of text, a mapping of fields, or a list of one shape.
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
    """Raises Mistake. Places are written as the API names fields: `schedules.0.calendar.hour`."""

    def __init__(self, content: bytes) -> None:
        self._lines: dict[str, int] = {}
        document = self._read(compose(content), _FILE, "")
        if "schedules" not in document:
            raise Mistake(self.line(""), "schedules: is missing or empty; for none, write `schedules: []`")
        self.workspace: str | None = document.get("workspace")
        self.schedules: list[dict[str, Any]] = document["schedules"]

    def line(self, place: str) -> int:
        """Of the place, or of the nearest one around it."""
        while place and place not in self._lines:
            place = place.rpartition(".")[0]
        return self._lines.get(place, 1)

    def _read(self, node: Node, shape: object, place: str) -> Any:
        self._lines.setdefault(place, line_of(node))
        if isinstance(shape, dict):
            return self._fields(_expect(node, MappingNode, place), shape, place)
        if isinstance(shape, list):
            items = _expect(node, SequenceNode, place).value
            return [self._read(item, shape[0], f"{place}.{at}") for at, item in enumerate(items)]
        if shape is _text and isinstance(node, ScalarNode) and node.style in ("'", '"'):
            return node.value
        if callable(shape):
            return _scalar(_expect(node, ScalarNode, place), shape, place)
        return _input(_expect(node, MappingNode, place), place)

    def _fields(self, node: MappingNode, shape: Mapping[str, object], place: str) -> dict[str, Any]:
        fields = {}
        for written, (key, value) in entries(node).items():
            name = scalars.keyword(written).replace("-", "_").replace(" ", "_")
            inner = f"{place}.{name}".removeprefix(".")
            if name not in shape:
                raise Mistake(line_of(key), _unknown(written, name, shape))
            if inner in self._lines:
                raise Mistake(line_of(key), f"{name!r} is already on line {self._lines[inner]}")
            self._lines[inner] = line_of(key)
            if not (is_unquoted(value) and value.value in job_input.NULLS):
                fields[name] = self._read(value, shape[name], inner)
        return fields


def label(place: str) -> str:
    """Beside a line number, a schedule's place in the list says nothing more."""
    return place.split(".", 2)[-1] if place.count(".") > 1 else place.partition(".")[0] or "the file"


def dump(workspace: str, schedules: Iterable[Mapping[str, Any]]) -> str:
    """Schedules of the API, less what is left at its default."""
    document = {"workspace": workspace, "schedules": [_body(each) for each in schedules]}
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 30)
    # What is left to escape stands in double quotes, where YAML reads the escapes back.
    return "\n".join(line and safe(line) for line in text.split("\n"))


def _body(schedule: Mapping[str, Any]) -> dict[str, Any]:
    values = {**schedule, "name": schedule["name"] or schedule["id"]}
    if values["exclude"]:
        values["exclude"] = {name: value for name, value in values["exclude"].items() if value}
    return {name: values[name] for name in SCHEDULE if values[name] not in (None, _DEFAULTS.get(name))}


def _expect(node: Node, kind: type[Node], place: str) -> Any:
    wanted = {
        MappingNode: "lines of `key: value`, with a space after the colon",
        SequenceNode: "a list, such as [a, b] or lines that start with `- `",
        ScalarNode: "a single value",
    }
    if not isinstance(node, kind):
        raise Mistake(line_of(node), f"{label(place)}: must hold {wanted[kind]}")
    return node


def _scalar(node: Node, reader: Callable[[str], object], place: str) -> object:
    try:
        return reader(node.value)
    except ValueError as error:
        raise Mistake(line_of(node), f"{label(place)}: {error}") from None


def _input(node: Node, place: str) -> object:
    if isinstance(node, MappingNode):
        return {key: _input(value, f"{place}.{key}") for key, (_, value) in entries(node).items()}
    if isinstance(node, SequenceNode):
        return [_input(item, place) for item in node.value]
    return _scalar(node, job_input.from_unquoted, place) if is_unquoted(node) else node.value


def _unknown(written: str, name: str, shape: Mapping[str, object]) -> str:
    close = get_close_matches(name[:100], shape, 1, 0.7)
    advice = f"did you mean {close[0]}?" if close else f"the fields here are {', '.join(shape)}"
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
