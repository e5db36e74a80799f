from hashlib import sha256

from tests.support import wire
from tests.support.world import ADMIN_KEY, DAILY, SECRET_KEY


def everything_stored(world):
    if not world.settings.database:
        return b"".join(file.read_bytes() for file in world.settings.data.rglob("*") if file.is_file())
    tables = world.sql(
        "SELECT schemaname, tablename FROM pg_tables WHERE schemaname NOT IN (?, ?)",
        "pg_catalog",
        "information_schema",
    )
    return repr([world.sql(f'SELECT * FROM "{schema}"."{name}"') for schema, name in tables]).encode()


def test_no_key_secret_or_input_is_stored_in_clear(world, team):
    def post(path, body):
        return team.manager.post(path, body, headers={"Idempotency-Key": path})

    team.register(api_key="hidden-agent-key")
    key = post("keys", {"role": "viewer"})["key"]
    secret = post("webhooks", {"url": "http://127.0.0.1:9/hidden-token"})["secret"]
    post(
        "schedules",
        {"agent": "reporter", "calendar": DAILY, "name": "visible-name", "input": {"a": "hidden-1"}},
    )
    run = post("runs", {"agent": "reporter", "input": {"hidden-2": 1}})["id"]
    failure = wire.job_event(run, "failed")
    failure["details"]["error"] = "hidden-message"
    team.agent_key.post(team.sdk_events, failure)
    world.wait(2)

    stored = everything_stored(world)
    assert b"visible-name" in stored and sha256(key.encode()).hexdigest().encode() in stored
    for text in ("hidden-", key, team.agent_key.key, secret.removeprefix("whsec_"), ADMIN_KEY, SECRET_KEY):
        assert text.encode() not in stored, text
    assert team.manager.get(f"runs/{run}")["agent_message"] == "hidden-message"


def test_a_key_and_a_webhook_secret_are_shown_once(sqlite_world):
    manager = sqlite_world.team().manager
    secret = manager.post("webhooks", {"url": "http://127.0.0.1:9/"})["secret"]
    assert manager.key not in manager.request("GET", "keys").text
    assert secret not in manager.request("GET", "webhooks").text
