"""Parses YAML into nodes that keep their line numbers. Scalars stay text until their field's parser reads them."""

import re

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.reader import ReaderError

_MAX_DEPTH = 70  # An input may have 64 levels, and the file adds some around it.
_TOO_DEEP = "nested deeper than the limit of 64 levels"
_MAX_VALUES = 500_000  # No request has room for more.
_ODD_SPACE = re.compile(r"(^[ -]*|:)[\xa0\u2000-\u200b\u202f\u3000]")
_HINTS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^ *```", "take away the ``` lines of Markdown"),
    (r"[:-]\s+[*@`%]", "put quotes around a value that starts with *, @, ` or %"),
    (r":\s+[^\s\"'{\[].*:(\s|$)", "put quotes around a value that holds a colon"),
    (r"^(<{7}|={7}|>{7})", "the file holds a merge conflict"),
)


class InvalidFile(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def is_unquoted(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def compose(content: bytes) -> Node:
    try:
        _check_events(content)
        documents = [
            each
            for each in yaml.compose_all(content, yaml.CBaseLoader)
            if not is_unquoted(each) or each.value
        ]
    except ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InvalidFile(line, f"{error.reason}; save the file as UTF-8 text") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(content, error) from None
    if not documents:
        raise InvalidFile(1, "the file is empty")
    if len(documents) > 1:
        raise InvalidFile(line_of(documents[1]), "a second document begins; a file holds one")
    root: Node = documents[0]
    return root


def entries(mapping: MappingNode) -> dict[str, tuple[Node, Node]]:
    """Each key's node and value, with those that `<<` merges in."""
    merged: dict[str, tuple[Node, Node]] = {}
    own: dict[str, tuple[Node, Node]] = {}
    for key, value in mapping.value:
        if not isinstance(key, ScalarNode):
            raise InvalidFile(
                line_of(key), "a key must be text; put quotes around a value that starts with {{"
            )
        if key.value == "<<" and is_unquoted(key):
            for source in value.value if isinstance(value, SequenceNode) else [value]:
                if not isinstance(source, MappingNode):
                    raise InvalidFile(line_of(key), "<< takes a mapping, or a list of them")
                merged |= {name: entry for name, entry in entries(source).items() if name not in merged}
        elif key.value in own:
            raise InvalidFile(line_of(key), f"{key.value!r} is already on line {line_of(own[key.value][0])}")
        else:
            own[key.value] = (key, value)
    return merged | own


def _check_events(content: bytes) -> None:
    """Check the tree's depth and size, with its aliases expanded, before any code recurses into it."""
    anchored: dict[str | None, tuple[int, int]] = {}  # Sizes and heights.
    parents: list[tuple[str | None, int]] = []  # Anchors, and the size when each began.
    heights, size = [0], 0
    for event in yaml.parse(content, yaml.CBaseLoader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if getattr(event, "tag", None):
            raise InvalidFile(line, "YAML tags are not read; put quotes around a value that starts with !")
        if isinstance(event, yaml.CollectionStartEvent):
            parents.append((event.anchor, size))
            heights.append(0)
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, size_before), height = parents.pop(), heights.pop() + 1
            anchored[anchor] = (size - size_before, height)
            heights[-1] = max(heights[-1], height)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (weight := 1 + len(event.value) // 16, 0)
            size += weight
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchored:
                raise InvalidFile(
                    line, f"*{event.anchor} names no complete anchor above it; for text, add quotes"
                )
            size += anchored[event.anchor][0]
            heights[-1] = max(heights[-1], anchored[event.anchor][1])
        if len(parents) + heights[-1] > _MAX_DEPTH:
            raise InvalidFile(line, _TOO_DEEP)
        if size > _MAX_VALUES:
            raise InvalidFile(
                line, "with its aliases written out, the file is over a request's limit of 1 MiB"
            )


def _syntax_error(content: bytes, error: yaml.MarkedYAMLError) -> InvalidFile:
    at = error.problem_mark.line if error.problem_mark else 0
    cause = str(error.problem)
    if "nesting depth" in cause:
        return InvalidFile(at + 1, _TOO_DEEP)
    if error.context and error.context_mark and error.context_mark.line != at:
        cause += f", {error.context} that begins on line {error.context_mark.line + 1}"
    lines = [line[:1000].decode(errors="replace") for line in [*content.splitlines(), b""][: at + 1][-2:]]
    # YAML reads an unusual space as text, and reports an error only on the next line.
    for number, line in enumerate(lines, at + 2 - len(lines)):
        if _ODD_SPACE.search(line):
            return InvalidFile(number, "not YAML: the line holds a no-break or wide space; type a plain one")
    hint = next((hint for pattern, hint in _HINTS if re.search(pattern, lines[-1])), None)
    return InvalidFile(at + 1, f"not YAML: {hint or cause}")
