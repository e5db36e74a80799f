"""The positions of a chart's points, in percent of its width and height."""

from collections import defaultdict
from dataclasses import dataclass

from timekept.application.use_cases.run_schemas import RunResource

_MAX_CHARTS = 3
_INSET = 2  # Keeps the first and the last point clear of the edges.


@dataclass(frozen=True)
class Point:
    run: RunResource
    rate: int  # Rounded down, so that 100 means that all passed.
    x: float
    y: float


@dataclass(frozen=True)
class PassRates:
    suite: str
    floor: int
    points: list[Point]


def pass_rates(reported: list[RunResource]) -> list[PassRates]:
    """A chart for each of the suites that ran last. Runs come oldest first."""
    suites = defaultdict(list)
    for run in reversed(reported):
        if run.suite and run.progress:
            suites[run.suite.name].append((run, 100 * run.progress.passed / run.progress.total))
    return [_chart(name, rated[::-1]) for name, rated in list(suites.items())[:_MAX_CHARTS]]


def _chart(suite: str, rated: list[tuple[RunResource, float]]) -> PassRates:
    lowest = min(rate for _, rate in rated)
    floor = next(floor for floor in (80, 50, 0) if lowest >= floor)
    points = [
        Point(
            run,
            int(rate),
            x=round(_INSET + (100 - 2 * _INSET) * index / max(1, len(rated) - 1), 2),
            y=round(100 * (100 - rate) / (100 - floor), 2),
        )
        for index, (run, rate) in enumerate(rated)
    ]
    return PassRates(suite, floor, points)
