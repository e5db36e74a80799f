"""The files that audit commands read and write."""

import json
import os
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from timekept.adapters.cli import files, output
from timekept.adapters.cli.client import Failure
from timekept.application.audit import limits

_BLOCK_BYTES = 1 << 20
_LINES_PER_UPDATE = 1000
_EXPORT_FIELDS = (b'"timekept-audit"', b'"sequence"')


@contextmanager
def replacing(path: Path | None) -> Iterator[BinaryIO]:
    """Write to a temporary file and then rename it, so that a failure leaves the earlier file intact."""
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


def lines(file: BinaryIO) -> Iterator[bytes]:
    """A line over the limit is cut just past it, which is enough for the export's reader to refuse it."""
    return iter(lambda: file.readline(limits.MAX_LINE_BYTES + 1), b"")


@contextmanager
def reading(file: BinaryIO, activity: str, first: bytes = b"") -> Iterator[Iterator[bytes]]:
    """A file's lines, from a `first` that has been read already. A bar shows the kilobytes read."""
    found = chain([first] if first else [], lines(file))
    with output.progress() as bars:
        task = bars.add_task(f"{activity} (kB)", total=_size(file) // 1000 or None)

        def counted() -> Iterator[bytes]:
            read = 0
            for number, line in enumerate(found):
                read += len(line)
                if number % _LINES_PER_UPDATE == 0:
                    bars.update(task, completed=read // 1000)
                yield line
            bars.update(task, completed=read // 1000)

        yield counted()


def downloaded(reply: Iterator[bytes]) -> Iterator[bytes]:
    """An export's lines as they arrive, with a bar. Fails unless the last is the final checkpoint."""
    line = next(reply, b"")
    total = _parsed(line).get("events")
    if not isinstance(total, int):
        raise Failure("The reply is not a Timekept export. Check TIMEKEPT_URL.")
    yield line
    with output.progress() as bars:
        task, events = bars.add_task("Exporting events", total=total), 0
        for line in reply:
            if line.startswith(b'{"sequence"') and (events := events + 1) % _LINES_PER_UPDATE == 0:
                bars.update(task, completed=events)
            yield line
        bars.update(task, completed=events)
    # With no checkpoint at all in the database, the export is whole as it is, and `verify` says what is wrong.
    if total and _parsed(line).get("checkpoint", {}).get("sequence") != total:
        raise Failure("The export was cut off before its last checkpoint. Try again.")


def first_line(file: BinaryIO) -> bytes:
    """The first line that is not blank, without any byte order mark."""
    return next((line for raw in lines(file) if (line := raw.removeprefix(BOM_UTF8)).strip()), b"")


def begins_an_export(line: bytes) -> bool:
    is_short = len(line) <= limits.SMALL_BYTES
    return is_short and any(name in line for name in _EXPORT_FIELDS) and "seal" not in _parsed(line)


def report(file: BinaryIO, first: bytes) -> bytes:
    """The whole of a file whose `first` line has been read."""
    document = BytesIO()
    document.write(first)
    size = _size(file)
    while max(size, document.tell()) <= limits.MAX_REPORT_BYTES:
        if not document.write(file.read(_BLOCK_BYTES)):
            return document.getvalue()
    raise Failure(
        f"The file has no export's header, and is over the limit of {limits.MAX_REPORT_BYTES >> 20} MiB for a report."
    )


def jwks(path: Path) -> Any:
    from timekept.application.audit.public_keys import BadKeys, PublicKeys

    document = _parsed(files.read(path))
    try:
        PublicKeys(document)
    except BadKeys as error:
        raise Failure(
            f"{path} cannot be used as keys: {error}. Save them with `timekept audit keys`."
        ) from None
    return document


def _size(file: BinaryIO) -> int:
    """The size in bytes, or zero if it is not known."""
    try:
        return os.fstat(file.fileno()).st_size
    except OSError:
        return 0


def _parsed(document: bytes) -> dict[str, Any]:
    try:
        found = json.loads(document) if len(document) <= files.MAX_FILE else None
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}
