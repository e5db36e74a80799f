"""The verdicts that a suite run has received, and their comparison with an earlier run's."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from timekept.domain.values import Value

Grade = Literal["pass", "fail", "error"]


class Graded(NamedTuple):
    """A verdict as it arrives. Its detail is encrypted."""

    scenario: str
    verdict: Grade
    detail: str | None = None


class Comparison(Value):
    previous_run_id: str
    regressed: tuple[str, ...]
    fixed: tuple[str, ...]
    unchanged: tuple[str, ...]
    policy_changed: bool
    agent_version_changed: bool
    previous_policy_version: str | None = None
    previous_agent_version: str | None = None


class Grading(NamedTuple):
    scenario_count: int | None  # None for a run without a suite.
    verdicts: dict[str, Grade]
    supplied_by: tuple[str, ...] = ()
    closed: bool = False  # No further verdict is taken.
    has_report: bool = False
    regressions: int | None = None

    @property
    def pass_count(self) -> int:
        return sum(grade == "pass" for grade in self.verdicts.values())

    def with_verdicts(self, verdicts: dict[str, Grade], supplier: str) -> "Grading":
        suppliers = tuple(dict.fromkeys((*self.supplied_by, supplier)))
        return self._replace(verdicts=self.verdicts | verdicts, supplied_by=suppliers)

    def changes_since(self, previous: "Grading", scenarios: Sequence[str]) -> dict[str, tuple[str, ...]]:
        """Of the scenarios that have a verdict in both."""
        passed = {
            name: (previous.verdicts[name] == "pass", self.verdicts[name] == "pass")
            for name in scenarios
            if name in previous.verdicts and name in self.verdicts
        }
        return {
            "regressed": tuple(name for name, (before, now) in passed.items() if before and not now),
            "fixed": tuple(name for name, (before, now) in passed.items() if now and not before),
            "unchanged": tuple(name for name, (before, now) in passed.items() if before == now),
        }


NOT_GRADED = Grading(None, {})
