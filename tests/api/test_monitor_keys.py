"""Keys for whatever watches the service. `test_roles` tries one on every route."""

import asyncio

import pytest

from tests.support.world import Client

MONITOR = {"role": "monitor"}


def test_a_monitor_key_reads_metrics_and_status_until_it_is_revoked(world):
    issued = world.admin.post("/v1/keys", MONITOR)
    monitor = Client(world, issued["key"], "default")
    assert "timekept_" in monitor.request("GET", "/metrics").text
    assert monitor.get("/v1/status")["head"] == world.admin.get("/v1/status")["head"]
    me = monitor.get("/v1/me")
    assert (me["key_id"], me["role"], me["workspace"]) == (issued["id"], "monitor", None)
    world.admin.ok("DELETE", f"/v1/keys/{issued['id']}")
    assert monitor.request("GET", "/metrics").status_code == 401
    assert world.admin.items("/v1/keys") == []


def test_a_monitor_key_is_shown_once_and_issued_once_for_an_idempotency_key(world):
    first, again = (world.admin.post("/v1/keys", MONITOR, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert again == {**first, "key": None}
    del first["key"]
    assert world.admin.items("/v1/keys") == [first]


def test_paging_gives_each_monitor_key_once(world):
    async def issue_three():
        return await asyncio.gather(*(world.admin.send("POST", "/v1/keys", MONITOR) for _ in range(3)))

    issued = {response.json()["id"] for response in world.run(issue_three())}
    newest = world.admin.post("/v1/keys", MONITOR)["id"]
    listed, cursor = [], None
    for _ in range(4):
        page = world.admin.get("/v1/keys", limit=1, cursor=cursor)
        listed, cursor = listed + [key["id"] for key in page["items"]], page["next"]
    assert (listed[0], set(listed[1:]), cursor) == (newest, issued, None)


def test_monitor_keys_and_a_workspaces_keys_are_listed_and_revoked_apart(team):
    monitor = team.admin.post("/v1/keys", MONITOR)["id"]
    assert [key["id"] for key in team.admin.items("/v1/keys")] == [monitor]
    assert monitor not in [key["id"] for key in team.admin.items("keys")]
    team.admin.refused(f"keys/{monitor}", status=404, method="DELETE")
    team.admin.refused(f"/v1/keys/{team.viewer.id}", status=404, method="DELETE")


@pytest.mark.parametrize(
    ("path", "role"), [("keys", "monitor"), ("/v1/keys", "viewer"), ("/v1/keys", "admin")]
)
def test_a_role_is_refused_where_it_does_not_belong(sqlite_world, path, role):
    problem = sqlite_world.admin.refused(path, {"role": role}, status=422)
    assert problem["errors"][0]["field"] == "role"


def test_a_monitor_key_cannot_tell_which_workspaces_exist(sqlite_world):
    monitor = Client(sqlite_world, sqlite_world.admin.post("/v1/keys", MONITOR)["key"], "default")
    real, absent = (
        monitor.refused(f"/v1/workspaces/{id}", status=403, method="GET") for id in ("default", "absent")
    )
    assert real == absent
    assert "/metrics" in real["detail"]
