"""Parses a job's input, and refuses any value that is ambiguous or cannot be kept exactly."""

import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import Any

from timekept.adapters.cli import files

NULLS = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {form(word): word == "true" for word in ("true", "false") for form in (str, str.title, str.upper)}
_CLEAR_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.(0|\d*[1-9]))?([eE][-+]\d+)?", re.ASCII)
_AMBIGUOUS_NUMBER = re.compile(
    r"[-+]?(\d[\d_]*(\.[\d_]*)?|\.\d[\d_]*)(e[-+]?\d+)?|[-+]?0(x[\da-f_]+|o[0-7_]+|b[01_]+)|[-+]?\.inf|\.nan",
    re.ASCII | re.IGNORECASE,
)


def from_option(text: str) -> dict[str, Any]:
    """A JSON object, or `@FILE` that holds one."""
    source = files.read(Path(text[1:])) if text.startswith("@") else text
    try:
        value = json.loads(source, parse_float=_exact, parse_constant=_exact, object_pairs_hook=_unrepeated)
    except json.JSONDecodeError as error:
        if source is text and re.fullmatch(r"[^{]+\.json", text):
            raise ValueError(f"not JSON; to read that file, write @{text}") from None
        raise ValueError(f"not JSON: {_cause(error)}, at line {error.lineno}, column {error.colno}") from None
    except UnicodeDecodeError:
        raise ValueError("the file is not UTF-8; save it as UTF-8") from None
    except RecursionError:
        raise ValueError("nested deeper than the limit of 64 levels") from None
    if not isinstance(value, dict):
        raise ValueError('must be a JSON object, such as {"topic": "sales"}')
    return value


def from_unquoted(text: str) -> object:
    """An unquoted YAML scalar. Dates and times stay text; one that may be text or not is refused."""
    if text in NULLS:
        return None
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if text.lower() in ("yes", "no", "on", "off"):
        truth = "true" if text.lower() in ("yes", "on") else "false"
        raise ValueError(f'{text} may be text or a truth value; write "{text}" in quotes, or {truth}')
    if _CLEAR_NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdigit() else _exact(text)
    if _AMBIGUOUS_NUMBER.fullmatch(text):
        raise ValueError(
            f'{text} may be text or a number; write "{text}" in quotes, or the number in its shortest form'
        )
    return text


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not error.doc.strip():
        return "it is empty; for no input, write {}"
    if rest.startswith("```"):
        return "take away the ``` lines of Markdown"
    if rest.startswith(("//", "/*", "#")):
        return "take away the comment"
    if rest.startswith(tuple("'“”„‘’")):
        return 'use plain double quotes (")'
    # Python 3.13 points at the comma, and earlier versions at the bracket.
    if re.match(r",\s*[]}]", before[-1:] + rest) or re.match(r",\s*[]}]", rest):
        return "take away the last comma"
    return error.msg


def _exact(text: str) -> float:
    number = float(text)
    try:
        if Decimal(text).is_finite() and Decimal(repr(number)) == Decimal(text):
            return number
    except ArithmeticError:
        pass
    raise ValueError(f"{text} cannot be kept exactly as a number; put it in quotes to send it as text")


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping
