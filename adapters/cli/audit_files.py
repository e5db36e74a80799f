"""The files that audit commands read and write."""

import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from timekept.adapters.cli import output
from timekept.adapters.cli.client import Failure

_LARGEST_DOCUMENT = 256 << 20
_LARGEST_JWKS = 1 << 20
_LINES_PER_UPDATE = 1000
_EXPORT_FIELDS = (b'"timekept-audit"', b'"sequence"')


@contextmanager
def replacing(path: Path | None) -> Iterator[BinaryIO]:
    """The file takes its name only once it is whole, so a failure leaves what was there before."""
    if path is None or str(path) == "-":
        yield sys.stdout.buffer
    elif path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with path.open("wb") as file:
            yield file
    elif not path.parent.is_dir():
        raise Failure(f"There is no folder {path.parent}.")
    else:
        path = path.resolve()
        draft = path.with_name(f".{path.name}.{os.getpid()}.part")
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def reading(path: Path, activity: str | None = None) -> Iterator[Iterator[bytes]]:
    """A file's lines. With an `activity`, a bar shows how many kilobytes have been read."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        if activity is None:
            yield _lines(file, path)
            return
        with output.progress() as bars:
            size = path.stat().st_size if path.is_file() else 0
            task = bars.add_task(f"{activity} (kB)", total=size // 1000 or None)

            def counted() -> Iterator[bytes]:
                read = 0
                for number, line in enumerate(_lines(file, path)):
                    read += len(line)
                    if number % _LINES_PER_UPDATE == 0:
                        bars.update(task, completed=read // 1000)
                    yield line
                bars.update(task, completed=read // 1000)

            yield counted()


def downloaded(lines: Iterator[bytes]) -> Iterator[bytes]:
    """An export's lines as they arrive, with a bar. Fails unless the last is the final checkpoint."""
    line = next(lines, b"")
    total = _parsed(line).get("events")
    if not isinstance(total, int):
        raise Failure("The reply is not a Timekept export. Check TIMEKEPT_URL.")
    yield line
    with output.progress() as bars:
        task, events = bars.add_task("Exporting events", total=total), 0
        for line in lines:
            if line.startswith(b'{"sequence"') and (events := events + 1) % _LINES_PER_UPDATE == 0:
                bars.update(task, completed=events)
            yield line
        bars.update(task, completed=events)
    # With no checkpoint at all in the database, the export is whole as it is, and `verify` says what is wrong.
    if total and _parsed(line).get("checkpoint", {}).get("sequence") != total:
        raise Failure("The export was cut off before its last checkpoint. Try again.")


def sniffed(lines: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether a file is a report rather than an export, and its lines again."""
    first = next((line for line in lines if line.removeprefix(BOM_UTF8).strip()), b"")
    is_export = any(name in first for name in _EXPORT_FIELDS) and "seal" not in _parsed(first)
    return not is_export, chain([first], lines)


def whole(lines: Iterator[bytes]) -> bytes:
    document = bytearray()
    for line in lines:
        document += line
        if len(document) > _LARGEST_DOCUMENT:
            raise Failure("The file has no export's header, and is over the limit of 256 MiB for a report.")
    return bytes(document)


def jwks(path: Path) -> Any:
    from timekept.adapters.audit.public_keys import BadKeys, PublicKeys

    with path.open("rb") as file:
        document = _parsed(file.read(_LARGEST_JWKS))
    try:
        PublicKeys(document)
    except BadKeys as error:
        raise Failure(
            f"{path} cannot be used as keys: {error}. Save them with `timekept audit keys`."
        ) from None
    return document


def _lines(file: BinaryIO, path: Path) -> Iterator[bytes]:
    while line := file.readline(_LARGEST_DOCUMENT):
        if len(line) == _LARGEST_DOCUMENT:
            raise Failure(f"{path} has a line over the limit of 256 MiB.")
        yield line


def _parsed(document: bytes) -> dict[str, Any]:
    try:
        found = json.loads(document)
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
