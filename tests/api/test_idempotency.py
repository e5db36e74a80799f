import asyncio
from datetime import timedelta

from tests.api.furniture import Furniture, operations, stored

ONCE = {"Idempotency-Key": "once"}
RUN = {"agent": "reporter"}
STORE_NO_REPLY = {"preview_schedule", "preview_calendar", "rebuild_projections", "republish_events"}


def test_every_repeated_command_gets_its_first_reply_and_does_nothing(sqlite_world):
    furniture = Furniture(sqlite_world)
    for method, path, operation in operations(sqlite_world):
        name = operation["operationId"]
        if method == "post" and path.startswith("/v1/") and name not in STORE_NO_REPLY:
            request = ("POST", path.format(**furniture.path_parameters(method, path)), furniture.body(name))
            first = sqlite_world.admin.request(*request, headers={"Idempotency-Key": name})
            sqlite_world.wait()
            before = stored(sqlite_world)
            second = sqlite_world.admin.request(*request, headers={"Idempotency-Key": name})
            shown_once = {field: None for field in ("key", "secret") if field in first.json()}
            assert first.is_success and second.headers["idempotent-replayed"] == "true", name
            assert (second.status_code, second.json()) == (first.status_code, first.json() | shown_once)
            assert stored(sqlite_world) == before, name


def test_requests_that_race_under_one_key_make_one_run(world, team):
    async def race():
        return await asyncio.gather(*(team.manager.send("POST", "runs", RUN, ONCE) for _ in range(10)))

    assert {response.json()["id"] for response in world.run(race())} == {run["id"] for run in team.runs()}
    assert len(team.runs()) == 1


def test_a_key_outlasts_a_restart_and_is_forgotten_after_a_day(world, team):
    first = team.manager.post("runs", RUN, headers=ONCE)["id"]
    world.crash()
    world.start()
    assert team.manager.post("runs", RUN, headers=ONCE)["id"] == first
    world.crash()
    world.clock.set(world.clock() + timedelta(hours=25))
    world.start()
    world.wait()
    assert team.manager.post("runs", RUN, headers=ONCE)["id"] != first


def test_a_key_belongs_to_its_caller(sqlite_world):
    team = sqlite_world.team()
    for caller in (team.manager, team.key("manager")):
        caller.post("runs", RUN, headers=ONCE)
    assert len(team.runs()) == 2


def test_a_key_cannot_be_used_for_another_request(sqlite_world):
    manager = sqlite_world.team().manager
    manager.post("runs", RUN, headers=ONCE)
    for path, body in (("runs", {**RUN, "input": {"a": 1}}), ("keys", {"role": "viewer"})):
        assert manager.refused(path, body, status=422, headers=ONCE)["code"] == "idempotency_key_reused"


def test_a_refused_command_can_be_tried_again_under_its_key(sqlite_world):
    team = sqlite_world.team(metered=True)
    for _ in range(3):
        team.manager.post("runs", RUN)
    assert team.manager.refused("runs", RUN, headers=ONCE)["code"] == "no_runs_left"
    team.admin.post("grants", {"runs": 1})
    assert team.manager.post("runs", RUN, headers=ONCE)["charged_to"] == "grant"
