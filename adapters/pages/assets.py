"""The files in static/. A page names each with its digest, so a browser may cache it indefinitely."""

from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".woff2": "font/woff2"}


class Asset(NamedTuple):
    content: bytes
    media_type: str
    digest: str


@cache
def by_name() -> dict[str, Asset]:
    contents = {file: file.read_bytes() for file in Path(__file__).with_name("static").iterdir()}
    return {
        file.name: Asset(content, _MEDIA_TYPES[file.suffix], sha256(content).hexdigest()[:12])
        for file, content in contents.items()
        if file.suffix in _MEDIA_TYPES
    }


def path_of(name: str) -> str:
    return f"/static/{name}?v={by_name()[name].digest}"
