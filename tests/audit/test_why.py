from datetime import timedelta

import pytest

from tests.support.virtual_time import at
from tests.support.world import HOURLY, every
from timekept.adapters.store import sqlite


@pytest.fixture
def team(world):
    team = world.team()
    team.manager = team.key("manager", person="operator")
    team.agent.starts_as = "completed"
    return team


def on_sqlite(test):
    """For cases whose queries others already run on both databases."""
    return pytest.mark.parametrize("database", ["sqlite"], indirect=True)(test)


def why(team, schedule, time):
    moment = time if "T" in time else f"2027-03-01T{time}{':00' * (len(time) == 5)}Z"
    explanation = team.viewer.get(f"schedules/{schedule}/why", at=moment)
    assert explanation["answer"].endswith(".")
    assert ". " not in explanation["answer"]
    return explanation


def topics(explanation):
    return [event["type"].removeprefix("timekept.") for event in explanation["events"]]


def test_a_firing_is_explained_with_how_its_run_went(world, team):
    schedule = team.schedule(HOURLY)
    world.go_to("2027-03-01T01:00Z")
    found, [run] = why(team, schedule, "01:00"), team.runs()
    assert (
        found["answer"]
        == f"It fired for Monday 1 March 2027 at 01:00 UTC, and its run {run['id']} completed."
    )
    assert (found["outcome"], found["run_id"], found["caused_by"]["id"]) == ("fired", run["id"], "clock")
    assert topics(found) == ["schedule.fired", "run.declared", "run.started", "run.finished"]


@on_sqlite
def test_a_run_that_never_started_gives_its_cause(world, team):
    team.agent.online = False
    schedule = team.schedule(HOURLY, timeout_seconds=5)
    world.go_to("2027-03-01T01:00Z")
    world.wait(6)
    assert "failed to start (the agent could not be reached)" in why(team, schedule, "01:00")["answer"]


@on_sqlite
def test_a_skip_names_the_run_that_was_in_its_way(world, team):
    team.agent.starts_as = "in_progress"
    schedule = team.schedule(HOURLY, timeout_seconds=9000)
    world.go_to("2027-03-01T01:00Z")
    world.go_to("2027-03-01T02:00Z")
    found = why(team, schedule, "02:00")
    assert (found["outcome"], found["reason"]) == ("skipped", "previous_run_active")
    assert f"the previous run, {team.runs()[0]['id']}, was still going" in found["answer"]


@on_sqlite
def test_a_holiday_is_named_before_and_after_it_comes(world, team):
    schedule = team.schedule(exclude={"holidays": "DE"}, starts_at="2027-03-26T00:00:00Z")
    assert "will be skipped" in why(team, schedule, "2027-03-26T06:00:00Z")["answer"]
    world.go_to("2027-03-26T06:00Z")
    found = why(team, schedule, "2027-03-26T06:00:00Z")
    assert (found["outcome"], found["reason"]) == ("skipped", "public_holiday")
    assert "Good Friday" in found["answer"]


def test_every_time_of_a_missed_span_is_explained(world, team):
    schedule = team.schedule(HOURLY)
    world.go_to("2027-03-01T04:30Z")
    outcomes = [
        why(team, schedule, time)["outcome"] for time in ("01:00", "02:00", "02:30", "03:00", "04:00")
    ]
    assert outcomes == ["missed", "missed", "not_due", "missed", "fired"]


@on_sqlite
def test_a_time_that_no_clock_reached_is_undecided_until_a_command_skips_it(world, team):
    schedule = team.schedule(HOURLY)
    world.crash()
    world.start(roles="api")
    world.go_to("2027-03-01T01:10Z")
    assert why(team, schedule, "01:00")["outcome"] == "undecided"
    team.manager.post(f"schedules/{schedule}/cancel")
    found = why(team, schedule, "01:00")
    assert "operator cancelled the schedule before the clock had fired it" in found["answer"]
    assert topics(found) == ["schedule.skipped", "schedule.cancelled"]


def test_a_time_within_a_pause_names_who_paused_and_who_resumed(world, team):
    schedule = team.schedule(HOURLY)
    team.manager.post(f"schedules/{schedule}/pause")
    assert "unless it is resumed" in why(team, schedule, "02:00")["answer"]
    world.go_to("2027-03-01T02:30Z")
    team.manager.post(f"schedules/{schedule}/resume")
    world.go_to("2027-03-01T03:00Z")
    team.admin.post("schedules/pause")
    world.go_to("2027-03-01T04:30Z")
    first, second = why(team, schedule, "02:00"), why(team, schedule, "04:00")
    assert first["answer"] == (
        "It did not run on Monday 1 March 2027 at 02:00 UTC because operator paused it on Monday 1 March 2027 "
        "at 00:30 UTC, and operator resumed it only on Monday 1 March 2027 at 02:30 UTC."
    )
    assert (topics(first), first["caused_by"]["id"]) == (["schedule.paused", "schedule.resumed"], "operator")
    assert why(team, schedule, "03:00")["outcome"] == "fired"
    assert (second["outcome"], second["reason"], topics(second)) == (
        "during_pause",
        "maintenance",
        ["schedule.paused"],
    )


@on_sqlite
def test_a_schedule_that_paused_itself_says_why_then_and_later(world, team):
    team.admin.ok("PATCH", "", {"metered": True})
    for _ in range(3):
        team.manager.post("runs", {"agent": "reporter"})
    schedule = team.schedule(HOURLY)
    world.go_to("2027-03-01T01:00Z")
    world.go_to("2027-03-01T02:30Z")
    for time, outcome in (("01:00", "paused"), ("02:00", "during_pause")):
        found = why(team, schedule, time)
        assert (found["outcome"], found["reason"]) == (outcome, "no_runs_left")
        assert "the workspace has no runs left" in found["answer"]


@on_sqlite
def test_a_replaced_schedule_and_its_successor_point_to_each_other(world, team):
    old = team.schedule(HOURLY)
    world.go_to("2027-03-01T01:00Z")
    new = team.manager.post(f"schedules/{old}/replace", {"name": "new"})["id"]
    before, after = why(team, new, "01:00"), why(team, old, "02:00")
    assert (before["outcome"], before["see_schedule_id"]) == ("before_creation", old)
    assert (after["outcome"], after["reason"], after["see_schedule_id"]) == ("after_end", "replaced", new)
    assert why(team, old, "01:00")["outcome"] == "fired"


@on_sqlite
def test_a_time_after_the_end_says_how_the_schedule_ended(world, team):
    limited, ending = team.schedule(HOURLY, max_runs=1), team.schedule(HOURLY, ends_at="2027-03-01T01:30:00Z")
    cancelled = team.schedule(HOURLY)
    assert "unless it reaches its max_runs first (1 left)" in why(team, limited, "02:00")["answer"]
    world.go_to("2027-03-01T01:00Z")
    team.manager.post(f"schedules/{cancelled}/cancel")
    reasons = [why(team, schedule, "02:00")["reason"] for schedule in (limited, ending, cancelled)]
    assert reasons == ["max_runs_reached", "no_time_left", "cancelled"]
    assert "its max_runs of 1 reached" in why(team, limited, "02:00")["answer"]
    assert "its ends_at, Monday 1 March 2027 at 01:30 UTC" in why(team, ending, "02:00")["answer"]


@on_sqlite
def test_a_time_in_maintenance_says_so(world, team):
    schedule = team.schedule(HOURLY)
    team.manager.post("schedules/pause")
    world.go_to("2027-03-01T01:30Z")
    team.manager.post("schedules/resume")
    found = why(team, schedule, "01:00")
    assert (found["outcome"], found["reason"]) == ("during_pause", "maintenance")
    assert "operator paused it for maintenance" in found["answer"]


@on_sqlite
def test_a_time_off_the_calendar_gets_the_nearest_ones(team):
    schedule = team.schedule()
    found = why(team, schedule, "2027-03-02T07:00:00Z")
    assert (found["outcome"], found["due_at"]) == ("not_due", None)
    assert (found["previous_due_at"], found["next_due_at"]) == (
        "2027-03-02T06:00:00Z",
        "2027-03-03T06:00:00Z",
    )
    assert why(team, schedule, "05:00")["previous_due_at"] is None
    assert why(team, schedule, "8999-12-31T07:00:00Z")["outcome"] == "not_due"


@on_sqlite
def test_a_time_outside_starts_at_and_ends_at_says_so(team):
    schedule = team.schedule(starts_at="2027-03-03T00:00:00Z", ends_at="2027-03-05T00:00:00Z")
    assert "before the schedule's starts_at" in why(team, schedule, "06:00")["answer"]
    assert "after the schedule's ends_at" in why(team, schedule, "2027-03-05T06:00:00Z")["answer"]


@on_sqlite
def test_a_spread_start_stands_for_its_due_time(world, team):
    body = {"agent": "reporter", "calendar": HOURLY, "spread_seconds": 3000}
    start = team.manager.post("schedules/preview", body)["times"][0]
    schedule = team.manager.post("schedules", body)["id"]
    assert "its spread starts it on" in why(team, schedule, "01:00")["answer"]
    world.go_to(start)
    found = why(team, schedule, f"{start[:19]}Z")
    assert (found["outcome"], found["due_at"]) == ("fired", "2027-03-01T01:00:00Z")


@on_sqlite
def test_a_time_to_the_minute_stands_for_a_due_time_within_it(world, team):
    schedule = team.schedule(every(3600), starts_at="2027-03-01T01:00:17.250Z")
    world.go_to("2027-03-01T01:00:18Z")
    outcomes = [why(team, schedule, time)["outcome"] for time in ("01:00", "01:00:17", "01:00:16", "02:00")]
    assert outcomes == ["fired", "fired", "not_due", "upcoming"]


def test_a_clock_correction_reopens_missed_times_and_keeps_the_fired_one(world, team):
    schedule = team.schedule(HOURLY)
    world.go_to("2027-03-01T06:30Z")
    world.go_to("2027-03-01T00:40Z")
    reopened = why(team, schedule, "02:00")
    assert (reopened["outcome"], topics(reopened)) == ("upcoming", ["schedule.corrected"])
    world.go_to("2027-03-01T01:00Z")
    team.manager.post(f"schedules/{schedule}/pause")
    world.go_to("2027-03-01T02:30Z")
    team.manager.post(f"schedules/{schedule}/resume")
    world.crash()
    world.clock.set(world.clock().replace(hour=8))
    world.start()
    world.wait()
    outcomes = [why(team, schedule, f"0{hour}:00")["outcome"] for hour in range(1, 9)]
    assert outcomes == ["fired", "during_pause", "missed", "missed", "missed", "fired", "missed", "fired"]
    early = why(team, schedule, "06:00")
    assert "by a clock that ran ahead" in early["answer"]
    assert topics(early)[-1] == "schedule.corrected"


@on_sqlite
def test_bad_questions_are_refused(world, team):
    path = f"schedules/{team.schedule()}/why"
    for params in ({}, {"at": "tuesday"}, {"at": "2027-03-01T06:00:00"}, {"at": "9999-01-01T00:00:00Z"}):
        team.viewer.refused(path, method="GET", status=422, params=params)
    params = {"at": "2027-03-01T06:00:00Z"}
    team.agent_key.refused(path, method="GET", status=403, params=params)
    world.team("other").viewer.refused(path, method="GET", status=404, params=params)


@on_sqlite
def test_an_answer_takes_no_more_work_after_many_firings(world, team, monkeypatch):
    schedule = team.schedule(every(1))
    team.manager.post(f"schedules/{schedule}/pause")
    world.wait(5)
    team.manager.post(f"schedules/{schedule}/resume")

    def steps():
        """Instructions of SQLite's virtual machine."""
        counted, query = [], sqlite._Sql.all

        def counting(self, *arguments):
            self._cursor.connection.set_progress_handler(lambda: counted.append(1), 1)
            try:
                return query(self, *arguments)
            finally:
                self._cursor.connection.set_progress_handler(None, 1)

        world.wait(0.3)
        with monkeypatch.context() as patch:
            patch.setattr(sqlite._Sql, "all", counting)
            for second in (2, 8):
                why(team, schedule, f"{at('2027-03-01T00:30Z') + timedelta(seconds=second):%H:%M:%S}")
        return len(counted)

    world.wait(16)
    few = steps()
    world.wait(320)
    assert steps() < few * 1.3
