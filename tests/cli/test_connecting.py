import subprocess
import sys
from importlib.metadata import version

import pytest

from tests.cli.terminal import Terminal
from tests.support.node import TIMEKEPT, Node, clean_environment
from tests.support.processes import free_port
from tests.support.prompt_agent import Listener
from tests.support.world import ADMIN_KEY
from timekept.adapters.cli.client import Client, Unreachable


@pytest.fixture(scope="module")
def local():
    """A service that made its own keys."""
    with Node(admin_key=None, secret_key=None) as node:
        yield node


@pytest.fixture
def stranger():
    """Another server, which notes the keys that it is sent."""

    def answer(request):
        listener.keys.append(request.headers["Authorization"])
        return listener.reply

    with Listener(answer) as listener:
        listener.keys, listener.reply = [], (401, {}, b"")
        yield listener


def test_beside_a_data_folder_no_variable_is_needed(local, tmp_path):
    (tmp_path / "timekept-data").symlink_to(local.settings["data"])
    assert Terminal().json("workspace show")["id"] == "default"


def test_a_data_folder_is_named_by_option_or_variable(local):
    folder = str(local.settings["data"])
    assert Terminal().json("status --data", folder)["url"] == local.url
    assert Terminal(DATA=folder).json("status")["url"] == local.url
    assert Terminal(DATA=folder, URL=f"{local.url}/").json("status")["me"]["role"] == "admin"


def test_the_folders_key_goes_to_no_other_url(local, stranger):
    error = Terminal(DATA=str(local.settings["data"]), URL=stranger.url, ADMIN_KEY=ADMIN_KEY).error(
        "run list"
    )
    assert stranger.keys == [None]
    assert "Set TIMEKEPT_KEY" in error


def test_the_data_option_wins_over_another_services_url_and_key(local, stranger):
    status = Terminal(URL=stranger.url, KEY="theirs").json("status --data", str(local.settings["data"]))
    assert (status["url"], stranger.keys) == (local.url, [])


def test_a_folder_that_no_service_has_used_is_an_error():
    assert "nowhere is not the data folder" in Terminal().error("run list --data nowhere")


def test_a_redirect_is_not_followed(stranger):
    with Listener(lambda _: (307, {"Location": stranger.url}, b"")) as redirecting:
        assert "redirects" in Terminal(URL=redirecting.url, KEY="secret").error("run list")
    assert stranger.keys == []


def test_a_key_never_goes_through_a_proxy_in_the_clear(cli, stranger, monkeypatch):
    monkeypatch.setenv("http_proxy", stranger.url)
    monkeypatch.setenv("no_proxy", "")
    assert cli.json("run list")["items"] == []
    assert stranger.keys == []


@pytest.mark.parametrize("status", [200, 404, 502])
def test_a_reply_of_another_program_is_named_but_not_shown(stranger, status):
    stranger.reply = (status, {}, b"<html>private</html>")
    error = Terminal(URL=stranger.url, KEY="k").error("run list")
    assert "as Timekept does" in error
    assert "private" not in error


def test_a_stream_that_is_cut_short_is_an_error(stranger):
    stranger.reply = (200, {"Content-Length": 100}, b"half")
    with pytest.raises(Unreachable, match="cut short"):
        list(Client(stranger.url, "k").stream("/export"))


def test_a_stopped_service_is_one_line_that_says_what_to_do():
    url = f"http://127.0.0.1:{free_port()}"
    error = Terminal(URL=url, KEY="k").error("run list")
    assert error == f"Error: Nothing answers at {url}. Is `timekept serve` running?\n"


@pytest.mark.parametrize(
    "url", ["localhost:8470", "file:///x", "http://", "http://127.0.0.1:port", "http://["]
)
def test_a_malformed_url_is_refused(url):
    assert "TIMEKEPT_URL must be" in Terminal(URL=url, KEY="k").error("run list")


def test_a_wrong_key_is_not_echoed(cli):
    refusal = cli.but(KEY="tk_wrong").error("run list")
    assert "The key is not known, or has been revoked. Check that TIMEKEPT_KEY" in refusal
    assert "tk_wrong" not in refusal
    assert "secret" not in cli.but(KEY="sec\nsecret").error("run list")


def test_the_workspace_is_the_option_then_the_variable_then_the_keys_own_then_default(cli, workspace):
    assert cli.json("workspace show -w default")["id"] == "default"
    assert cli.json("workspace show")["id"] == workspace
    assert cli.with_role("viewer").json("workspace show")["id"] == workspace
    assert cli.but(WORKSPACE=None).json("workspace show")["id"] == "default"


def test_an_empty_workspace_option_does_not_fall_back_to_another(cli):
    assert "empty" in cli.error("schedule pause --all -w ''")


def test_a_command_whose_reply_is_lost_says_that_it_may_have_been_saved(stranger):
    stranger.reply = (201, {"Content-Length": 100}, b"half")
    assert "may have been saved" in Terminal(URL=stranger.url, WORKSPACE="w").error("run start reporter")


def test_the_version_needs_no_service():
    assert Terminal()("--version") == f"timekept {version('timekept')}\n"


@pytest.mark.parametrize("id", ["", "..", "a/cancel", "a?b", "a b", "é"])
def test_an_id_cannot_change_the_route(cli, id):
    assert cli.error("run show", id).count("\n") == 1


@pytest.mark.parametrize("arguments", [["--help"], ["schedule", "list"], ["schedule", "export"]])
def test_client_commands_import_none_of_the_services_libraries(node, arguments):
    environment = clean_environment(TIMEKEPT_URL=node.url, TIMEKEPT_KEY=ADMIN_KEY)
    command = [sys.executable, "-X", "importtime", TIMEKEPT, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    slow = "fastapi aiohttp asyncio eventsourcing cryptography nats rich.console timekept.domain pydantic_settings"
    assert imported & set(slow.split()) == set()
    # Typer itself converts a command's options with pydantic.
    assert "pydantic" not in imported or arguments != ["--help"]


def test_an_admin_key_need_not_be_ascii():
    key = "ключ-" * 8
    with Node(admin_key=key) as node:
        assert Terminal(URL=node.url, KEY=key).json("workspace show")["id"] == "default"
