"""What a replay of the rules finds."""

from dataclasses import dataclass, field

_MAX_WARNINGS = 100


class Violation(Exception):
    """An event breaks a rule. The message says which, and how."""


@dataclass
class Tally:
    schedules: int = 0
    fired: int = 0
    skipped: int = 0
    missed_spans: int = 0
    paused: int = 0
    corrections: int = 0
    runs: int = 0
    counted: int = 0
    unmetered: int = 0
    given_back: int = 0


@dataclass
class Findings:
    tally: Tally = field(default_factory=Tally)
    _warnings: dict[tuple[str, str], str] = field(default_factory=dict)
    _overflowed: bool = False

    def warn(self, subject: str, kind: str, message: str) -> None:
        """Keeps only a subject's first warning of each kind, because changed zone data would warn every day."""
        if len(self._warnings) < _MAX_WARNINGS:
            self._warnings.setdefault((subject, kind), message)
        elif (subject, kind) not in self._warnings:
            self._overflowed = True

    @property
    def warnings(self) -> list[str]:
        more = [f"Only the first {_MAX_WARNINGS} warnings are shown."] if self._overflowed else []
        return [*self._warnings.values(), *more]
