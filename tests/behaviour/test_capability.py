"""Which agents can be scheduled, and who speaks for them."""

from datetime import timedelta

import pytest

from tests.behaviour.steps import (
    act,
    advance_to,
    decisions,
    ending,
    fired,
    run_of,
    runs_left,
    send_job_event,
    start_now,
    state,
    t,
)
from tests.support import wire
from tests.support.fake_agent import RESET
from tests.support.world import DAILY, HOURLY

BODY = {"agent": "reporter", "calendar": DAILY}


def test_an_agent_that_sends_true_can_be_scheduled(team):
    assert team.manager.get("agents/reporter")["scheduled_start"] is True
    assert state(team, team.schedule()) == ("active", None)


@pytest.mark.parametrize("value", [None, False, "true", 1, "yes", [True]])
def test_only_the_json_boolean_true_allows_scheduling(sqlite_team, value):
    sqlite_team.register(scheduled_start=value)
    page = sqlite_team.manager.get("agents/reporter")
    assert page["scheduled_start"] is False
    assert "scheduled_start" in page["why_not_schedulable"]
    assert sqlite_team.manager.refused("schedules", BODY)["code"] == "not_schedulable"


def test_a_v1_agent_is_never_scheduled(team):
    registration = wire.captured("server.register.v1-agent")
    registration["details"]["url"] = team.agent.url
    team.agent_key.post(team.sdk_events, registration)
    problem = team.manager.refused("schedules", {**BODY, "agent": "legacy"})
    assert problem["code"] == "not_schedulable"
    assert "v1" in problem["detail"]


def test_true_without_job_start_is_refused_and_the_stored_registration_stays(team):
    schedule = team.schedule(HOURLY)
    bad = wire.registration(team.agent.url, actions=["job.sync"], api_key="other", version="2.0.0")
    assert "job.start" in team.agent_key.refused(team.sdk_events, bad, status=422)["detail"]
    advance_to(team, "01:00")
    assert fired(team, schedule) == [t("01:00")]
    assert team.manager.get("agents/reporter")["version"] == "1.0.0"
    assert team.agent.calls()[0]["headers"]["X-API-Key"] == "agent-api-key"


def test_a_registration_speaks_only_for_the_slugs_that_it_lists(team):
    schedule = team.schedule()
    team.agent_key.post(team.sdk_events, wire.registration(team.agent.url, "other", scheduled_start=None))
    assert state(team, schedule) == ("active", None)


@pytest.mark.parametrize("value", [None, False])
def test_withdrawing_pauses_that_agents_active_schedules_and_deletes_none(team, value):
    team.add_agent("other")
    first, second, by_hand = (team.schedule(HOURLY) for _ in range(3))
    others = team.schedule(HOURLY, agent="other")
    act(team, by_hand, "pause")
    team.register(scheduled_start=value)
    advance_to(team, "01:00")
    assert state(team, first) == state(team, second) == ("paused", "capability_withdrawn")
    assert state(team, by_hand) == ("paused", "manual")
    assert len(team.manager.items("schedules")) == 4
    assert team.agent.requests == []
    assert fired(team, others) == [t("01:00")]


def test_withdrawing_cancels_a_run_that_was_never_sent_and_gives_it_back(metered):
    metered.schedule(HOURLY)
    metered.agent.online = False
    advance_to(metered, "01:00")
    metered.register(scheduled_start=None)
    metered.agent.online = True
    metered.world.wait(5)
    assert ending(metered, metered.runs()[0]["id"]) == ("cancelled", "capability_withdrawn")
    assert metered.agent.requests == []
    assert runs_left(metered) == 3


@pytest.mark.parametrize("clock_error", [0, -10, 10])
def test_allowing_again_does_not_revive_a_run_that_was_never_sent(team, clock_error):
    team.schedule(HOURLY)
    team.agent.online = False
    advance_to(team, "01:00")
    now = team.world.clock()
    team.world.clock.set(now + timedelta(seconds=clock_error))
    team.register(scheduled_start=None)
    team.register()
    team.world.clock.set(now)
    team.agent.online = True
    team.world.wait(5)
    assert ending(team, team.runs()[0]["id"]) == ("cancelled", "capability_withdrawn")
    assert team.agent.requests == []


def test_after_withdrawal_a_job_that_may_exist_is_followed_but_not_sent_again(team):
    team.schedule(HOURLY)
    team.agent.scripted["job.start"].append(RESET)
    advance_to(team, "01:00")
    run = team.runs()[0]["id"]
    team.agent.jobs[run] = "in_progress"
    team.register(scheduled_start=None)
    team.world.wait(5)
    assert len(team.agent.calls()) == 1
    assert run_of(team, run)["status"] == "running"


def test_firing_again_takes_both_a_registration_with_true_and_a_resume(quick):
    schedule = quick.schedule(HOURLY)
    quick.register(scheduled_start=None)
    problem = quick.manager.refused(f"schedules/{schedule}/resume")
    assert problem["code"] == "capability_withdrawn"
    assert "scheduled_start" in problem["detail"]
    quick.register()
    advance_to(quick, "01:00")
    assert state(quick, schedule) == ("paused", "capability_withdrawn")
    act(quick, schedule, "resume")
    advance_to(quick, "02:00")
    assert decisions(quick, schedule) == [(t("02:00"), "fired", "due")]
    assert len(quick.agent.calls()) == 1


def test_a_restart_with_a_new_server_id_and_api_key_changes_nothing_about_schedules(quick):
    schedule = quick.schedule(HOURLY)
    advance_to(quick, "01:00")
    before = quick.show(schedule)
    restarted = wire.registration(quick.agent.url, api_key="new-key")
    restarted["details"]["server_id"] = "new-server"
    quick.agent_key.post(quick.sdk_events, restarted)
    assert quick.show(schedule) == before
    advance_to(quick, "02:00")
    assert [call["headers"]["X-API-Key"] for call in quick.agent.calls()] == ["agent-api-key", "new-key"]


def test_the_same_slug_in_another_workspace_is_another_agent(world):
    acme, globex = world.team(), world.team("globex")
    ours, theirs = acme.schedule(HOURLY), globex.schedule(HOURLY)
    acme.register(scheduled_start=None)
    advance_to(acme, "01:00")
    assert (fired(acme, ours), fired(globex, theirs)) == ([], [t("01:00")])
    assert (len(acme.agent.calls()), len(globex.agent.calls())) == (0, 1)


def test_a_slug_belongs_to_the_key_that_first_registered_it_until_that_key_is_revoked(team):
    schedule, newcomer = team.schedule(), team.key("agent")
    registration = wire.registration(team.agent.url, scheduled_start=None)
    assert newcomer.refused(team.sdk_events, registration)["code"] == "slug_taken"
    assert state(team, schedule) == ("active", None)
    team.admin.ok("DELETE", f"keys/{team.agent_key.id}")
    newcomer.post(team.sdk_events, registration)
    assert state(team, schedule) == ("paused", "capability_withdrawn")


def test_another_agent_key_cannot_report_on_a_run(team):
    run, stranger = start_now(team), team.key("agent")
    stranger.refused(f"runs/{run}/results", {"status": "failed"}, status=403)
    assert stranger.post(team.sdk_events, wire.job_event(run, "failed")) == {}
    assert run_of(team, run)["status"] == "running"
    send_job_event(team, run)
    assert run_of(team, run)["status"] == "completed"


def test_the_agents_key_a_manager_and_an_admin_can_each_report_on_a_run(team):
    for reporter in (team.agent_key, team.manager, team.admin):
        assert reporter.post(f"runs/{start_now(team)}/results", {"status": "failed"})["status"] == "failed"
