"""What commands print. All text passes through `safe`, since users and agents wrote some of it."""

import json
import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import typer

from timekept.adapters.terminal import safe

if TYPE_CHECKING:
    from rich.progress import Progress

# Maps each heading to the name of an item's field, or to a function of the item.
Columns = Mapping[str, str | Callable[[Any], object]]

_GAP = "  "
_MAX_COLUMN_WIDTH = 40  # A longer cell shifts only the rest of its own row.


def say(line: str = "") -> None:
    typer.echo(line and safe(line))


def note(line: str) -> None:
    """Print to standard error, so that the line stays out of piped output."""
    typer.echo(safe(line), err=True)


def print_json(value: object, indent: int | None = 2) -> None:
    typer.echo(json.dumps(value, indent=indent))


def when(instant: str | None) -> str | None:
    """`2027-01-04 06:00:00` for the API's `2027-01-04T06:00:00Z`."""
    return instant and instant[:19].replace("T", " ")


def utc(instant: str | None) -> str | None:
    return instant and f"{when(instant)} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: int) -> str:
    """Format a duration as options accept it, such as `1h30m`."""
    parts = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, seconds = divmod(seconds, size)
        parts.append(f"{count}{unit}" if count else "")
    return "".join(parts) or "0s"


def fields(values: Mapping[str, object]) -> None:
    """A label and its value on each line. Those with no value are left out."""
    shown = {label: value for label, value in values.items() if value is not None}
    width = max(map(len, shown), default=0)
    for label, value in shown.items():
        say(f"{label:<{width}}{_GAP}{safe(value)}")


def resource(item: Any, as_json: bool, describe: Callable[[Any], Mapping[str, object]]) -> None:
    if as_json:
        print_json(item)
    else:
        fields(describe(item))


def done(result: object, as_json: bool, sentence: str) -> None:
    if as_json:
        print_json(result)
    else:
        say(sentence)


def table(items: Sequence[Any], columns: Columns) -> None:
    """Print a table. Columns that do not fit go on a second line, so that no id is cut off.

    Rich's tables cannot move columns to a second line, and take about forty times as long to print.
    """
    room = shutil.get_terminal_size((sys.maxsize, 0)).columns
    cells = []
    for heading, field in columns.items():
        values = map(itemgetter(field) if isinstance(field, str) else field, items)
        cells.append([heading.upper(), *map(safe, values)])
    if len(_split_into_lines(cells, room)) > 1:
        cells = [column for column in cells if set(column[1:]) != {"-"}]
    lines = _split_into_lines(cells, room)
    for row in range(len(cells[0])):
        for line in lines:
            *before, (last, _) = line
            start = "" if line is lines[0] else _GAP
            start += "".join(_padded(column[row], width) + _GAP for column, width in before)
            typer.secho(_wrapped(start, last[row], room), bold=True if row == 0 else None)


def progress() -> "Progress":
    """Progress bars on standard error, shown only on a terminal."""
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        console=Console(stderr=True, markup=False),
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    )


def _split_into_lines(columns: Sequence[list[str]], room: int) -> list[list[tuple[list[str], int]]]:
    """For each line of a row, its columns and their widths."""
    lines: list[list[tuple[list[str], int]]] = [[]]
    used = -len(_GAP)
    for column in columns:
        width = min(max(map(_width, column)), _MAX_COLUMN_WIDTH)
        used += len(_GAP) + width
        if used > room and lines[-1]:
            lines.append([])
            used = len(_GAP) + width
        lines[-1].append((column, width))
    return lines


def _wrapped(start: str, cell: str, room: int) -> str:
    indent = _width(start)
    if indent + len(cell) <= room or indent >= room:
        return start + cell
    lines = textwrap.wrap(cell, room - indent, break_long_words=False, break_on_hyphens=False)
    return start + f"\n{' ' * indent}".join(lines)


def _padded(cell: str, width: int) -> str:
    return cell + " " * (width - _width(cell))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
