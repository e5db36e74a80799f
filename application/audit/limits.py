"""The most that an export's line or a report may hold.

A size alone does not bound memory: `{},` is three bytes as JSON and some seventy once parsed. Nor can we wait for a
MemoryError, because orjson hangs or crashes when it cannot allocate. So a large document is measured first.
"""

import json
import re
from contextlib import suppress

# The ids of a suite fit one request of 1 MiB, and `run.reported` lists each twice. A schedule's `already_fired` takes
# 23 bytes for each time.
MAX_LINE_BYTES = 32 << 20
MAX_VALUES = 500_000  # Names count as values.
# A manager's report has up to 10,000 details of 4,000 characters, and the API writes a character in up to six bytes.
MAX_REPORT_BYTES = 256 << 20
MAX_CHARACTERS = 50_000_000
MAX_STRING_BYTES = 1 << 20
SMALL_BYTES = min(MAX_VALUES, MAX_STRING_BYTES)  # A document of this size cannot reach any of the limits.

_VALUE = re.compile(rb'(?P<string>"(?:[^"\\]+|\\.)*+"?)(?P<name>\s*+:)?|[\[{]|[^\s",:\[\]{}]+', re.DOTALL)


class OverLimit(Exception):
    """The message completes a sentence that begins with the document, as in "The line ..."."""


def check_line(line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise OverLimit(f"is over the limit of {MAX_LINE_BYTES >> 20} MiB")
    if len(line) > SMALL_BYTES:
        check_contents(line)


def check_contents(document: bytes) -> int:
    """Returns the number of names in the document's objects. Whether it is JSON is left to the parser."""
    names = characters = 0
    for count, value in enumerate(_VALUE.finditer(document), 1):
        if count > MAX_VALUES:
            raise OverLimit(f"is over the limit of {MAX_VALUES:,} values")
        start, end = value.span("string")
        if end - start > MAX_STRING_BYTES:
            raise OverLimit(f"holds a string over the limit of {MAX_STRING_BYTES >> 20} MiB")
        if start < end:
            names += value.lastgroup == "name"
            with suppress(ValueError):
                characters += len(json.loads(document[start:end]))
            if characters > MAX_CHARACTERS:
                raise OverLimit(f"is over the limit of {MAX_CHARACTERS:,} characters of text")
    return names
