"""Verdicts, the report that closes a suite run, and its comparison with the previous one."""

import pytest

from tests.domain.history import (
    RUN,
    SCHEDULE,
    SMOKE,
    created,
    declared,
    event,
    finished,
    given,
    published,
    refused,
    registered,
    run,
    spec,
    started,
    then,
    then_nothing,
)
from timekept.domain.agent.events import BaselineSet
from timekept.domain.grading import reports
from timekept.domain.grading.events import RunClosed, RunReported, Verdict, VerdictDetails, VerdictsReceived
from timekept.domain.grading.grading import Graded
from timekept.domain.grading.suite import suite_id
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.events import RunFinished
from timekept.domain.values import SuiteRef


def suite_run(id=RUN, **fields):
    return declared(id=id, suite=SMOKE, scenario_count=3, **fields), started(id=id)


def received(id=RUN, by="agent:reporter", **verdicts):
    return event(VerdictsReceived, id=id, verdicts=verdicts, supplied_by=by, verdict_count=0, pass_count=0)


def baseline(id, suite=SMOKE):
    return event(BaselineSet, suite_id=suite_id(suite), run_id=id)


def update(status=None, **verdicts):
    return StatusUpdate(status, verdicts=tuple(Graded(*each) for each in verdicts.items()))


def comparison_of(uow):
    reports.close(uow, run(uow))
    return uow.events[0].comparison


OPEN = published(), *suite_run()
SEALED = (
    *OPEN,
    received(greet="pass"),
    finished(),
    event(
        RunReported,
        agent="reporter",
        status="completed",
        suite=SMOKE,
        model_key="platform",
        supplied_by=(),
        verdicts=(),
        missing=(),
    ),
)


def test_a_slice_is_recorded_with_its_supplier_and_the_progress_so_far():
    uow = given(*OPEN, received(greet="pass"))
    run(uow).take_results(uow, update(refund="error", close="fail"))
    then(
        uow,
        event(
            VerdictsReceived,
            verdicts={"refund": "error", "close": "fail"},
            supplied_by="person:manager",
            verdict_count=3,
            pass_count=1,
        ),
    )


def test_a_verdicts_detail_is_private():
    uow = given(*OPEN)
    run(uow).take_results(
        uow, StatusUpdate(verdicts=(Graded("greet", "fail", "why"), Graded("close", "pass")))
    )
    then(uow, event(VerdictsReceived, private=VerdictDetails(ciphertexts={"greet": "why"})))


@pytest.mark.parametrize("again", ["pass", "fail"])
def test_a_scenario_counts_once_and_its_first_verdict_stands(again):
    uow = given(*OPEN, received(greet="pass"))
    run(uow).take_results(uow, update(greet=again))
    then_nothing(uow)


def test_a_slice_with_a_scenario_outside_the_suite_is_refused_whole():
    uow = given(*OPEN)
    with refused("invalid_input", "verdicts.1.scenario"):
        run(uow).take_results(uow, update("completed", greet="pass", typo="pass"))


def test_a_sync_reply_supplies_verdicts_as_the_agent_and_its_other_cases_are_ignored():
    uow = given(*OPEN)
    run(uow).take_update(uow, update(greet="pass", other="fail"), "sync")
    then(uow, event(VerdictsReceived, verdicts={"greet": "pass"}, supplied_by="agent:reporter"))


def test_a_run_with_no_suite_takes_no_verdict():
    uow = given(declared(), started())
    with refused("invalid_input", "has no suite"):
        run(uow).take_results(uow, update(greet="pass"))


def test_an_open_run_gets_no_report():
    uow = given(*OPEN, received(greet="pass", refund="pass", close="pass"))
    reports.close(uow, run(uow))
    then_nothing(uow)


def test_the_report_waits_for_one_more_sync():
    uow = given(*OPEN)
    run(uow).take_results(uow, update("completed", greet="pass"))
    then(uow, event(VerdictsReceived), event(RunFinished))
    assert run(uow).report_owed


@pytest.mark.parametrize(("sync_action", "source"), [("job.sync", "sync"), (None, "results")])
def test_the_report_is_made_at_once_if_a_sync_ended_the_run_or_the_agent_has_none(sync_action, source):
    uow = given(registered(sync_action=sync_action), *OPEN)
    run(uow).take_update(uow, update("completed", greet="pass"), source)
    then(uow, event(VerdictsReceived), event(RunFinished), event(RunReported), baseline(RUN))


def test_failing_verdicts_in_a_completed_run_are_not_a_failed_run():
    uow = given(published(), created(spec(on_failure="pause")), *suite_run(schedule_id=SCHEDULE))
    run(uow).take_results(uow, update("completed", greet="fail", close="error"))
    then(uow, event(VerdictsReceived), event(RunFinished, status="completed"))


def test_a_report_names_who_supplied_the_verdicts_and_the_scenarios_that_got_none():
    uow = given(*OPEN, received(by="person:p-17", close="fail"), received(greet="pass"), finished())
    reports.close(uow, run(uow))
    verdicts = Verdict(scenario="greet", verdict="pass"), Verdict(scenario="close", verdict="fail")
    then(
        uow,
        event(
            RunReported,
            verdicts=verdicts,
            supplied_by=("person:p-17", "agent:reporter"),
            missing=("refund",),
            comparison=None,
        ),
        baseline(RUN),
    )


def test_a_run_without_a_verdict_gets_no_report_and_is_never_compared_with():
    uow = given(*OPEN, finished())
    reports.close(uow, run(uow))
    then(uow, event(RunClosed))


@pytest.mark.parametrize("status", ["failed", "cancelled", "timed_out"])
def test_a_run_that_did_not_complete_gets_a_report_but_is_never_compared_with(status):
    uow = given(*OPEN, received(greet="pass"), finished(status))
    reports.close(uow, run(uow))
    then(uow, event(RunReported, status=status))


@pytest.mark.parametrize("late", [update(refund="pass"), update(greet="fail")])
def test_a_new_verdict_after_the_report_is_refused(late):
    uow = given(*SEALED)
    with refused("report_sealed"):
        run(uow).take_results(uow, late)


def test_neither_a_repeated_slice_nor_a_late_sync_changes_the_report():
    uow = given(*SEALED)
    run(uow).take_results(uow, update("completed", greet="pass"))
    run(uow).take_update(uow, update("completed", refund="fail"), "sync")
    reports.close(uow, run(uow))
    then_nothing(uow)


@pytest.mark.parametrize(
    ("before", "now", "change"),
    [
        ("pass", "pass", "unchanged"),
        ("pass", "fail", "regressed"),
        ("pass", "error", "regressed"),
        ("fail", "pass", "fixed"),
        ("error", "pass", "fixed"),
        ("fail", "error", "unchanged"),
        ("error", "fail", "unchanged"),
    ],
)
def test_a_scenario_that_both_runs_graded_has_regressed_is_fixed_or_is_unchanged(before, now, change):
    uow = given(
        *suite_run("earlier"),
        received("earlier", greet=before, refund="pass"),
        baseline("earlier"),
        *OPEN,
        received(greet=now, close="fail"),
        finished(),
    )
    changes = comparison_of(uow).model_dump(include={"regressed", "fixed", "unchanged"})
    assert changes == {"regressed": (), "fixed": (), "unchanged": (), change: ("greet",)}


def test_the_comparison_is_with_the_latest_completed_run_whoever_started_it():
    uow = given(
        *suite_run("by hand"),
        baseline("by hand"),
        *suite_run("scheduled", started_by="schedule"),
        baseline("scheduled"),
        *OPEN,
        received(greet="pass"),
        finished(),
    )
    assert comparison_of(uow).previous_run_id == "scheduled"


@pytest.mark.parametrize(
    "other",
    [
        baseline("earlier", SuiteRef(name="smoke", version="2")),
        event(BaselineSet, id="other", suite_id=suite_id(SMOKE), run_id="earlier"),
    ],
)
def test_the_comparison_stays_within_one_agent_suite_and_version(other):
    uow = given(registered("other"), *suite_run("earlier"), other, *OPEN, received(greet="pass"), finished())
    assert comparison_of(uow) is None


@pytest.mark.parametrize(
    ("earlier", "changed"),
    [
        ({}, (False, False)),
        ({"policy_version": "p0"}, (True, False)),
        ({"agent_version": "0.9"}, (False, True)),
    ],
)
def test_the_comparison_says_whether_the_policy_or_the_agents_version_differs(earlier, changed):
    uow = given(
        *suite_run("earlier", **earlier), baseline("earlier"), *OPEN, received(greet="pass"), finished()
    )
    comparison = comparison_of(uow)
    assert (comparison.policy_changed, comparison.agent_version_changed) == changed
