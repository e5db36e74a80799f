"""Slots, pause, resume, cancel and replace."""

import pytest

from tests.behaviour.steps import (
    SMOKE,
    act,
    advance_to,
    at_once,
    decisions,
    fired,
    jump,
    once,
    outcomes,
    publish,
    statuses,
    t,
    with_every_role,
    without_a_clock,
)
from tests.support.world import DAILY, HOURLY, Client, every

BODY = {"agent": "reporter", "calendar": DAILY}


def test_only_an_admin_changes_the_limit_and_the_refusal_says_how(world):
    team = world.team(schedule_limit=1)
    team.schedule()
    detail = team.manager.refused("schedules", BODY)["detail"]
    assert "admin" in detail
    assert "schedule_limit" in detail
    team.manager.refused("", {"schedule_limit": 2}, method="PATCH", status=403)
    team.admin.ok("PATCH", "", {"schedule_limit": 2})
    team.schedule()


def test_the_limit_holds_under_concurrent_requests(team):
    replies = at_once(team.world, *(team.manager.send("POST", "schedules", BODY) for _ in range(20)))
    assert sorted(reply.status_code for reply in replies) == [201] * 5 + [409] * 15


def test_the_limit_holds_across_nodes(postgres_url, make_world):
    team = make_world(database=postgres_url).team()
    elsewhere = Client(make_world(database=postgres_url), team.manager.key, team.id)
    codes = [each.request("POST", "schedules", BODY).status_code for each in (team.manager, elsewhere) * 4]
    assert codes == [201] * 5 + [409] * 3


def test_pause_stops_new_firings_and_times_inside_it_get_no_item(quick):
    schedule = quick.schedule(HOURLY)
    paused = act(quick, schedule, "pause")
    assert (paused["status"], paused["pause_reason"], paused["next_due_at"]) == ("paused", "manual", None)
    advance_to(quick, "01:00", "02:00")
    act(quick, schedule, "resume")
    advance_to(quick, "03:00")
    assert decisions(quick, schedule) == [(t("03:00"), "fired", "due")]


def test_a_schedule_resumed_after_400_days_fires_at_its_next_time(team):
    schedule = team.schedule(DAILY)
    act(team, schedule, "pause")
    jump(team, "2028-04-04T12:00:00Z")
    act(team, schedule, "resume")
    advance_to(team, "2028-04-05T06:00:00Z")
    assert decisions(team, schedule) == [("2028-04-05T06:00:00Z", "fired", "due")]


def test_pausing_a_paused_schedule_or_resuming_an_active_one_changes_nothing(team):
    active, paused = team.schedule(), team.schedule()
    act(team, paused, "pause")
    before = team.events(), team.show(active), team.show(paused)
    answers = act(team, active, "resume"), act(team, paused, "pause")
    assert (team.events(), *answers) == before


def test_cancel_is_permanent(team):
    schedule = team.schedule(HOURLY)
    assert act(team, schedule, "cancel")["status"] == "cancelled"
    for command, body in (("resume", None), ("pause", None), ("replace", {"name": "again"})):
        assert team.manager.refused(f"schedules/{schedule}/{command}", body)["code"] == "schedule_cancelled"
    advance_to(team, "01:00")
    assert team.runs() == []


def test_a_schedule_is_never_deleted_because_its_runs_name_it(quick):
    schedule = quick.schedule(HOURLY)
    advance_to(quick, "01:00")
    act(quick, schedule, "cancel")
    assert quick.admin.request("DELETE", f"schedules/{schedule}").status_code == 405
    assert quick.show(quick.runs()[0]["schedule_id"])["status"] == "cancelled"


@pytest.mark.parametrize("command", ["pause", "cancel"])
def test_a_run_already_declared_goes_on_after_a_pause_or_a_cancel(quick, command):
    schedule = quick.schedule(HOURLY)
    quick.agent.online = False
    advance_to(quick, "01:00")
    act(quick, schedule, command)
    assert statuses(quick) == ["declared"]
    quick.agent.online = True
    quick.world.wait(3)
    assert statuses(quick) == ["completed"]


def test_a_schedule_with_no_time_left_is_completed_and_frees_its_slot(world):
    team = world.team(schedule_limit=1)
    schedule = team.schedule(once(t("01:00")))
    advance_to(team, "01:00")
    assert (team.show(schedule)["status"], team.show(schedule)["next_due_at"]) == ("completed", None)
    assert statuses(team) == ["running"]
    assert team.manager.refused(f"schedules/{schedule}/resume")["code"] == "schedule_completed"
    team.schedule()


def test_a_schedule_cannot_be_edited_in_place(team):
    schedule = team.schedule()
    for method in ("PUT", "PATCH"):
        assert team.admin.request(method, f"schedules/{schedule}", {"input": {"a": 1}}).status_code == 405


def test_replace_works_at_the_limit_and_links_the_two(world):
    team = world.team(schedule_limit=1)
    old = team.schedule(DAILY, name="nightly", input={"topic": "sales"})
    new = act(team, old, "replace", {"calendar": HOURLY})
    assert (new["replaces"], new["name"], new["input"]) == (old, "nightly", {"topic": "sales"})
    was = team.show(old)
    assert (was["status"], was["replaced_by"], was["calendar"]) == ("cancelled", new["id"], DAILY)
    team.manager.refused("schedules", BODY)


def test_a_refused_replacement_leaves_the_old_schedule_as_it_was(team):
    team.add_agent("shy", scheduled_start=False)
    schedule = team.schedule()
    before = team.events()
    team.manager.refused(f"schedules/{schedule}/replace", {"agent": "shy"})
    team.manager.refused(f"schedules/{schedule}/replace", {"calendar": once(t("00:00"))}, status=422)
    assert team.events() == before


def test_two_replacements_at_once_make_one_successor(team):
    path = f"schedules/{team.schedule()}/replace"
    replies = at_once(team.world, *(team.manager.send("POST", path, {"name": name}) for name in "ab"))
    assert sorted(reply.status_code for reply in replies) == [201, 409]
    assert len(team.manager.items("schedules", status="active")) == 1


def test_replace_carries_over_an_open_run_and_the_history_stays_with_the_old_one(team):
    old = team.schedule(HOURLY, timeout_seconds=86400)
    advance_to(team, "01:00")
    new = act(team, act(team, old, "replace", {"name": "b"})["id"], "replace", {"name": "c"})["id"]
    advance_to(team, "02:00")
    [run], [skip] = team.runs(), team.occurrences(new)
    assert (skip["reason"], skip["run_id"]) == ("previous_run_active", run["id"])
    assert (run["schedule_id"], outcomes(team, old)) == (old, ["fired"])


@pytest.mark.parametrize(
    ("command", "body", "reason"),
    [
        ("pause", None, "schedule_paused"),
        ("cancel", None, "schedule_cancelled"),
        ("replace", {"name": "new"}, "schedule_replaced"),
    ],
)
def test_a_command_first_records_an_occurrence_that_is_due_but_undecided(team, command, body, reason):
    schedule = team.schedule(HOURLY)
    without_a_clock(team, t("03:10"))
    act(team, schedule, command, body)
    with_every_role(team)
    assert decisions(team, schedule) == [
        (t("01:00"), "missed", "clock_away"),
        (t("03:00"), "skipped", reason),
    ]
    assert team.runs() == []


def test_a_pause_one_moment_before_the_time_holds(team):
    schedule = team.schedule(every(40))
    team.world.wait(39.99)
    act(team, schedule, "pause")
    team.world.wait(2)
    assert team.occurrences(schedule) == team.agent.requests == []


def test_a_schedule_stays_on_its_suite_version_and_the_page_names_a_newer_one(graded):
    schedule = graded.schedule(HOURLY, suite=SMOKE)
    assert graded.manager.get("agents/reporter")["schedules"][0]["newer_suite_version"] is None
    publish(graded, "2", ["greet"])
    advance_to(graded, "01:00")
    assert graded.manager.get("agents/reporter")["schedules"][0]["newer_suite_version"] == "2"
    assert graded.agent.calls()[0]["mission"]["metadata"]["suite_version"] == "1"
    assert fired(graded, schedule) == [t("01:00")]


def test_a_schedule_names_an_agent_and_a_suite_version_that_exist(graded):
    for change, code in (
        ({"agent": "nobody"}, "unknown_agent"),
        ({"suite": SMOKE | {"version": "9"}}, "unknown_suite"),
    ):
        assert graded.manager.refused("schedules", BODY | change, status=422)["code"] == code
