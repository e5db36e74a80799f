import pytest

from tests.api.furniture import HOOK, Furniture, operations, required_query, stored
from tests.support import wire
from tests.support.world import Client

ROLES = {"admin", "manager", "viewer", "agent", "monitor"}
OPEN = {"health", "readiness", "token_keys", "seal_keys", "get_schema"}
# Any other GET is for managers and viewers, and any other command for managers.
EXCEPTIONS = {
    **dict.fromkeys(("create_workspace", "change_workspace", "grant_runs"), ()),
    **dict.fromkeys(("issue_monitor_key", "list_monitor_keys", "revoke_monitor_key"), ()),
    **dict.fromkeys(("metrics", "get_status"), ("monitor",)),
    **dict.fromkeys(("rebuild_projections", "rotate_seal_key", "confirm_restore", "republish_events"), ()),
    **dict.fromkeys(("list_keys", "list_webhooks", "list_deliveries"), ("manager",)),
    **dict.fromkeys(("receive_agent_event", "confirm_agent"), ("agent",)),
    "who_am_i": ("manager", "viewer", "agent", "monitor"),
    "preview_calendar": ("manager", "viewer", "agent"),
    "report_results": ("manager", "agent"),
}


def keys_of(team):
    return {"admin": team.admin, "manager": team.manager, "viewer": team.viewer, "agent": team.agent_key}


def test_every_route_admits_its_roles_and_nobody_else(sqlite_world):
    world, furniture = sqlite_world, Furniture(sqlite_world)
    ours, theirs, revoked = (
        keys_of(furniture.team) | {"monitor": furniture.monitor()},
        keys_of(world.team("rival")),
        furniture.team.key("manager"),
    )
    furniture.team.admin.ok("DELETE", f"keys/{revoked.id}")
    routes = operations(world)
    assert OPEN | set(EXCEPTIONS) <= {operation["operationId"] for *_, operation in routes}

    for method, path, operation in routes:
        name = operation["operationId"]

        def call(client, method=method, path=path, operation=operation, name=name):
            url = path.format(**furniture.path_parameters(method, path))
            world.wait(0.2)
            options = {"json": furniture.body(name), "params": required_query(operation)}
            before = commands(world)
            response = (
                client.request(method, url, **options) if client else without_key(world, method, url, options)
            )
            assert response.is_success or commands(world) == before, name
            return response

        assert ("security" not in operation) == (name in OPEN), name
        if name in OPEN:
            assert call(None).is_success, name
            continue
        for nobody in (None, Client(world, "tk_never_issued", "acme"), revoked):
            assert call(nobody).status_code == 401, name
        allowed = {"admin", *EXCEPTIONS.get(name, ("manager", "viewer") if method == "get" else ("manager",))}
        for role in sorted(ROLES):
            response = call(ours[role])
            if role not in allowed:
                assert (response.status_code, response.json()["code"]) == (403, "forbidden"), (name, role)
            elif name == "republish_events":
                assert response.json()["code"] == "no_nats"
            else:
                assert response.is_success, (name, role, response.text)
            if role not in ("admin", "monitor") and "{workspace}" in path:
                assert call(theirs[role]).status_code == 404, (name, role)


def commands(world):
    return world.sql("SELECT position FROM positions WHERE name = 'command'")


def without_key(world, method, url, options):
    return world.run(world.http.request(method, url, **options))


def test_an_id_from_another_workspace_is_not_found_in_ones_own(world):
    furniture, rival = Furniture(world), world.team("rival")
    for method, path, operation in operations(world):
        if path.startswith("/v1/workspaces/") and "id}" in path:
            url = path.format(**furniture.path_parameters(method, path) | {"workspace": "rival"})
            body, query = furniture.body(operation["operationId"]), required_query(operation)
            rival.manager.refused(url, body, status=404, method=method, params=query)


def test_lists_hold_only_ones_own_workspace(sqlite_world):
    furniture, rival = Furniture(sqlite_world), sqlite_world.team("rival")
    schedule = furniture.team.schedule()
    sqlite_world.go_to("2027-03-01T06:00:00Z")
    for path in ("schedules", "runs", "occurrences", "suites", "webhooks"):
        assert furniture.team.manager.items(path)
        assert rival.manager.items(path) == []
    assert rival.manager.items("runs", schedule=schedule) == []
    assert {event["workspace"] for event in rival.events()} == {"rival"}
    assert [each["id"] for each in rival.viewer.items("/v1/workspaces")] == ["rival"]


def test_another_workspace_looks_like_one_that_does_not_exist(sqlite_world):
    viewer = sqlite_world.team().viewer
    before = viewer.refused("/v1/workspaces/rival", status=404, method="GET")
    sqlite_world.team("rival")
    assert viewer.refused("/v1/workspaces/rival", status=404, method="GET") == before


def test_only_the_key_that_registered_an_agent_speaks_for_it(sqlite_world):
    team = sqlite_world.team()
    other, run = team.key("agent"), team.manager.post("runs", {"agent": "reporter"})["id"]
    sqlite_world.wait()
    before = stored(sqlite_world)
    other.refused(f"runs/{run}/results", {"status": "failed"}, status=403)
    other.post(team.sdk_events, wire.job_event(run, "failed"))
    assert other.refused(team.sdk_events, wire.registration(HOOK["url"]))["code"] == "slug_taken"
    assert stored(sqlite_world) == before


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer ", "Basic abc", "Bearer é".encode()])
def test_a_malformed_authorization_header_gets_a_challenge(sqlite_world, header):
    response = sqlite_world.admin.request("GET", "/v1/me", headers={"Authorization": header})
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


@pytest.mark.parametrize(
    "key", ["read-from-a-file-0123456789abcdef\n", "une clé d'administration à soi, longue"]
)
def test_any_long_string_serves_as_the_admin_key(sqlite_world, key):
    sqlite_world.crash()
    sqlite_world.start(admin_key=key)
    headers = {"Authorization": f"Bearer {key.strip()}".encode()}
    assert sqlite_world.admin.ok("GET", "/v1/me", headers=headers)["role"] == "admin"
