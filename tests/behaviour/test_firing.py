"""What a firing records, and what the agent is sent."""

import json

import jwt

from tests.behaviour.steps import (
    SCENARIOS,
    SMOKE,
    act,
    advance_to,
    decisions,
    jump,
    last_run,
    outage,
    run_of,
    save_policy,
    start_now,
    statuses,
    t,
    with_every_role,
)
from tests.support import wire
from tests.support.fake_agent import RESET
from tests.support.world import HOURLY

INPUT = {"topic": "Umsätze ☃", "n": 2**53 + 1, "ratio": 0.1, "none": None, "nested": [{"z": 1, "a": []}]}


def sent(call, *left_out):
    return {name: value for name, value in call.items() if name not in ("headers", "at", *left_out)}


def test_each_due_occurrence_gets_one_decision_with_a_reason_in_words(metered):
    schedule = metered.schedule(HOURLY, timeout_seconds=86400)
    advance_to(metered, "01:00", "02:00")
    metered.agent.finish(metered.runs()[0]["id"])
    metered.agent.starts_as = "completed"
    jump(metered, "05:00")
    advance_to(metered, "06:00", "07:00", "08:00")
    assert decisions(metered, schedule) == [
        (t("01:00"), "fired", "due"),
        (t("02:00"), "skipped", "previous_run_active"),
        (t("03:00"), "missed", "clock_away"),
        (t("05:00"), "fired", "due"),
        (t("06:00"), "fired", "due"),
        (t("07:00"), "paused", "no_runs_left"),
    ]
    assert all(" " in each["message"] for each in metered.occurrences(schedule))


def test_a_scheduled_run_and_start_now_send_the_same_request(graded):
    schedule = graded.schedule(HOURLY, input=INPUT, suite=SMOKE, mission_id="m-1")
    start_now(graded, input=INPUT, suite=SMOKE, mission_id="m-1")
    act(graded, schedule, "run")
    advance_to(graded, "01:00")
    by_hand, like_it, scheduled = (
        sent(call, "request_id", "job_id", "idempotency_key") for call in graded.agent.calls()
    )
    assert by_hand == like_it == scheduled


def test_a_run_carries_the_policy_version_of_the_moment_it_was_declared(graded):
    graded.schedule(HOURLY, suite=SMOKE)
    save_policy(graded, "p2")
    graded.agent.online = False
    advance_to(graded, "01:00")
    save_policy(graded, "p3")
    graded.agent.online = True
    graded.world.wait(3)
    assert last_run(graded)["policy_version"] == "p2"
    assert graded.agent.calls()[0]["mission"]["metadata"]["policy_version"] == "p2"


def test_a_run_is_declared_durably_before_the_agent_is_called(team):
    team.schedule(HOURLY)
    stored_at_the_call, handle = [], team.agent.handle

    async def look_then_handle(headers, body):
        with team.world.service.app.database.reading() as sql:
            stored_at_the_call.extend(
                sql.all("SELECT originator_id FROM stored_events WHERE topic = 'run.declared'")
            )
        return await handle(headers, body)

    team.agent.handle = look_then_handle
    advance_to(team, "01:00")
    assert stored_at_the_call == [(f"acme/run/{team.agent.calls()[0]['job_id']}",)]


def test_the_agent_gets_the_input_exactly_as_it_was_given(team):
    team.schedule(HOURLY, input=INPUT)
    advance_to(team, "01:00")
    assert json.dumps(team.agent.calls()[0]["input"]) == json.dumps(INPUT)


def test_the_request_has_the_fields_of_an_ordinary_job_start_and_nothing_of_the_schedule(team):
    calendar = {"kind": "cron", "expression": "0 2 * * *", "timezone": "Europe/Berlin"}
    schedule = team.schedule(calendar, name="nightly-check", on_failure="pause")
    advance_to(team, "01:00")
    [call] = team.agent.calls()
    assert sent(call).keys() == wire.captured("job.start.request")["params"].keys()
    assert call["input"] == {}
    token = call["headers"]["X-Supervaize-Workspace-Authorization"].removeprefix("Bearer ")
    everything = json.dumps(
        [sent(call), call["headers"], jwt.decode(token, options={"verify_signature": False})]
    )
    for detail in (schedule, "0 2 * * *", "Berlin", "nightly-check", "on_failure", "schedule"):
        assert detail not in everything


def test_the_actor_is_the_person_or_key_that_made_the_schedule(team):
    person = team.key("manager", person="p-17")
    theirs = person.post("schedules", {"agent": "reporter", "calendar": HOURLY, "input": {"by": "person"}})[
        "id"
    ]
    act(team, theirs, "pause")
    act(team, theirs, "resume")
    team.schedule(HOURLY, input={"by": "key"})
    advance_to(team, "01:00")
    actors = {call["input"]["by"]: call["actor"] for call in team.agent.calls()}
    assert actors == {"person": {"user_id": "p-17"}, "key": {"user_id": team.manager.id}}


def test_the_mission_defaults_to_the_workspaces_id(team):
    team.schedule(HOURLY)
    team.schedule(HOURLY, mission_id="audit")
    advance_to(team, "01:00")
    assert sorted(call["mission_id"] for call in team.agent.calls()) == ["acme", "audit"]


def test_a_suite_runs_facts_travel_in_the_mission_and_not_in_the_input(graded):
    graded.schedule(HOURLY, suite=SMOKE, input={"a": 1})
    advance_to(graded, "01:00")
    [call] = graded.agent.calls()
    metadata = {
        "suite": "smoke",
        "suite_version": "1",
        "scenarios": SCENARIOS,
        "policy_version": "p1",
        "model_key": "platform",
    }
    assert (call["mission"], call["input"]) == ({"id": "acme", "metadata": metadata}, {"a": 1})


def test_the_key_and_job_id_are_the_same_on_every_retry_and_after_a_crash(team):
    team.schedule(HOURLY, input=INPUT)
    team.agent.scripted["job.start"].extend([RESET, RESET])
    advance_to(team, "01:00")
    team.world.wait(1.5)
    outage(team, t("01:01"))
    first, second, third = map(sent, team.agent.calls())
    assert first == second == third
    assert first["job_id"] == team.runs()[0]["id"]


def test_the_key_and_job_id_differ_for_any_other_occurrence_or_schedule(quick):
    quick.schedule(HOURLY)
    quick.schedule(HOURLY)
    advance_to(quick, "01:00", "02:00")
    for field in ("idempotency_key", "job_id"):
        assert len({call[field] for call in quick.agent.calls()}) == 4


def test_a_restart_right_after_a_firing_decides_and_sends_nothing_again(team):
    schedule = team.schedule(HOURLY)
    advance_to(team, "01:00")
    with_every_role(team)
    team.world.wait(20)
    assert len(team.occurrences(schedule)) == len(team.agent.calls()) == 1


def test_two_clocks_at_the_same_hour_make_one_decision_and_one_call(postgres_url, make_world):
    team, other = make_world(database=postgres_url).team(), make_world(database=postgres_url)
    other.network._hosts = team.world.network._hosts
    schedule = team.schedule(HOURLY)
    for world in (other, team.world):
        world.go_to(t("00:59:50"))  # Both have read ahead by now.
    for world in (other, team.world):
        world.go_to(t("01:00"))
    assert len(team.occurrences(schedule)) == len(team.agent.calls()) == 1


def test_every_run_says_who_or_which_schedule_started_it(team):
    schedule = team.schedule(HOURLY)
    team.key("manager", person="p-17").post("runs", {"agent": "reporter"})
    act(team, schedule, "run")
    advance_to(team, "01:00")
    expected = [("person", "p-17"), ("api_key", team.manager.id), ("schedule", schedule)]
    listed = team.runs()
    on_page = team.viewer.get("agents/reporter")["runs"][::-1]
    for runs in (listed, on_page, [run_of(team, run["id"]) for run in listed]):
        assert [(run["started_by"], run["started_by_id"]) for run in runs] == expected
    assert [(run["schedule_id"], run["due_at"]) for run in listed[1:]] == [
        (None, None),
        (schedule, t("01:00")),
    ]


def test_no_agent_is_called_between_runs(team):
    team.schedule(HOURLY)
    team.world.wait(40)
    advance_to(team, "00:59:30")
    assert team.agent.requests == []
    advance_to(team, "01:00")
    team.agent.finish(team.runs()[0]["id"])
    team.world.wait(5)
    assert statuses(team) == ["completed"]
    team.agent.requests.clear()
    team.world.wait(40)
    advance_to(team, "01:30", "01:59:50")
    assert team.agent.requests == []
