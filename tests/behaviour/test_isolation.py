"""One bad schedule, run or agent holds up no other."""

from tests.behaviour.steps import (
    act,
    advance_to,
    cron,
    decisions,
    fired,
    outage,
    rewrite_first_event,
    run_of,
    start_now,
    state,
    statuses,
    t,
    with_every_role,
)
from tests.support.virtual_time import at
from tests.support.world import HOURLY


def lose_zone(team, schedule):
    def change(facts):
        facts["terms"]["calendar"]["timezone"] = "Europe/Atlantis"

    rewrite_first_event(team, f"acme/schedule/{schedule}", change)


def damage(team, kind, id):
    rewrite_first_event(team, f"acme/{kind}/{id}", dict.clear)


def test_a_schedule_whose_zone_no_longer_exists_pauses_with_the_reason_and_the_others_fire(quick):
    before, broken, after = (quick.schedule(cron("0 * * * *", "Europe/Berlin")) for _ in range(3))
    lose_zone(quick, broken)
    advance_to(quick, "01:00")
    assert fired(quick, before) == fired(quick, after) == [t("01:00")]
    assert state(quick, broken) == ("paused", "calendar_unusable")
    assert decisions(quick, broken) == [(t("01:00"), "paused", "calendar_unusable")]
    assert len(quick.viewer.get("agents/reporter")["schedules"]) == 3


def test_a_schedule_with_an_unusable_calendar_resumes_only_once_replaced(quick):
    broken = quick.schedule(cron("0 * * * *", "Europe/Berlin"))
    lose_zone(quick, broken)
    advance_to(quick, "01:00")
    assert quick.manager.refused(f"schedules/{broken}/resume")["code"] == "calendar_unusable"
    mended = act(quick, broken, "replace", {"calendar": cron("0 * * * *", "UTC")})["id"]
    act(quick, mended, "resume")
    advance_to(quick, "02:00")
    assert fired(quick, mended) == [t("02:00")]


def test_resuming_all_sets_aside_a_schedule_whose_calendar_broke_meanwhile(team):
    broken, sound = team.schedule(cron("0 * * * *", "Europe/Berlin")), team.schedule()
    team.manager.post("schedules/pause")
    lose_zone(team, broken)
    assert team.manager.post("schedules/resume")["schedule_ids"] == [sound]
    assert state(team, broken) == ("paused", "calendar_unusable")


def test_a_schedule_whose_country_is_no_longer_known_pauses_with_the_reason(team):
    schedule = team.schedule(HOURLY, exclude={"holidays": "DE"})
    rewrite_first_event(
        team, f"acme/schedule/{schedule}", lambda facts: facts["terms"]["exclude"].update(holidays="XX")
    )
    advance_to(team, "01:00")
    assert state(team, schedule) == ("paused", "calendar_unusable")


def test_a_schedule_whose_own_events_are_damaged_stops_no_other(quick):
    before, broken, after = (quick.schedule(HOURLY) for _ in range(3))
    damage(quick, "schedule", broken)
    advance_to(quick, "01:00", "02:00")
    assert fired(quick, before) == fired(quick, after) == [t("01:00"), t("02:00")]
    assert quick.admin.request("GET", "/readyz").status_code == 200


def test_a_schedule_whose_own_events_are_damaged_says_so_and_shows_in_the_status(team):
    broken = team.schedule(HOURLY)
    damage(team, "schedule", broken)
    advance_to(team, "01:00")
    assert "cannot be read" in team.manager.request("GET", f"schedules/{broken}").json()["detail"]
    assert f"acme/schedule/{broken}" in team.admin.get("/v1/status")["set_aside"]


def test_a_schedule_whose_last_run_is_damaged_pauses_visibly_and_the_others_fire(quick):
    broken, sound = quick.schedule(HOURLY), quick.schedule(HOURLY)
    advance_to(quick, "01:00")
    damage(quick, "run", quick.show(broken)["last_run_id"])
    advance_to(quick, "02:00")
    assert decisions(quick, broken)[1] == (t("02:00"), "paused", "cannot_process")
    assert fired(quick, sound) == [t("01:00"), t("02:00")]


def test_a_run_whose_input_is_unreadable_fails_to_start_saying_so_and_the_others_start(quick):
    broken, sound = quick.schedule(HOURLY, input={"a": 1}), quick.schedule(HOURLY)
    rewrite_first_event(
        quick, f"acme/schedule/{broken}", lambda facts: facts["private"].update(ciphertext="AAAA")
    )
    advance_to(quick, "01:00")
    [run] = quick.runs(schedule=broken)
    assert (run["status"], run["reason"]) == ("failed_to_start", "cannot_process")
    assert statuses(quick, schedule=sound) == ["completed"]


def test_a_damaged_run_is_set_aside_visibly_and_the_rest_of_its_batch_starts(quick):
    outage(quick, t("00:31"), roles="api")
    before, broken, after = (start_now(quick) for _ in range(3))
    damage(quick, "run", broken)
    with_every_role(quick)
    assert [run_of(quick, id)["status"] for id in (before, after)] == ["completed"] * 2
    assert len(quick.agent.requests) == 2
    assert f"acme/run/{broken}" in quick.admin.get("/v1/status")["set_aside"]


def test_a_damaged_workspace_stops_no_other(world):
    broken, sound = world.team(), world.team("globex")
    broken.schedule(HOURLY)
    schedule = sound.schedule(HOURLY)
    damage(broken, "workspace", "acme")
    advance_to(sound, "01:00")
    assert (fired(sound, schedule), broken.agent.requests) == ([t("01:00")], [])


def test_starts_in_flight_are_capped_for_each_agent_and_the_rest_follow_as_room_comes(database, make_world):
    team = make_world(**database, starts_per_agent=2).team()
    team.agent.delays["job.start"] = 40
    for _ in range(5):
        team.schedule(HOURLY)
    advance_to(team, "01:00")
    called = [len(team.agent.calls())]
    for _ in range(2):
        team.world.wait(40.2)
        called.append(len(team.agent.calls()))
    assert called == [2, 4, 5]
    assert len(team.agent.jobs) == 5


def test_a_hung_agent_delays_nobody_else(world):
    hung, sound = world.team(schedule_limit=300), world.team("globex")
    hung.agent.delays["job.start"] = 3000
    listed = [{"agent": "reporter", "calendar": HOURLY, "name": str(number)} for number in range(300)]
    hung.manager.post("schedules/apply", {"schedules": listed})
    sound.schedule(HOURLY)
    advance_to(sound, "01:00")
    assert len(hung.agent.calls()) == 100
    assert (sound.agent.calls()[0]["at"] - at(t("01:00"))).total_seconds() < 0.2


def test_sync_and_stop_are_not_queued_behind_starts(database, make_world):
    team = make_world(**database, starts_per_agent=1).team()
    finishing, cancelled = start_now(team), start_now(team)
    team.agent.delays["job.start"] = 3000
    start_now(team)
    start_now(team)
    team.agent.finish(finishing)
    team.manager.post(f"runs/{cancelled}/cancel")
    team.world.wait(3)
    assert statuses(team) == ["completed", "cancelled", "declared", "declared"]
    assert team.agent.jobs[cancelled] == "cancelled"
