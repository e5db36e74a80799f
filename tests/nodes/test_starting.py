"""What stops a start, and changing the secret key."""

import pytest
from pydantic import ValidationError

from tests.support.deployment import timekept
from tests.support.world import ADMIN_KEY, SECRET_KEY, every
from timekept.adapters.settings import Settings
from timekept.application.errors import CannotStart

NEW_KEY = "the-next-secret-key-0123456789abcdef"


def failed_start(*options, **variables):
    result = timekept("serve", "--port", 0, *options, TIMEKEPT_ADMIN_KEY=ADMIN_KEY, **variables)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_second_serve_on_one_sqlite_folder_is_refused_and_the_first_goes_on(sqlite_world):
    team = sqlite_world.team()
    team.schedule(every(10))

    assert "Another Timekept is using" in failed_start("--data", sqlite_world.settings.data)

    sqlite_world.wait(11)
    assert len(team.agent.calls()) == 1


def test_a_wrong_secret_key_stops_the_start(make_world, postgres_url):
    make_world(database=postgres_url)

    message = failed_start("--database", postgres_url, TIMEKEPT_SECRET_KEY=NEW_KEY)

    assert "TIMEKEPT_SECRET_KEY is not the key" in message
    assert NEW_KEY not in message


def test_a_database_that_cannot_be_used_stops_the_start_without_showing_its_password(postgres):
    url = f"postgresql://postgres:hunter2@127.0.0.1:{postgres.port}/missing"

    message = failed_start("--database", url, TIMEKEPT_SECRET_KEY=SECRET_KEY)

    assert 'database "missing" does not exist' in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("database", "postgresql://timekept:a@hunter2@db/timekept"),
        ("database", "postgresql://timekept:hunter2/a@db/timekept"),
        ("nats", "nats://timekept:hunter2/a@broker"),
        ("nats", "nats://timekept:hunter2@[broker"),
        ("nats", "nats://timekept:hunter2@broker:port"),
        ("nats", "nats://broker:4222,http://other:4222"),
        ("nats", ","),
    ],
)
def test_a_url_that_would_be_misread_is_refused_without_showing_its_password(name, url):
    with pytest.raises(ValidationError, match="write @ as %40") as refusal:
        Settings(**{name: url})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["admin_key", "secret_key", "previous_secret_key"])
def test_a_short_key_is_refused(name):
    assert getattr(Settings(**{name: "k" * 32}), name)
    with pytest.raises(ValidationError, match="32 characters or more"):
        Settings(**{name: "k" * 31})


def test_urls_with_escapes_several_hosts_or_a_socket_are_taken():
    for database in (
        "postgresql://a:b%40c@one:5432,two/db",
        "postgresql:///db?host=/run/postgresql&user=a@b",
    ):
        settings = Settings(database=database, nats="nats://a:b%2Fc@one, tls://[::1]:4222")
        assert settings.nats_servers == ["nats://a:b%2Fc@one", "tls://[::1]:4222"]


def test_after_a_rotation_the_new_secret_key_opens_everything_and_the_old_one_nothing(world, team):
    team.agent.starts_as = "completed"
    team.schedule(every(10), input={"topic": "sales"})
    world.wait(11)
    keys = [world.admin.get(f"/.well-known/{name}.json") for name in ("jwks", "audit-keys")]
    world.crash()

    with pytest.raises(CannotStart, match="TIMEKEPT_PREVIOUS_SECRET_KEY"):
        world.start(secret_key=NEW_KEY)
    world.start(previous_secret_key=SECRET_KEY)
    world.crash()
    with pytest.raises(CannotStart, match="not the key"):
        world.start(secret_key=SECRET_KEY, previous_secret_key=None)
    world.start(secret_key=NEW_KEY)
    world.wait(10)

    before, after = team.agent.calls()
    assert after["input"] == {"topic": "sales"}
    assert after["headers"]["X-API-Key"] == before["headers"]["X-API-Key"]
    assert keys == [world.admin.get(f"/.well-known/{name}.json") for name in ("jwks", "audit-keys")]
    assert len(team.runs()) == 2


def test_a_node_with_the_old_secret_key_goes_on_while_another_rotates_it(make_world, postgres_url):
    old = make_world(database=postgres_url)
    team = old.team()
    new = make_world(database=postgres_url)
    new.crash()
    new.start(secret_key=NEW_KEY, previous_secret_key=SECRET_KEY)

    schedule = team.schedule(input={"written": "by the old node"})

    assert new.admin.get(f"/v1/workspaces/acme/schedules/{schedule}")["input"] == {
        "written": "by the old node"
    }
