"""Repairs broken characters in what an agent sends, so that one of them cannot lose a job's status or verdicts."""

import re

_HIGH, _LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
# What is left of an emoji when text is cut to length in a language that counts UTF-16 units.
_HALF_A_PAIR = re.compile(f"{_HIGH}(?!{_LOW})|{_LOW}(?<!{_HIGH}{_LOW})")


def repaired_json(raw: bytes) -> str:
    """Decode JSON text, with U+FFFD in place of bytes that are not UTF-8 and of lone surrogates."""
    text = raw.decode(errors="replace").removeprefix("\ufeff")
    if "\\ud" not in text and "\\uD" not in text:
        return text
    # An escaped backslash is respelt first, so that what follows it is not taken for an escape.
    return _HALF_A_PAIR.sub("\ufffd", text.replace("\\\\", "\\u005c"))
