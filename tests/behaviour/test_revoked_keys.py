"""Once the key that registered an agent is revoked, its address is no longer trusted."""

import pytest

from tests.behaviour.steps import (
    SMOKE,
    advance_to,
    decisions,
    ending,
    fired,
    run_of,
    runs_left,
    start_now,
    state,
    t,
)
from tests.pages.visitor import Visitor
from tests.support.world import HOURLY


def revoke(team):
    """Returns how many calls the agent has had."""
    team.admin.ok("DELETE", f"keys/{team.agent_key.id}")
    return len(team.agent.requests)


def register_elsewhere(team):
    team.agent_key = team.key("agent")
    return team.add_agent("reporter")


def test_occurrences_are_skipped_until_a_live_key_registers_and_then_go_on_with_no_resume(quick):
    schedule = quick.schedule(HOURLY, input={"secret": 1}, on_failure="pause")
    revoke(quick)
    advance_to(quick, "01:00")
    assert decisions(quick, schedule) == [(t("01:00"), "skipped", "agent_key_revoked")]
    assert "key" in quick.viewer.get(f"schedules/{schedule}/why", at=t("01:00"))["answer"]
    assert quick.viewer.get("agents/reporter")["key_revoked"]
    page = Visitor(quick.world, quick.manager.key).open("/workspaces/acme/agents/reporter").text
    assert ("is revoked" in page, "Start now" in page) == (True, False)
    moved = register_elsewhere(quick)
    advance_to(quick, "02:00")
    assert (fired(quick, schedule), len(moved.calls()), quick.agent.requests) == ([t("02:00")], 1, [])
    assert not quick.viewer.get("agents/reporter")["key_revoked"]


def test_start_now_is_refused_and_the_preview_warns(team):
    schedule = team.schedule()
    revoke(team)
    assert team.manager.refused("runs", {"agent": "reporter"})["code"] == "agent_key_revoked"
    assert team.manager.refused(f"schedules/{schedule}/run")["code"] == "agent_key_revoked"
    [warning] = team.manager.post("schedules/preview", {"agent": "reporter", "calendar": HOURLY})["warnings"]
    assert "revoked" in warning


def test_a_run_that_is_being_retried_is_not_sent_and_is_given_back(metered):
    metered.agent.online = False
    run = start_now(metered)
    revoke(metered)
    metered.agent.online = True
    metered.world.wait(10)
    assert (ending(metered, run), runs_left(metered)) == (("cancelled", "agent_key_revoked"), 3)
    assert metered.agent.requests == []


def test_an_open_run_is_not_asked_about_and_its_timeout_is_no_failure(graded):
    schedule = graded.schedule(HOURLY, suite=SMOKE, on_failure="pause")
    advance_to(graded, "01:00")
    [run] = graded.agent.jobs
    calls = revoke(graded)
    graded.agent.verdicts[run]["greet"] = "pass"
    graded.world.wait(10)
    advance_to(graded, "02:00", "02:01")
    assert (len(graded.agent.requests), ending(graded, run)) == (calls, ("unconfirmed", "agent_key_revoked"))
    assert (run_of(graded, run)["has_report"], state(graded, schedule)) == (False, ("active", None))


@pytest.mark.parametrize(("registers_at", "stops"), [("00:40", 1), ("02:00", 0)])
def test_a_cancels_stop_waits_for_a_live_key_as_long_as_the_runs_timeout(team, registers_at, stops):
    run = start_now(team)
    calls = revoke(team)
    team.manager.post(f"runs/{run}/cancel")
    advance_to(team, registers_at)
    team.world.wait(3)
    assert (len(team.agent.requests), team.events("run.stop_sent")) == (calls, [])
    team.agent_key = team.key("agent")
    team.register()
    team.world.wait(5)
    assert (len(team.agent.calls("job.stop")), team.admin.get("/v1/status")["tickets"]["close"]) == (stops, 0)


def test_a_run_that_a_successor_took_over_from_that_agent_is_not_asked_about(team):
    schedule, old_key = team.schedule(HOURLY, timeout_seconds=5400), team.agent_key
    advance_to(team, "01:00")
    team.agent_key = team.key("agent")
    team.add_agent("second")
    successor = team.manager.post(f"schedules/{schedule}/replace", {"agent": "second"})["id"]
    team.agent_key = old_key
    calls = revoke(team)
    advance_to(team, "02:00", "03:00")
    assert (len(team.agent.requests), fired(team, successor)) == (calls, [t("03:00")])


def test_replies_that_were_on_their_way_bring_no_verdict_and_no_ending(graded):
    agent = graded.agent
    agent.delays["job.sync"] = 3
    polled = start_now(graded, suite=SMOKE)
    graded.world.wait(2)
    agent.delays["job.start"] = 3
    starting = start_now(graded, suite=SMOKE)
    assert len(agent.requests) == revoke(graded) == 3
    for run in (polled, starting):
        agent.verdicts[run]["greet"] = "pass"
        agent.finish(run)
    graded.world.wait(10)
    shown = [run_of(graded, run) for run in (polled, starting)]
    assert [(run["status"], run["progress"]["done"]) for run in shown] == [("running", 0)] * 2


def test_an_open_run_is_followed_again_once_a_live_key_has_registered(team):
    run = start_now(team)
    revoke(team)
    team.world.wait(5)
    team.agent_key = team.key("agent")
    team.register()
    team.agent.finish(run)
    team.world.wait(5)
    assert ending(team, run) == ("completed", "sync")


def test_revoking_another_key_changes_nothing(quick):
    schedule = quick.schedule(HOURLY)
    quick.admin.ok("DELETE", f"keys/{quick.key('agent').id}")
    advance_to(quick, "01:00")
    assert fired(quick, schedule) == [t("01:00")]


def test_a_job_that_went_on_after_its_cancel_is_no_longer_asked_about(team):
    team.agent.obeys_stop = False
    run = start_now(team)
    assert team.manager.post(f"runs/{run}/cancel")["job_goes_on"]
    calls = revoke(team)
    advance_to(team, "00:40", "02:00")
    assert (len(team.agent.requests), team.admin.get("/v1/status")["tickets"]["close"]) == (calls, 0)
