"""Broken characters in what an agent sends. One in a message must not cost us a job's ending or its verdicts."""

import re

_HIGH, _LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
# What is left of an emoji when text is cut to length in a language that counts UTF-16 units.
_HALF_A_PAIR = re.compile(f"{_HIGH}(?!{_LOW})|{_LOW}(?<!{_HIGH}{_LOW})")


def repaired_json(raw: bytes) -> str:
    """With U+FFFD for bytes that are not UTF-8, and for halves of surrogate pairs."""
    text = raw.decode(errors="replace").removeprefix("\ufeff")
    if "\\ud" not in text and "\\uD" not in text:
        return text
    # An escaped backslash is respelt first, so that what follows it is not taken for an escape.
    return _HALF_A_PAIR.sub("\ufffd", text.replace("\\\\", "\\u005c"))
