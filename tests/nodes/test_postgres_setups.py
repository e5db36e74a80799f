"""Each way to set PostgreSQL up either works or is refused at the start in a sentence."""

import json
import shutil
from contextlib import ExitStack, closing
from urllib.parse import quote
from uuid import uuid4

import psycopg
import pytest
from psycopg.sql import SQL, Identifier
from typer.testing import CliRunner

from tests.support.deployment import timekept
from tests.support.servers import PgBouncer
from tests.support.world import ADMIN_KEY, SECRET_KEY, World, every
from timekept.adapters.cli.main import app
from timekept.adapters.store.postgres import Postgres
from timekept.application.errors import CannotStart, Unavailable

JAPANESE = "毎朝の報告"
REPLAY = ("audit", "replay", "--as-of", "2030-01-01T00:00:00Z", "--workspace", "acme", "--json")


def run(url, statement):
    with psycopg.connect(url, autocommit=True, options="") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


def tables(url):
    query = "SELECT schemaname, tablename FROM pg_tables WHERE schemaname !~ '^(pg_|information_)'"
    return set(run(url, query))


def schemas_in_use(url):
    return {schema for schema, _ in tables(url)}


def in_schema(url, search_path):
    escaped = search_path.replace(" ", "\\ ")
    return f"{url}?options={quote(f'-c search_path={escaped}')}"


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def refusal(*arguments):
    result = command(*arguments)
    assert (result.exit_code, type(result.exception)) == (1, SystemExit), result.output
    return " ".join(result.stderr.split())


@pytest.fixture(scope="module")
def stopped_store(tmp_path_factory):
    with closing(World(data=tmp_path_factory.mktemp("data"))) as world:
        world.team().schedule(name=JAPANESE)
    return world.settings.data


@pytest.fixture
def folder(stopped_store, tmp_path):
    return shutil.copytree(stopped_store, tmp_path / "data")


@pytest.fixture
def start_refused(make_world):
    def start(url):
        with pytest.raises((CannotStart, Unavailable)) as refused:  # `serve` prints both as a sentence.
            make_world(database=url)
        return str(refused.value)

    return start


@pytest.fixture(params=["serve", "move"])
def refused(request, start_refused, folder):
    """What each command that makes a store says when it refuses a URL."""
    if request.param == "serve":
        return start_refused
    return lambda url: refusal("move", "--database", url, "--data", folder)


@pytest.fixture(params=["serve", "move"])
def assert_works(request, make_world, folder):
    """Makes a store with each command in turn. It must then fire, rebuild its views and replay."""

    def check(url):
        if request.param == "move":
            moved = command("move", "--database", url, "--data", folder)
            assert moved.exit_code == 0, moved.output
        world = make_world(database=url)
        if request.param == "serve":
            world.team().schedule(name=JAPANESE)
        team = world.team("other")
        team.schedule(every(2), name=JAPANESE, input={"text": JAPANESE})
        world.admin.post("/v1/projections/rebuild", {"views": ["schedules"]})
        world.wait(3)
        assert [call["input"] for call in team.agent.calls()] == [{"text": JAPANESE}]
        assert [each["name"] for each in team.manager.items("schedules")] == [JAPANESE]
        replayed = command(*REPLAY, "--database", url)
        assert json.dumps(JAPANESE) in replayed.stdout, replayed.output
        world.crash()

    return check


@pytest.fixture
def role(postgres, postgres_url):
    """A role with no grants, and the URL that logs in as it."""
    name = f"role_{uuid4().hex}"
    postgres.execute(f"CREATE ROLE {name} LOGIN")
    run(postgres_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    return name, postgres_url.replace("postgres@", f"{name}@")


def test_pgoptions_names_the_schema(postgres_url, assert_works, monkeypatch):
    run(postgres_url, "CREATE SCHEMA app")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=app")
    assert_works(postgres_url)
    assert schemas_in_use(postgres_url) == {"app"}


def test_libpq_variables_apply_but_undo_no_setting_that_commits_rely_on(postgres_url, monkeypatch):
    monkeypatch.setenv("PGAPPNAME", "node-1")
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    monkeypatch.setenv("PGOPTIONS", "-c work_mem=7MB -c default_transaction_isolation=serializable")
    names = ("application_name", "work_mem", "transaction_isolation", "client_encoding")
    with closing(Postgres(postgres_url)) as database, database.writing() as sql:
        found = [sql.all("SELECT current_setting(?)", (name,))[0][0] for name in names]
    assert found == ["node-1", "7MB", "read committed", "UTF8"]


def test_a_store_made_while_pgoptions_was_ignored_is_not_left_behind(
    postgres_url, make_world, start_refused, monkeypatch
):
    make_world(database=postgres_url).crash()
    run(postgres_url, "ALTER TABLE commit_macs RENAME TO vouchers; ALTER TABLE positions RENAME TO marks")
    run(postgres_url, "CREATE SCHEMA app")
    monkeypatch.setenv("PGOPTIONS", "-c search_path=app")

    assert 'ignored PGOPTIONS and made its store in the schema "public"' in start_refused(postgres_url)
    assert schemas_in_use(postgres_url) == {"public"}


@pytest.mark.parametrize("name", ["My-App", 'a "b", 100%?'])
def test_a_schema_may_have_any_name(postgres_url, assert_works, name):
    run(postgres_url, SQL("CREATE SCHEMA {}").format(Identifier(name)))
    assert_works(in_schema(postgres_url, Identifier(name).as_string()))
    assert schemas_in_use(postgres_url) == {name}


@pytest.mark.parametrize("search_path", ["missing", "missing,public", "My-App"])
def test_a_missing_schema_is_refused(postgres_url, refused, search_path):
    run(postgres_url, 'CREATE SCHEMA "My-App"')  # Without quotes, PostgreSQL looks for my-app.
    assert f"search_path ({search_path}) does not exist" in refused(in_schema(postgres_url, search_path))
    assert tables(postgres_url) == set()


def test_a_replay_names_a_missing_schema(postgres_url):
    assert "does not exist" in refusal(*REPLAY, "--database", in_schema(postgres_url, "missing"))


def test_a_replay_does_not_show_a_password_that_needs_escaping(postgres):
    url = f"postgresql://127.0.0.1:{postgres.port}/hunter2@127.0.0.1/postgres"
    message = refusal(*REPLAY, "--database", url)
    assert ("%2F" in message, "hunter2" in message) == (True, False)


def test_a_role_that_cannot_create_tables_is_refused(role, refused):
    name, url = role
    assert f"GRANT CREATE ON SCHEMA public TO {name}" in refused(url)


def test_a_role_needs_only_a_schema_of_its_own(postgres_url, role, assert_works):
    name, url = role
    run(postgres_url, f"CREATE SCHEMA AUTHORIZATION {name}; REVOKE ALL ON SCHEMA public FROM PUBLIC")
    assert_works(url)
    assert schemas_in_use(postgres_url) == {name}


def test_a_role_may_do_with_a_store_what_it_was_granted(postgres_url, role, make_world, start_refused):
    name, url = role
    make_world(database=postgres_url).team()
    assert "permission denied for table meta" in start_refused(url)
    assert "permission denied for table meta" in refusal(*REPLAY, "--database", url)

    run(postgres_url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    assert command(*REPLAY, "--database", url).exit_code == 0
    assert "may not write" in start_refused(url)

    run(postgres_url, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
    assert make_world(database=url).team("other").schedule()


def test_a_table_of_another_program_under_any_of_our_names_is_refused_and_kept(
    postgres_url, make_world, start_refused
):
    run(postgres_url, "CREATE SCHEMA ours")
    make_world(database=in_schema(postgres_url, "ours")).crash()
    ours = tables(postgres_url)

    for name in [*sorted(name for _, name in ours), "runs_next", "due_times_next"]:
        run(postgres_url, f"CREATE TABLE {name} AS SELECT 'format' AS name, '1' AS value")
        assert f'"{name}" that is not Timekept\'s' in start_refused(postgres_url)
        assert tables(postgres_url) == ours | {("public", name)}
        assert run(postgres_url, f"TABLE {name}") == [("format", "1")]
        run(postgres_url, f"DROP TABLE {name}")


@pytest.mark.parametrize(
    "statement",
    [
        "CREATE TABLE meta (id int)",
        "CREATE TABLE meta (name text, value text); CREATE TABLE stored_events (id int)",
        "CREATE VIEW meta AS SELECT 1",
        "CREATE VIEW links AS SELECT 1",
        "CREATE TYPE keys AS ENUM ('a')",
        "CREATE SEQUENCE keys_0",
    ],
)
def test_anything_else_under_one_of_our_names_is_refused(postgres_url, refused, statement):
    run(postgres_url, statement)
    before = tables(postgres_url)

    message = refused(postgres_url)

    assert "schema of its own" in message or "not empty" in message
    assert "holds no Timekept store" in refusal(*REPLAY, "--database", postgres_url)
    assert tables(postgres_url) == before


@pytest.mark.parametrize("name", ["due_times", "views"])
def test_a_table_made_after_a_move_is_not_taken_for_a_view(postgres_url, folder, start_refused, name):
    assert command("move", "--database", postgres_url, "--data", folder).exit_code == 0
    run(postgres_url, f"CREATE TABLE {name} AS SELECT 'theirs' AS note")

    assert f'"{name}" that is not Timekept\'s' in start_refused(postgres_url)
    assert run(postgres_url, f"TABLE {name}") == [("theirs",)]


def test_tables_further_along_the_search_path_are_left_alone(postgres_url, assert_works):
    run(postgres_url, "CREATE SCHEMA app; CREATE TABLE due_times (id int); CREATE TABLE meta (id int)")
    assert_works(in_schema(postgres_url, "app,public"))
    assert {("public", "due_times"), ("public", "meta")} <= tables(postgres_url)


def test_a_database_that_cannot_hold_every_character_is_refused(postgres, refused):
    url = postgres.create_database("ENCODING LATIN1 TEMPLATE template0")
    assert "encoding is LATIN1" in refused(url)
    assert tables(url) == set()


def test_a_database_that_stores_text_as_it_comes_works(postgres, assert_works):
    assert_works(postgres.create_database("ENCODING SQL_ASCII TEMPLATE template0"))


def test_pgbouncer_in_session_mode_works(postgres, postgres_url, assert_works):
    with PgBouncer(postgres, pool_mode="session") as pooler:
        assert_works(pooler.before(postgres_url))


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("round_robin", [0, 1])
def test_a_pooler_that_shares_sessions_is_refused(postgres, postgres_url, refused, mode, round_robin):
    with PgBouncer(postgres, pool_mode=mode, server_round_robin=round_robin) as pooler:
        url = pooler.before(postgres_url)
        if mode == "transaction":
            with ExitStack() as clients:  # They leave two sessions in the pool.
                for _ in range(2):
                    clients.enter_context(psycopg.connect(url)).execute("SELECT 1")

        assert "pool_mode = session" in refused(url)
        assert "pool_mode = session" in refusal(*REPLAY, "--database", url)
        assert run(url, "SHOW enable_seqscan") == [("on",)]


def test_serve_prints_a_refusal_as_one_sentence(role):
    keys = {"TIMEKEPT_ADMIN_KEY": ADMIN_KEY, "TIMEKEPT_SECRET_KEY": SECRET_KEY}
    result = timekept("serve", "--port", 0, "--database", role[1], **keys)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "GRANT CREATE" in result.stderr
