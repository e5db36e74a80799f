import json
import re

import pytest

from tests.api.furniture import stored
from tests.support import wire
from tests.support.world import DAILY, every

JARGON = re.compile("pattern|tag|dictionary|instance of|tuple", re.IGNORECASE)


def schedule(**fields):
    return {"agent": "reporter", "calendar": DAILY, **fields}


def cron(expression, **more):
    return schedule(calendar={"kind": "cron", "expression": expression, **more})


BAD_BODIES = [
    ("schedules", {"calendar": DAILY}, "agent"),
    ("schedules", schedule(agent="nobody"), "agent"),
    ("schedules", schedule(agent="a/b"), "agent"),
    ("schedules", schedule(calendar={"kind": "monthly"}), "calendar"),
    ("schedules", schedule(calendar={"hour": 6}), "calendar"),
    ("schedules", schedule(calendar="daily"), "calendar"),
    ("schedules", schedule(suite="smoke"), "suite"),
    ("schedules", schedule(exclude={"holidays": "Germany"}), "exclude.holidays"),
    ("schedules", schedule(exclude={"dates": "2027-12-27"}), "exclude.dates"),
    ("schedules", schedule(calendar={"kind": "daily", "hour": 24}), "calendar.hour"),
    ("schedules", schedule(calendar={"kind": "daily", "hour": True}), "calendar.hour"),
    ("schedules", schedule(calendar={**DAILY, "timezone": "Europe/Berlin"}), "calendar.timezone"),
    ("schedules", schedule(calendar={"kind": "weekly", "day": "someday", "hour": 6}), "calendar.day"),
    ("schedules", schedule(calendar=every(0)), "calendar.seconds"),
    ("schedules", schedule(calendar=every(10**30)), "calendar.seconds"),
    ("schedules", schedule(calendar={"kind": "once", "at": "2020-01-01T00:00:00Z"}), "calendar.at"),
    ("schedules", schedule(calendar={"kind": "once", "at": "2028-01-01T00:00:00"}), "calendar.at"),
    ("schedules", cron("0 0 30 2 *"), "calendar.expression"),
    ("schedules", cron("0 0 12 * * *"), "calendar.expression"),
    ("schedules", cron("0 6 * * *", timezone="Mars/Olympus"), "calendar.timezone"),
    ("schedules", cron("0 6 * * *", timezone="Europe"), "calendar.timezone"),
    ("schedules", schedule(input=[1]), "input"),
    ("schedules", schedule(name="two\nlines"), "name"),
    ("schedules", schedule(name="nul\0"), "name"),
    ("schedules", schedule(starts_at=2028), "starts_at"),
    ("schedules", schedule(starts_at="0001-01-01T00:00:00+14:00"), "starts_at"),
    ("schedules", schedule(ends_at="2020-01-01T00:00:00Z"), "ends_at"),
    ("schedules", schedule(exclude={"holidays": "XX"}), "exclude.holidays"),
    ("schedules", schedule(exclude={"dates": ["2027-02-30"]}), "exclude.dates.0"),
    ("schedules", schedule(suite={"name": "unknown", "version": "1"}), "suite"),
    ("schedules", schedule(timeout=5), "timeout"),
    ("schedules", [], "body"),
    ("schedules/{id}/replace", {"calendar": {"kind": "daily", "hour": 24}}, "calendar.hour"),
    ("schedules/{id}/replace", {"calendar": None}, "calendar"),
    ("schedules/{id}/replace", {"input": None}, "input"),
    ("schedules/{id}/replace", {"max_failures": None}, "max_failures"),
    ("schedules/{id}/replace", {"status": "paused"}, "status"),
    ("schedules/{id}/run", {"input": {"would be": "ignored"}}, "body"),
    ("schedules/pause", {"agent": "reporter"}, "body"),
    ("schedules/pause?agnet=reporter", None, "agnet"),
    ("schedules/pause?agent=", None, "agent"),
    ("schedules/pause?agent=reporter&agent=other", None, "agent"),
    (
        "schedules/apply",
        {"schedules": [schedule(name="a"), schedule(name="b", max_runs=0)]},
        "schedules.1.max_runs",
    ),
    ("runs", {"agent": "reporter", "mission_id": ""}, "mission_id"),
    ("suites", {"name": "s", "version": 1, "scenarios": ["a"]}, "version"),
    ("suites", {"name": "s", "version": "1", "scenarios": ["a", "a"]}, "scenarios"),
    ("keys", {"role": "admin"}, "role"),
    ("grants", {"runs": -1}, "runs"),
    ("webhooks", {"url": "ftp://127.0.0.1/"}, "url"),
    ("webhooks", {"url": "http://127.0.0.1:9/", "events": ["run.started"]}, "events.0"),
    ("/v1/workspaces", {"id": "a.b"}, "id"),
    ("/v1/workspaces", {"id": "a\n"}, "id"),
    ("/v1/workspaces", {"id": "a" * 65}, "id"),
    ("/v1/calendars/preview", {"calendar": DAILY, "count": 1001}, "count"),
]


def fields(problem):
    assert problem["errors"][0]["field"] in problem["detail"]
    return [error["field"] for error in problem["errors"]]


def test_a_bad_body_names_its_field_and_stores_nothing(world, team):
    id = team.schedule()
    before = stored(world)
    for path, body, field in BAD_BODIES:
        headers = {"Idempotency-Key": "unused"}
        problem = team.admin.refused(path.format(id=id), body, status=422, headers=headers)
        assert fields(problem) == [field], (path, body, problem)
        assert not JARGON.search(problem["detail"])
    assert stored(world) == before


def test_a_bad_query_names_its_parameter(team):
    for query, field in [
        ("runs?limit=1001", "limit"),
        ("runs?limit=0", "limit"),
        ("runs?status=done", "status"),
        ("runs?cursor=" + "9" * 30, "cursor"),
        ("runs?agent=%00", "agent"),
        ("runs?schedule_id=x", "schedule_id"),
        ("occurrences?from=yesterday", "from"),
        ("occurrences?cursor=x", "cursor"),
        ("events?cursor=1", "cursor"),
        ("events?after=acme/run/none/1", "after"),
        ("events?after=default/workspace/default/1", "after"),
    ]:
        problem = team.viewer.refused(query, status=422, method="GET")
        assert fields(problem) == [field] and not JARGON.search(problem["detail"])


def test_an_id_that_could_not_exist_is_not_found(team):
    for path in (
        "runs/%00",
        "schedules/é",
        "agents/" + "a" * 5000,
        "events/acme/run/%00/1",
        "/v1/workspaces/%0a",
    ):
        assert team.admin.refused(path, status=404, method="GET")["code"] == "not_found"


def test_a_body_that_is_not_json_says_why(sqlite_world):
    manager = sqlite_world.team().manager
    for content, cause in [
        (b"", "required"),
        (b'{"agent": "reporter",}', "trailing comma"),
        (b'{"agent": "reporter", "input": {"x": NaN}}', "not JSON"),
        (b'{"agent": "reporter", "input": {"x": 1e999}}', "finite"),
        (b'{"agent": "reporter", "input": {"x": "\\ud800"}}', "half of a surrogate pair"),
        (b'{"agent": "reporter", "input": {"x": "\\udc00"}}', "half of a surrogate pair"),
        (b'{"agent": "reporter", "input": {"x": "\\u12"}}', "not JSON"),
        (b'{"agent": "reporter", "input": {"x": %b}}' % (b"9" * 4301), "4,300 digits"),
        ('{"agent": "é"}'.encode("latin-1"), "not UTF-8"),
    ]:
        assert cause in manager.refused("runs", status=422, content=content)["detail"]


def test_a_saved_file_sent_with_curl_is_read_as_json(sqlite_world):
    content = b"\xef\xbb\xbf" + json.dumps(schedule(), indent=1).replace("\n", "\r\n").encode()
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert sqlite_world.team().manager.post("schedules", content=content, headers=form)["calendar"] == DAILY


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [("GET", "/nowhere", 404, "not_found"), ("DELETE", "/v1/workspaces", 405, "method_not_allowed")],
)
def test_errors_outside_any_route_are_problems_too(sqlite_world, method, path, status, code):
    response = sqlite_world.admin.request(method, path)
    assert response.headers["content-type"] == "application/problem+json"
    assert (response.status_code, response.json()["status"], response.json()["code"]) == (
        status,
        status,
        code,
    )


V2 = "agents.0.supervaizer_v2"
BAD_REGISTRATIONS = [
    ("url", None, "details.url"),
    ("url", "reporter:8000", "http or https"),
    ("url", "file:///tmp/agent", "http or https"),
    ("url", "http://127.0.0.1:99999", "http or https"),
    ("url", "http://[::1", "http or https"),
    ("url", "http://user:word@127.0.0.1:1", "password"),
    ("url", "http://0.0.0.0:8000", "SUPERVAIZER_PUBLIC_URL"),
    ("api_key", None, "details.api_key"),
    ("api_key", "key\r\nX-Other: 1", "details.api_key"),
    ("agents", {}, "details.agents"),
    ("agents", [{"slug": "twin"}, {"slug": "twin"}], "more than once"),
    ("agents.0.slug", "a.b", "details.agents.0.slug"),
    (V2, "yes", f"details.{V2}"),
    (f"{V2}.capabilities.actions", [1], "capabilities.actions"),
    (f"{V2}.capabilities.actions", ["job.sync"], "job.start"),
    (f"{V2}.job_policy.default_timeout_seconds", "soon", "default_timeout_seconds"),
    (f"{V2}.a2a.controller_url", "http://127.0.0.1:1/a2a", "registered origin"),
    (f"{V2}.a2a.controller_url", "//127.0.0.1:1/a2a", "controller_url"),
]


def test_a_malformed_registration_names_its_cause_and_leaves_the_stored_one(world, team):
    before, agent = stored(world), team.manager.get("agents/reporter")
    for place, value, cause in BAD_REGISTRATIONS:
        event = wire.registration(team.agent.url, api_key="must-not-be-kept")
        *parents, last = place.split(".")
        target = event["details"]
        for part in parents:
            target = target[int(part) if part.isdigit() else part]
        target[last] = value
        detail = team.agent_key.refused(team.sdk_events, event, status=422)["detail"]
        assert cause in detail and not JARGON.search(detail), place
    assert (stored(world), team.manager.get("agents/reporter")) == (before, agent)
    team.manager.post("runs", {"agent": "reporter"})
    world.wait()
    assert "agent-api-key" in team.agent.calls()[0]["headers"].values()


def test_agent_events_that_mean_nothing_are_acknowledged_with_an_object(world, team):
    before = stored(world)
    for event in (
        wire.captured("agent.case.start"),
        wire.job_event("no-such-job"),
        {"event_type": "agent.job.end", "source": [], "details": "text"},
        {"event_type": "agent.job.error", "source": {"job": "nul\0"}},
        {"event_type": "from.a.later.sdk", "more": 1},
    ):
        assert team.agent_key.post(team.sdk_events, event) == {}
    assert stored(world) == before
