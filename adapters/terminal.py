"""Users' text, made safe to print."""

import re

# Control characters, line separators, changes of writing direction and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(value: object) -> str:
    """One line that a terminal shows and does not obey."""
    if value is None or value == "":
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))
