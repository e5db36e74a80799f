"""Taking verdicts, and the report that closes a suite run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from timekept.domain.agent.events import BaselineSet
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.grading.events import RunClosed, RunReported, Verdict, VerdictDetails, VerdictsReceived
from timekept.domain.grading.grading import Comparison, Graded
from timekept.domain.grading.suite import scenarios_of, suite_id
from timekept.domain.unit_of_work import UnitOfWork

if TYPE_CHECKING:
    from timekept.domain.run.run import Run


def check_slice(uow: UnitOfWork, run: "Run", verdicts: Sequence[Graded]) -> None:
    """Refuse a slice that cannot be taken whole. Repeats are harmless, even after the report."""
    known = frozenset(scenarios_of(uow, run.workspace, run.suite))
    for index, (scenario, verdict, _) in enumerate(verdicts):
        if run.suite is None:
            raise Invalid("verdicts", "this run has no suite, so it takes only a status")
        if scenario not in known:
            raise Invalid(f"verdicts.{index}.scenario", f"{scenario!r} is not in the run's suite")
        if run.grading.closed and run.grading.verdicts.get(scenario) != verdict:
            raise Refusal("report_sealed", f"The run is sealed, so the verdict on {scenario!r} is too late.")


def take_verdicts(uow: UnitOfWork, run: "Run", verdicts: Sequence[Graded], supplied_by: str) -> None:
    """Record the verdicts that are new. The first verdict on a scenario stands."""
    grading = run.grading
    if grading.closed or not verdicts:
        return
    known = frozenset(scenarios_of(uow, run.workspace, run.suite))
    new: dict[str, Graded] = {}
    for graded in verdicts:
        if graded.scenario in known and graded.scenario not in grading.verdicts:
            new.setdefault(graded.scenario, graded)
    if new:
        details = {scenario: graded.detail for scenario, graded in new.items() if graded.detail}
        uow.record(
            run,
            VerdictsReceived,
            verdicts={scenario: graded.verdict for scenario, graded in new.items()},
            supplied_by=supplied_by,
            verdict_count=len(grading.verdicts) + len(new),
            pass_count=grading.pass_count + sum(graded.verdict == "pass" for graded in new.values()),
            private=VerdictDetails(ciphertexts=details) if details else None,
        )


def close(uow: UnitOfWork, run: "Run") -> None:
    """Give an ended suite run its report, unless it has no verdict."""
    if run.suite is None or not run.report_owed:
        return
    if not (verdicts := run.grading.verdicts):
        uow.record(run, RunClosed)
        return
    scenarios, agent = scenarios_of(uow, run.workspace, run.suite), run.get_agent(uow)
    baseline = agent.baselines.get(suite_id(run.suite))
    uow.record(
        run,
        RunReported,
        agent=run.agent,
        schedule_id=run.schedule_id,
        status=run.status,
        suite=run.suite,
        policy_version=run.policy_version,
        agent_version=run.agent_version,
        model_key=run.model_key,
        supplied_by=run.grading.supplied_by,
        verdicts=[Verdict(scenario=name, verdict=verdicts[name]) for name in scenarios if name in verdicts],
        missing=[name for name in scenarios if name not in verdicts],
        comparison=_compare(uow.get(type(run), run.workspace, baseline), run, scenarios)
        if baseline
        else None,
    )
    if run.status == "completed":
        uow.record(agent, BaselineSet, suite_id=suite_id(run.suite), run_id=run.id)


def _compare(previous: "Run", run: "Run", scenarios: Sequence[str]) -> Comparison:
    return Comparison(
        previous_run_id=previous.id,
        **run.grading.changes_since(previous.grading, scenarios),
        policy_changed=previous.policy_version != run.policy_version,
        agent_version_changed=previous.agent_version != run.agent_version,
        previous_policy_version=previous.policy_version,
        previous_agent_version=previous.agent_version,
    )
