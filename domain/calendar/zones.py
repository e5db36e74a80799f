"""Time zones, read from the tzdata package and never from the host, so that all nodes agree."""

from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import tzdata

_MAX_NAME = 64


class UnknownZone(ValueError):
    """The name is not in the IANA time zone database."""


@cache  # An unknown name raises and is not cached, so the cache cannot outgrow the zone database.
def zone(name: str) -> ZoneInfo:
    if name not in _names():
        raise UnknownZone(f"unknown time zone {name[:_MAX_NAME]!r}: {_advice(name[:_MAX_NAME])}")
    with files(tzdata).joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, key=name)


@cache
def _names() -> frozenset[str]:
    return frozenset(files(tzdata).joinpath("zones").read_text(encoding="ascii").split())


def _advice(typed: str) -> str:
    spellings = {name.rpartition("/")[2].lower(): name for name in sorted(_names())}
    spellings |= {name.lower(): name for name in _names()}
    # Etc/GMT+2 lies two hours west, the opposite of what someone who types GMT+2 means.
    safe = [spelling for spelling in spellings if not any(map(str.isdigit, spelling))]
    if close := get_close_matches(typed.strip().lower().replace(" ", "_"), safe, n=1, cutoff=0.8):
        return f"did you mean {spellings[close[0]]!r}?"
    return "use an IANA name, such as 'Europe/Berlin' or 'UTC'"
