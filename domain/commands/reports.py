"""Verdicts, and the report that closes a suite run."""

from collections.abc import Sequence

from timekept.domain.agent import Agent, BaselineSet
from timekept.domain.changes import Changes
from timekept.domain.commands import workspaces
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.news import Graded
from timekept.domain.run import (
    Comparison,
    Run,
    RunClosed,
    RunReported,
    Verdict,
    VerdictDetails,
    VerdictsReceived,
)
from timekept.domain.suite import suite_id


def check_slice(changes: Changes, run: Run, verdicts: Sequence[Graded]) -> None:
    """Refuse a slice that cannot be taken whole. Repeats are harmless, even after the report."""
    known = frozenset(_scenarios(changes, run))
    for index, graded in enumerate(verdicts):
        if run.suite is None:
            raise Invalid("verdicts", "this run has no suite, so it takes only a status")
        if graded.scenario not in known:
            raise Invalid(f"verdicts.{index}.scenario", f"{graded.scenario!r} is not in the run's suite")
        if run.closed and run.verdicts.get(graded.scenario) != graded.verdict:
            raise Refusal(
                "report_sealed", f"The run is sealed, so the verdict on {graded.scenario!r} is too late."
            )


def take_verdicts(changes: Changes, run: Run, verdicts: Sequence[Graded], supplied_by: str) -> None:
    """Record the verdicts that are new. The first verdict on a scenario stands."""
    if run.closed or not verdicts:
        return
    known = frozenset(_scenarios(changes, run))
    new: dict[str, Graded] = {}
    for graded in verdicts:
        if graded.scenario in known and graded.scenario not in run.verdicts:
            new.setdefault(graded.scenario, graded)
    if new:
        details = {scenario: graded.detail for scenario, graded in new.items() if graded.detail}
        changes.record(
            run,
            VerdictsReceived,
            verdicts={scenario: graded.verdict for scenario, graded in new.items()},
            supplied_by=supplied_by,
            verdict_count=run.verdict_count + len(new),
            pass_count=run.pass_count + sum(graded.verdict == "pass" for graded in new.values()),
            private=VerdictDetails(ciphertexts=details) if details else None,
        )


def close(changes: Changes, run: Run) -> None:
    if run.suite is None or not run.report_owed:
        return
    if not run.verdicts:
        changes.record(run, RunClosed)
        return
    scenarios = _scenarios(changes, run)
    agent = changes.get(Agent, run.workspace, run.agent)
    baseline = agent.baselines.get(suite_id(run.suite))
    changes.record(
        run,
        RunReported,
        agent=run.agent,
        schedule_id=run.schedule_id,
        status=run.status,
        suite=run.suite,
        policy_version=run.policy_version,
        agent_version=run.agent_version,
        model_key=run.model_key,
        supplied_by=run.supplied_by,
        verdicts=[
            Verdict(scenario=name, verdict=run.verdicts[name]) for name in scenarios if name in run.verdicts
        ],
        missing=[name for name in scenarios if name not in run.verdicts],
        comparison=_compare(changes.get(Run, run.workspace, baseline), run, scenarios) if baseline else None,
    )
    if run.status == "completed":
        changes.record(agent, BaselineSet, suite_id=suite_id(run.suite), run_id=run.id)


def _compare(previous: Run, run: Run, scenarios: Sequence[str]) -> Comparison:
    passed = {
        name: (previous.verdicts[name] == "pass", run.verdicts[name] == "pass")
        for name in scenarios
        if name in previous.verdicts and name in run.verdicts
    }
    return Comparison(
        previous_run_id=previous.id,
        regressed=tuple(name for name, (before, now) in passed.items() if before and not now),
        fixed=tuple(name for name, (before, now) in passed.items() if now and not before),
        unchanged=tuple(name for name, (before, now) in passed.items() if before == now),
        policy_changed=previous.policy_version != run.policy_version,
        agent_version_changed=previous.agent_version != run.agent_version,
        previous_policy_version=previous.policy_version,
        previous_agent_version=previous.agent_version,
    )


def _scenarios(changes: Changes, run: Run) -> tuple[str, ...]:
    return workspaces.named_suite(changes, run.workspace, run.suite).scenarios if run.suite else ()
