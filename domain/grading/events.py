"""The events of a suite run's grading. They are stored in the run's stream."""

from typing import TYPE_CHECKING

from timekept.domain.aggregate import Event
from timekept.domain.grading.grading import Comparison, Grade
from timekept.domain.run.events import Ending
from timekept.domain.values import SuiteRef, Value
from timekept.domain.workspace.events import ModelKey

if TYPE_CHECKING:
    from timekept.domain.run.run import Run


class VerdictDetails(Value):
    ciphertexts: dict[str, str]


class VerdictsReceived(Event["Run"]):
    """A slice of new verdicts arrived. The counts cover all slices so far."""

    TOPIC = "run.verdicts_received"
    verdicts: dict[str, Grade]
    supplied_by: str
    verdict_count: int
    pass_count: int
    private: VerdictDetails | None = None

    def apply(self, run: "Run") -> None:
        run.grading = run.grading.with_verdicts(self.verdicts, self.supplied_by)


class Verdict(Value):
    scenario: str
    verdict: Grade


class RunReported(Event["Run"]):
    """A finished suite run got its report."""

    TOPIC = "run.reported"
    agent: str
    schedule_id: str | None = None
    status: Ending
    suite: SuiteRef
    policy_version: str | None = None
    agent_version: str | None = None
    model_key: ModelKey
    supplied_by: tuple[str, ...]
    verdicts: tuple[Verdict, ...]
    missing: tuple[str, ...]
    comparison: Comparison | None = None

    def apply(self, run: "Run") -> None:
        regressions = len(self.comparison.regressed) if self.comparison else None
        run.grading = run.grading._replace(closed=True, has_report=True, regressions=regressions)


class RunClosed(Event["Run"]):
    """A finished suite run produced no verdict, so it gets no report."""

    TOPIC = "run.closed"

    def apply(self, run: "Run") -> None:
        run.grading = run.grading._replace(closed=True)
