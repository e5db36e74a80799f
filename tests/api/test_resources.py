import json

from tests.support.world import DAILY, HOURLY, every

AWKWARD_INPUT = {
    "z first": {"_type_": "uuid_hex", "_data_": "not one"},
    "": [None, True, 1, 1.0, -0.0, 0.1, 1e300, 2**53 + 1, -(10**40)],
    "text": "nul\0 line\r\n\u2028 é e\u0301 🕕 <b>{{x}}</b> '; -- %s ?",
    "time": "2027-03-01T06:00:00+02:00",
    "private": {"a": {}, "b": []},
}


def test_a_job_input_is_kept_exactly_on_every_way_to_the_agent(world, team):
    first = team.schedule(HOURLY, input=AWKWARD_INPUT)
    successor = team.manager.post(f"schedules/{first}/replace", {"name": "renamed"})
    world.crash()
    world.start()
    team.manager.post("runs", {"agent": "reporter", "input": AWKWARD_INPUT})
    team.manager.post(f"schedules/{successor['id']}/run")
    world.go_to("2027-03-01T01:00:00Z")
    runs = [team.manager.get(f"runs/{run['id']}") for run in team.runs()]
    holders = [successor, *team.manager.items("schedules"), *runs, *team.agent.calls()]
    assert [json.dumps(each["input"]) for each in holders] == [json.dumps(AWKWARD_INPUT)] * 9


def test_a_viewer_gets_null_for_an_input(sqlite_world):
    team = sqlite_world.team()
    assert team.viewer.get(f"schedules/{team.schedule(input={'a': 1})}")["input"] is None


def test_a_new_workspace_has_the_documented_defaults(sqlite_world):
    response = sqlite_world.admin.request("POST", "/v1/workspaces", {"id": "new"})
    expected = {"id": "new", "metered": True, "schedule_limit": 5, "own_model_key": False, "runs_left": 3}
    assert response.status_code == 201
    assert expected.items() <= response.json().items()
    assert (
        sqlite_world.admin.post("/v1/workspaces/new/grants", {"runs": 4, "source": "plan"})["runs_left"] == 7
    )
    changed = sqlite_world.admin.ok("PATCH", "/v1/workspaces/new", {"metered": False})
    assert (changed["runs_left"], changed["schedule_limit"]) == (None, 5)


def test_a_schedule_reads_alike_wherever_it_is_shown(team):
    created = team.manager.post("schedules", {"agent": "reporter", "calendar": DAILY})
    assert created == team.show(created["id"]) == team.manager.items("schedules")[0]
    assert created.items() <= team.manager.get("agents/reporter")["schedules"][0].items()
    expected = {"input": {}, "name": None, "pause_reason": None, "next_due_at": "2027-03-01T06:00:00Z"}
    assert expected.items() <= created.items()


def test_a_run_reads_alike_wherever_it_is_shown(world, team):
    schedule = team.schedule()
    world.go_to("2027-03-01T06:00:00Z")
    (listed,) = team.runs()
    assert listed.items() <= team.manager.get(f"runs/{listed['id']}").items()
    assert team.manager.get("agents/reporter")["runs"] == [listed]
    expected = {
        "status": "running",
        "started_by": "schedule",
        "schedule_id": schedule,
        "job_id": listed["id"],
        "due_at": "2027-03-01T06:00:00Z",
        "charged_to": "unmetered",
        "model_key": "platform",
        "policy_version": None,
        "progress": None,
    }
    assert expected.items() <= listed.items()
    team.manager.refused(f"runs/{listed['id']}/report", status=404, method="GET")


def test_replace_changes_the_given_fields_and_null_clears_one(sqlite_world):
    team = sqlite_world.team()
    old = team.schedule(name="nightly", timeout_seconds=60, input={"a": 1})
    new = team.manager.post(f"schedules/{old}/replace", {"calendar": HOURLY, "timeout_seconds": None})
    expected = {"name": "nightly", "input": {"a": 1}, "timeout_seconds": None, "replaces": old}
    assert expected.items() <= new.items()
    assert new["next_due_at"] == "2027-03-01T01:00:00Z"


def test_a_calendar_preview_is_strictly_after_its_start_and_in_utc(sqlite_world):
    query = {"calendar": DAILY, "after": "2020-01-01T08:00:00+02:00", "count": 2}
    times = sqlite_world.admin.post("/v1/calendars/preview", query)["times"]
    assert times == ["2020-01-02T06:00:00Z", "2020-01-03T06:00:00Z"]


def test_pages_of_every_list_join_up_without_gap_or_repeat(world, team):
    team.agent.starts_as = "completed"
    for n in range(4):
        team.schedule(every(10))
        team.add_agent(f"agent-{n}")
        team.key("viewer")
        team.manager.post("suites", {"name": "s", "version": str(n), "scenarios": ["a"]})
        team.manager.post("webhooks", {"url": team.agent.url})
    world.wait(21)
    for path in ("schedules", "runs", "occurrences", "agents", "keys", "suites", "webhooks", "events"):
        whole, page = team.manager.items(path, limit=1000), team.manager.get(path, limit=3)
        joined = page["items"]
        while page["next"] and len(joined) <= len(whole):
            page = team.manager.get(path, limit=3, cursor=page["next"])
            joined += page["items"]
        assert len(whole) > 3 and joined == whole, path
    assert [suite["version"] for suite in team.manager.items("suites")] == ["3", "2", "1", "0"]


def test_a_page_of_large_items_ends_early_and_the_next_goes_on(world):
    team = world.team(schedule_limit=100)
    created = [team.schedule(input={"text": "x" * 250_000}) for _ in range(30)]
    for path, id_of in (("schedules", "id"), ("events", "subject")):
        first = team.manager.get(path, limit=1000)
        second = team.manager.get(path, limit=1000, cursor=first["next"])
        listed = [item[id_of] for item in first["items"] + second["items"] if item[id_of] in created]
        assert first["next"] and second["next"] is None and sorted(listed) == sorted(created)


def test_schedules_are_found_by_their_exact_name(team):
    wanted, _ = (team.schedule(name=name) for name in ("a_b %", "a-b c"))
    assert [each["id"] for each in team.viewer.items("schedules", name="a_b %")] == [wanted]


def test_filters_narrow_runs_and_occurrences(world, team):
    schedule = team.schedule(every(10))
    by_hand = team.key("manager", person="operator").post("runs", {"agent": "reporter"})["id"]
    world.wait(31)
    assert [run["id"] for run in team.runs(started_by="person")] == [by_hand]
    assert [run["schedule_id"] for run in team.runs(schedule=schedule, status="running")] == [schedule]
    assert team.runs(agent="other") == team.runs(status="failed") == []
    window = {"from": "2027-03-01T00:30:15Z", "to": "2027-03-01T00:30:25Z"}
    assert [each["reason"] for each in team.viewer.items("occurrences", **window)] == ["previous_run_active"]
    assert len(team.viewer.items("occurrences", outcome="skipped", reason="previous_run_active")) == 2


def test_a_blank_filter_or_cursor_on_a_list_is_as_good_as_none(world, team):
    team.schedule({"kind": "interval", "seconds": 1})
    world.wait(1.5)
    for path, query in [
        ("schedules", "agent=&status=&limit=&cursor="),
        ("runs", "agent=&schedule=&status=&started_by="),
        ("occurrences", "outcome=&reason=&from=&to="),
    ]:
        assert team.viewer.ok("GET", f"{path}?{query}")["items"] == team.viewer.get(path)["items"] != []
    assert team.viewer.items("runs", agent="", started_by="person") == []


def test_the_plus_of_an_offset_needs_no_escape_in_a_query(world, team):
    id = team.schedule({"kind": "daily", "hour": 1})
    world.go_to("2027-03-01T01:00:00Z")
    for time, count in [("2027-03-01T03:00:00+02:00", 1), ("2027-03-01T03:00:01+02:00", 0)]:
        assert len(team.viewer.ok("GET", f"occurrences?from={time}")["items"]) == count
    why = [
        team.viewer.ok("GET", f"schedules/{id}/why?at=2027-03-01T{t}")
        for t in ("03:00:00+02:00", "01:00:00Z")
    ]
    assert why[0] == why[1]


def test_a_calendar_preview_after_a_once_has_no_times(team):
    query = {"calendar": {"kind": "once", "at": "2027-04-01T00:00:00Z"}}
    for after, times in [("2027-03-31T23:59:59Z", ["2027-04-01T00:00:00Z"]), ("2027-04-01T00:00:00Z", [])]:
        assert team.viewer.post("/v1/calendars/preview", {**query, "after": after})["times"] == times
