"""Reading the files that commands are given."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

from timekept.adapters.cli.client import Failure

MAX_FILE = 4 << 20


def opened(path: Path) -> AbstractContextManager[BinaryIO]:
    """`-` is standard input."""
    return nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")


def read(path: Path) -> bytes:
    with opened(path) as file:
        content = file.read(MAX_FILE + 1)
    if len(content) > MAX_FILE:
        raise Failure(f"{path} is over the limit of {MAX_FILE >> 20} MiB.")
    return content
