"""What a successor inherits, and what becomes of commands on its predecessor."""

import pytest

from tests.behaviour.steps import act, advance_to, cron, jump, state, t
from tests.support.world import DAILY, HOURLY


def replace(team, schedule, **change):
    return act(team, schedule, "replace", change or {"name": "renamed"})


def due_times_sent(team):
    return [run["due_at"] for run in team.runs()]


def why(team, schedule, at):
    return team.viewer.get(f"schedules/{schedule}/why", at=at)


@pytest.mark.parametrize("replacements", [1, 3])
def test_a_time_that_has_fired_does_not_fire_again_for_a_successor_after_a_step_back(quick, replacements):
    schedule = quick.schedule(DAILY)
    advance_to(quick, "06:00")
    jump(quick, "05:59:55")
    for _ in range(replacements):
        schedule = replace(quick, schedule)["id"]
    quick.world.wait(10)
    assert due_times_sent(quick) == [t("06:00")]
    assert quick.show(schedule)["next_due_at"] == t("06:00", 2)


def test_the_previews_of_a_replacement_leave_out_a_time_that_has_fired(quick):
    schedule = quick.schedule(DAILY, name="nightly")
    advance_to(quick, "06:00")
    jump(quick, "05:59:55")
    body = {"agent": "reporter", "calendar": HOURLY, "name": "nightly"}
    assert quick.manager.post(f"schedules/preview?replacing={schedule}", body)["times"][0] == t("07:00")
    [step] = quick.manager.post("schedules/apply", {"schedules": [body], "dry_run": True})["steps"]
    assert (step["appear"][0], step["vanish"]) == (t("07:00"), [])


def test_why_sends_a_question_about_an_inherited_time_to_the_predecessor(quick):
    schedule = quick.schedule(DAILY)
    advance_to(quick, "06:00")
    jump(quick, "05:59:55")
    successor = replace(quick, schedule)["id"]
    quick.world.wait(10)
    answer = why(quick, successor, t("06:00"))
    assert (answer["outcome"], answer["see_schedule_id"]) == ("before_creation", schedule)
    assert why(quick, schedule, t("06:00"))["outcome"] == "fired"


def test_a_renamed_schedule_keeps_its_count_of_runs(quick):
    schedule = quick.schedule(HOURLY, max_runs=3)
    advance_to(quick, "01:00", "02:00")
    body = {"agent": "reporter", "calendar": HOURLY, "max_runs": 3}
    assert quick.manager.post(f"schedules/preview?replacing={schedule}", body)["times"] == [t("03:00")]
    successor = replace(quick, schedule)
    assert successor["runs_used"] == 2
    advance_to(quick, "03:00", "04:00", "05:00")
    assert (len(quick.agent.calls()), state(quick, successor["id"])) == (3, ("completed", None))


def test_a_successor_keeps_who_paused_it_and_when(team):
    schedule = team.schedule(HOURLY)
    paused = team.key("manager", person="first").post(f"schedules/{schedule}/pause")
    jump(team, "02:30")
    successor = replace(team, replace(team, schedule)["id"])["id"]
    advance_to(team, "03:00")
    for shown in (team.show(successor), team.manager.items("schedules")[0]):
        assert (shown["paused_by"], shown["paused_at"]) == ("person:first", paused["paused_at"])
    answer = why(team, successor, t("03:00"))
    assert "first paused it on Monday 1 March 2027 at 00:30" in answer["answer"]
    assert answer["caused_by"]["id"] == "first"
    assert act(team, successor, "resume")["paused_by"] is None


def test_a_new_cron_expression_keeps_the_zone_unless_another_is_given(team):
    schedule = team.schedule(cron("0 6 * * *", "Europe/Berlin"))
    calendar = {"kind": "cron", "expression": "0 7 * * *"}
    preview = team.manager.post(
        f"schedules/preview?replacing={schedule}", {"agent": "reporter", "calendar": calendar}
    )
    successor = replace(team, schedule, calendar=calendar)
    assert successor["calendar"]["timezone"] == "Europe/Berlin"
    assert successor["next_due_at"] == preview["times"][0] == t("06:00")
    assert replace(team, successor["id"], calendar=cron("0 7 * * *", "UTC"))["next_due_at"] == t("07:00")


@pytest.mark.parametrize("command", ["cancel", "pause", "resume", "replace", "run"])
def test_a_command_on_a_replaced_schedule_is_refused_and_names_the_successor(team, command):
    schedule = team.schedule()
    successor = replace(team, schedule)["id"]
    latest = replace(team, successor)["id"]
    problem = team.manager.refused(f"schedules/{schedule}/{command}", {} if command == "replace" else None)
    assert (problem["code"], problem["replaced_by"]) == ("schedule_replaced", successor)
    assert successor in problem["detail"]
    assert latest in problem["detail"]
    assert (state(team, latest), team.runs()) == (("active", None), [])
