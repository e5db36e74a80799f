"""Verdicts, reports and comparisons."""

import jwt
import pytest
from cryptography.exceptions import InvalidSignature

from tests.behaviour.steps import (
    SCENARIOS,
    SMOKE,
    advance_to,
    ending,
    outage,
    publish,
    results,
    run_of,
    save_policy,
    send_job_event,
    start_now,
    t,
)
from tests.support import wire
from tests.support.fake_agent import reply
from timekept.application.audit.chain import report_message


def send(team, run, status=None, **verdicts):
    return team.agent_key.post(f"runs/{run}/results", results(status, **verdicts))


def report(team, run):
    return team.manager.get(f"runs/{run}/report")


def verdicts_of(team, run):
    return {each["scenario"]: each["verdict"] for each in report(team, run)["verdicts"]}


def graded_run(team, status="completed", suite=SMOKE, **verdicts):
    run = start_now(team, suite=suite)
    send(team, run, status, **verdicts)
    team.world.wait()
    return run


def test_a_published_version_never_changes(graded):
    again = {**SMOKE, "scenarios": ["other"]}
    assert graded.manager.refused("suites", again)["code"] == "suite_version_exists"


def test_verdicts_arrive_in_slices_and_the_run_shows_its_progress(team):
    scenarios = [f"s{number}" for number in range(49)]
    publish(team, scenarios=scenarios)
    save_policy(team)
    run = start_now(team, suite=SMOKE)
    send(team, run, **dict.fromkeys(scenarios[:14], "pass"))
    send(team, run, **dict.fromkeys(scenarios[14:21], "error"))
    for shown in (run_of(team, run), team.runs()[0]):
        assert (shown["status"], shown["progress"]) == ("running", {"done": 21, "total": 49, "passed": 14})


def test_verdicts_arrive_as_cases_in_sync_replies(graded):
    run = start_now(graded, suite=SMOKE)
    graded.agent.verdicts[run] |= {"greet": "pass", "refund": "undecided", "not-in-the-suite": "fail"}
    graded.world.wait(3)
    assert run_of(graded, run)["progress"]["done"] == 1
    graded.agent.verdicts[run]["refund"] = "error"
    graded.agent.finish(run)
    graded.world.wait(3)
    assert verdicts_of(graded, run) == {"greet": "pass", "refund": "error"}


def test_a_slice_with_a_scenario_outside_the_suite_is_refused_whole(graded):
    run = start_now(graded, suite=SMOKE)
    problem = graded.agent_key.refused(
        f"runs/{run}/results", results("completed", greet="pass", typo="pass"), status=422
    )
    assert "verdicts.1.scenario" in problem["detail"]
    assert (run_of(graded, run)["status"], run_of(graded, run)["progress"]["done"]) == ("running", 0)


def test_a_run_with_no_suite_takes_no_verdict_and_shows_no_progress(graded):
    run = start_now(graded)
    graded.agent_key.refused(f"runs/{run}/results", results(greet="pass"), status=422)
    assert run_of(graded, run)["progress"] is None


def test_we_sync_once_more_before_sealing(graded):
    run = start_now(graded, suite=SMOKE)
    graded.agent.verdicts[run] = {"close": "fail"}
    send(graded, run, "completed", greet="pass")
    assert verdicts_of(graded, run) == {"greet": "pass", "close": "fail"}
    graded.world.wait(10)
    assert len(graded.agent.calls("job.sync")) == 1


def test_a_sync_that_was_sent_before_the_end_is_not_the_last_one(graded):
    run = start_now(graded, suite=SMOKE)
    graded.agent.scripted["job.sync"].append(reply(wire.job_reply(run, "in_progress", {"greet": "pass"})))
    graded.agent.delays["job.sync"] = 2
    graded.world.wait(2)
    graded.agent.verdicts[run] = {"greet": "pass", "close": "fail"}
    graded.agent.finish(run)
    send_job_event(graded, run)
    graded.world.wait(6)
    assert verdicts_of(graded, run) == {"greet": "pass", "close": "fail"}


def test_a_report_is_sealed_even_if_the_last_sync_fails(graded):
    run = start_now(graded, suite=SMOKE)
    graded.agent.online = False
    send(graded, run, "completed", greet="pass")
    assert verdicts_of(graded, run) == {"greet": "pass"}


def test_a_report_that_was_owed_at_a_crash_is_sealed_after_it(graded):
    run = start_now(graded, suite=SMOKE)
    send(graded, run, "completed", greet="pass")
    outage(graded, t("00:40"))
    assert verdicts_of(graded, run) == {"greet": "pass"}


def test_a_new_verdict_after_sealing_is_refused_and_the_report_never_changes(graded):
    run = graded_run(graded, greet="pass")
    sealed = report(graded, run)
    for late in (results(refund="pass"), results(greet="fail")):
        assert graded.agent_key.refused(f"runs/{run}/results", late)["code"] == "report_sealed"
    send(graded, run, "completed", greet="pass")  # A repeat is harmless.
    graded_run(graded, greet="fail")
    graded.admin.post("/v1/audit-keys")
    graded.admin.post("/v1/projections/rebuild")
    outage(graded, t("05:00"))
    assert report(graded, run) == sealed


def test_a_reports_seal_verifies_with_the_public_key_alone_and_covers_the_verdicts(graded):
    sealed = report(graded, graded_run(graded, greet="fail"))
    seal, keys = sealed["seal"], jwt.PyJWKSet.from_dict(graded.viewer.get("/.well-known/audit-keys.json"))
    key, signature = keys[seal["kid"]].key, jwt.utils.base64url_decode(seal["signature"])
    key.verify(signature, report_message(sealed, seal["signed_at"]))
    sealed["verdicts"][0]["verdict"] = "pass"
    with pytest.raises(InvalidSignature):
        key.verify(signature, report_message(sealed, seal["signed_at"]))


def test_a_report_names_who_supplied_the_verdicts_and_the_scenarios_that_got_none(graded):
    run = start_now(graded, suite=SMOKE)
    graded.key("manager", person="p-17").post(f"runs/{run}/results", results(refund="fail"))
    graded.agent.verdicts[run] = {"greet": "pass"}
    graded.agent.finish(run)
    graded.world.wait(3)
    sealed = report(graded, run)
    assert (sealed["supplied_by"], sealed["missing"]) == (
        ["person:p-17", "agent:reporter"],
        ["escalate", "close"],
    )


def test_a_run_in_which_nothing_produced_a_verdict_gets_no_report(graded):
    for run in (graded_run(graded), graded_run(graded, suite=None)):
        graded.manager.refused(f"runs/{run}/report", method="GET", status=404)


def test_an_open_run_has_no_report_yet(graded):
    run = start_now(graded, suite=SMOKE)
    send(graded, run, **dict.fromkeys(SCENARIOS, "pass"))
    graded.manager.refused(f"runs/{run}/report", method="GET", status=404)


def test_a_run_that_timed_out_or_was_cancelled_is_reported_with_what_it_got(graded):
    late, cancelled = start_now(graded, suite=SMOKE), start_now(graded, suite=SMOKE)
    graded.agent.verdicts.update({late: {"greet": "pass"}, cancelled: {"close": "fail"}})
    graded.manager.post(f"runs/{cancelled}/cancel")
    advance_to(graded, "01:31")
    assert ending(graded, late) == ("timed_out", "timeout")
    assert (verdicts_of(graded, late), verdicts_of(graded, cancelled)) == (
        {"greet": "pass"},
        {"close": "fail"},
    )


def test_a_report_says_what_regressed_what_was_fixed_and_what_is_unchanged(team):
    grades = ("pass", "fail", "error")
    pairs = {f"{before}-{after}": (before, after) for before in grades for after in grades}
    publish(team, scenarios=[*pairs, "dropped", "added"])
    save_policy(team)
    previous = graded_run(team, dropped="pass", **{name: pair[0] for name, pair in pairs.items()})
    run = graded_run(team, added="fail", **{name: pair[1] for name, pair in pairs.items()})
    comparison = report(team, run)["comparison"]
    assert comparison["previous_run_id"] == previous
    assert comparison["regressed"] == ["pass-fail", "pass-error"]
    assert comparison["fixed"] == ["fail-pass", "error-pass"]
    assert comparison["unchanged"] == ["pass-pass", "fail-fail", "fail-error", "error-fail", "error-error"]
    assert (comparison["policy_changed"], comparison["agent_version_changed"]) == (False, False)
    assert team.runs()[-1]["regressions"] == 2


def test_the_comparison_says_whether_the_policy_or_the_agents_version_differs(graded):
    def changes():
        comparison = report(graded, graded_run(graded, greet="pass"))["comparison"]
        return comparison["policy_changed"], comparison["agent_version_changed"]

    graded_run(graded, greet="pass")
    save_policy(graded, "p2")
    assert changes() == (True, False)
    graded.register(version="1.1.0")
    assert changes() == (False, True)
