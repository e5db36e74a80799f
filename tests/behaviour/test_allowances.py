"""What runs count against, and what happens when nothing is left."""

from tests.behaviour.steps import (
    SMOKE,
    act,
    advance_to,
    at_once,
    decisions,
    outcomes,
    publish,
    run_of,
    runs_left,
    save_policy,
    start_now,
    state,
    t,
)
from tests.support.fake_agent import RESET, captured_reply
from tests.support.world import HOURLY


def spend(team, runs):
    return [start_now(team) for _ in range(runs)]


def test_runs_count_against_the_trials_three_then_the_plan_then_a_grant(metered):
    metered.admin.post("grants", {"runs": 1, "source": "grant"})
    metered.admin.post("grants", {"runs": 1, "source": "plan"})
    metered.agent.starts_as = "completed"
    metered.schedule(HOURLY)
    spend(metered, 2)
    advance_to(metered, "01:00", "02:00", "03:00")
    assert [run["charged_to"] for run in metered.runs()] == ["trial", "trial", "trial", "plan", "grant"]
    assert runs_left(metered) == 0


def test_a_run_is_counted_once_however_often_it_is_sent_and_a_skip_not_at_all(metered):
    schedule = metered.schedule(HOURLY, timeout_seconds=86400)
    metered.agent.scripted["job.start"].extend([RESET, RESET])
    advance_to(metered, "01:00")
    metered.world.wait(5)
    advance_to(metered, "02:00")
    assert (len(metered.agent.calls()), outcomes(metered, schedule)) == (3, ["fired", "skipped"])
    assert runs_left(metered) == 2


def test_schedules_racing_for_the_last_runs_do_not_all_get_one(metered):
    schedules = [metered.schedule(HOURLY) for _ in range(5)]
    advance_to(metered, "01:00")
    assert sorted(outcomes(metered, each) for each in schedules) == [["fired"]] * 3 + [["paused"]] * 2
    assert (runs_left(metered), len(metered.agent.calls())) == (0, 3)


def test_two_start_nows_racing_for_the_last_run_do_not_both_get_it(metered):
    spend(metered, 2)
    requests = (metered.manager.send("POST", "runs", {"agent": "reporter"}) for _ in range(2))
    assert sorted(reply.status_code for reply in at_once(metered.world, *requests)) == [201, 409]


def test_a_run_that_never_reached_the_handler_goes_back_to_the_allowance_that_paid(metered):
    metered.admin.post("grants", {"runs": 1, "source": "grant"})
    spend(metered, 2)
    metered.agent.scripted["job.start"].append(captured_reply("error.http-404"))
    assert run_of(metered, start_now(metered))["given_back"] is True
    assert [run_of(metered, id)["charged_to"] for id in spend(metered, 2)] == ["trial", "grant"]


def test_cancelling_gives_a_run_back_only_if_no_call_can_have_arrived(metered):
    metered.agent.scripted["job.start"].append(RESET)
    unclear = metered.manager.post(f"runs/{start_now(metered)}/cancel")
    metered.agent.online = False
    unsent = metered.manager.post(f"runs/{start_now(metered)}/cancel")
    assert (unclear["given_back"], unsent["given_back"], runs_left(metered)) == (False, True, 2)


def test_a_run_cancelled_during_a_call_that_then_fails_to_arrive_is_given_back(metered):
    metered.agent.delays["job.start"] = 10
    metered.agent.scripted["job.start"].append(captured_reply("error.http-401"))
    metered.manager.post(f"runs/{start_now(metered)}/cancel")
    metered.world.wait(12)
    assert runs_left(metered) == 3


def test_a_cancelled_run_is_not_given_back_for_a_failed_call_that_another_node_had_repeated(metered):
    metered.agent.delays["job.start"] = 10
    metered.agent.scripted["job.start"].append(captured_reply("error.http-401"))
    run = start_now(metered)
    metered.world.sql("UPDATE tickets SET holder = 'another', attempts = 2, job_may_exist = 1 RETURNING 1")
    metered.manager.post(f"runs/{run}/cancel")
    metered.world.wait(12)
    assert runs_left(metered) == 2


def test_an_admin_can_make_a_workspace_unmetered(metered):
    spend(metered, 3)
    metered.manager.refused("", {"metered": False}, method="PATCH", status=403)
    assert metered.admin.ok("PATCH", "", {"metered": False})["runs_left"] is None
    assert run_of(metered, start_now(metered))["charged_to"] == "unmetered"


def test_the_workspace_of_a_first_start_is_unmetered_and_later_ones_are_not(world):
    assert world.admin.get("")["metered"] is False
    assert world.admin.post("/v1/workspaces", {"id": "later"})["runs_left"] == 3


def test_with_no_runs_left_a_schedule_is_made_and_pauses_at_its_time_saying_why(metered):
    spend(metered, 3)
    schedule = metered.schedule(HOURLY)
    assert state(metered, schedule) == ("active", None)
    advance_to(metered, "01:00")
    assert state(metered, schedule) == ("paused", "no_runs_left")
    assert "no runs left" in metered.show(schedule)["pause_message"]
    assert decisions(metered, schedule) == [(t("01:00"), "paused", "no_runs_left")]


def test_resume_is_refused_until_runs_are_granted_and_nothing_tries_again_by_itself(metered):
    spend(metered, 3)
    schedule = metered.schedule(HOURLY)
    advance_to(metered, "01:00")
    assert metered.manager.refused(f"schedules/{schedule}/resume")["code"] == "no_runs_left"
    metered.admin.post("grants", {"runs": 5, "source": "plan"})
    advance_to(metered, "02:00")
    act(metered, schedule, "resume")
    advance_to(metered, "03:00")
    assert decisions(metered, schedule)[1:] == [(t("03:00"), "fired", "due")]


def test_a_suite_schedule_with_no_policy_pauses_until_one_is_saved_and_a_manager_resumes(metered):
    publish(metered)
    schedule = metered.schedule(HOURLY, suite=SMOKE)
    advance_to(metered, "01:00")
    assert (state(metered, schedule), runs_left(metered)) == (("paused", "no_policy"), 3)
    assert metered.manager.refused(f"schedules/{schedule}/resume")["code"] == "no_policy"
    save_policy(metered)
    advance_to(metered, "02:00")
    act(metered, schedule, "resume")
    advance_to(metered, "03:00")
    assert decisions(metered, schedule) == [(t("01:00"), "paused", "no_policy"), (t("03:00"), "fired", "due")]


def test_start_now_is_refused_for_no_policy_and_for_no_runs_left(metered):
    publish(metered)
    schedule = metered.schedule()
    assert metered.manager.refused("runs", {"agent": "reporter", "suite": SMOKE})["code"] == "no_policy"
    spend(metered, 3)
    assert metered.manager.refused("runs", {"agent": "reporter"})["code"] == "no_runs_left"
    assert metered.manager.refused(f"schedules/{schedule}/run")["code"] == "no_runs_left"
    assert len(metered.runs()) == 3


def test_a_run_records_whose_model_key_grades_it(graded):
    before = start_now(graded, suite=SMOKE)
    graded.admin.ok("PATCH", "", {"own_model_key": True})
    after = start_now(graded, suite=SMOKE)
    assert [run_of(graded, id)["model_key"] for id in (before, after)] == ["platform", "workspace"]
    assert graded.agent.calls()[1]["mission"]["metadata"]["model_key"] == "workspace"


def test_we_hold_the_fact_of_a_model_key_and_never_the_key(team):
    team.admin.refused("", {"own_model_key": "sk-not-a-real-key"}, method="PATCH", status=422)
    assert team.admin.get("")["own_model_key"] is False
