"""From what the stub noted to the figures of a round, and from rounds to a verdict."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

CURVE_POINTS = 200
FIRST_START_TARGET = 0.1


@dataclass
class Round:
    """Times are seconds after the due instant, of each schedule's first start; None if it never came."""

    first: float | None
    median: float | None
    p99: float | None
    last: float | None
    early: int
    repeats: int
    misses: int
    shared_keys: int
    curve: list[tuple[float, float]]
    malformed: int = 0
    other_calls: int = 0
    tokens_checked: int = 0
    token_faults: list[str] = field(default_factory=list)
    peak_memory_mb: float | None = None
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    setup: dict[str, float] = field(default_factory=dict)
    profile: str | None = None
    disturbed: bool = False

    @property
    def faults(self) -> list[str]:
        counts = {
            "early": self.early,
            "repeated": self.repeats,
            "missed": self.misses,
            "under another schedule's key": self.shared_keys,
            "malformed": self.malformed,
        }
        found = [f"{count} {name}" for name, count in counts.items() if count]
        if self.token_faults:
            found.append(f"{len(self.token_faults)} bad tokens, such as {self.token_faults[0]}")
        return found


def count(starts: Sequence[tuple[float, int, str]], due_at: float, size: int) -> Round:
    """`starts` holds each call's arrival time, schedule number and key, in order of arrival."""
    firsts: dict[int, tuple[float, str]] = {}
    for arrived_at, number, key in starts:
        firsts.setdefault(number, (arrived_at - due_at, key))
    lateness = sorted(late for late, _ in firsts.values())

    def at_rank(rank: int) -> float | None:
        return lateness[rank - 1] if rank <= len(lateness) else None

    ranks = sorted({max(1, len(lateness) * step // CURVE_POINTS) for step in range(CURVE_POINTS + 1)})
    return Round(
        first=at_rank(1),
        median=at_rank(math.ceil(size / 2)),
        p99=at_rank(math.ceil(size * 99 / 100)),
        last=at_rank(size),
        early=sum(arrived_at < due_at for arrived_at, _, _ in starts),
        repeats=len(starts) - len(firsts),
        misses=sum(number not in firsts for number in range(size)),
        shared_keys=len(firsts) - len({key for _, key in firsts.values()}),
        curve=[(lateness[rank - 1], rank / size) for rank in ranks if lateness],
    )


def median_of(values: Iterable[float | None]) -> float | None:
    """A figure that is missing counts as endless."""
    middle = statistics.median(math.inf if value is None else value for value in values)
    return middle if math.isfinite(middle) else None


def median_round(rounds: Sequence[Round]) -> Round:
    """The median of each figure. Faults are summed, so that a good round cannot hide them."""
    by_last = sorted(rounds, key=lambda one: math.inf if one.last is None else one.last)
    medians = ("first", "median", "p99", "last", "peak_memory_mb")
    sums = ("early", "repeats", "misses", "shared_keys", "malformed", "tokens_checked")
    return Round(
        **{name: median_of(getattr(one, name) for one in rounds) for name in medians},
        **{name: sum(getattr(one, name) for one in rounds) for name in sums},
        token_faults=[fault for one in rounds for fault in one.token_faults],
        disturbed=2 * sum(one.disturbed for one in rounds) >= len(rounds),
        curve=by_last[len(rounds) // 2].curve,
    )


def times_sooner(own: Round | None, rival: Round | None) -> float | None:
    if own and rival and own.last and rival.last and own.last > 0:
        return rival.last / own.last
    return None
