import shlex

from tests.support.processes import wait_until
from tests.support.prompt_agent import Listener
from tests.support.sdk import SdkAgent


def test_a_workspace_is_created_changed_and_granted_runs(cli):
    created = cli.json("workspace create acme --schedule-limit 2")
    assert (created["metered"], created["schedule_limit"]) == (True, 2)
    assert cli.json("workspace grant acme 40 --source plan")["runs_left"] == created["runs_left"] + 40
    changed = cli.json("workspace set acme --own-model-key")
    assert (changed["own_model_key"], changed["metered"], changed["schedule_limit"]) == (True, True, 2)
    assert "plan 40" in cli("workspace show acme")
    assert "unmetered" in cli("workspace set acme --unmetered --schedule-limit 0")
    assert "acme" in cli("workspace list")


def test_a_key_works_until_it_is_revoked(cli):
    key = cli("key create --role viewer --person auditor").strip()
    viewer = cli.but(KEY=key)
    assert "reporter" in viewer("agent list")
    assert "manager" in viewer.error("schedule create reporter --daily 6")
    assert key not in cli("key list")
    assert "the key itself" in cli.error("key revoke", key)
    cli("key revoke", cli.json("key list")["items"][0]["id"])
    assert "revoked" in viewer.error("agent list")


def test_a_monitor_key_is_issued_listed_and_revoked(cli):
    issued = cli.json("key create --role monitor")
    monitor = cli.but(KEY=issued["key"], WORKSPACE=None)
    assert "clock" in monitor("status")
    assert "monitor key" in monitor.error("schedule list")
    assert issued["id"] in cli("key list --monitor")
    assert issued["id"] not in cli("key list")
    assert issued["id"] in cli.with_role("manager").error("key revoke", issued["id"])
    cli("key revoke", issued["id"])
    assert "revoked" in monitor.error("status")
    assert issued["id"] in cli.error("key revoke", issued["id"])


def test_a_monitor_key_cannot_be_asked_for_in_one_workspace(cli, workspace):
    for command in ("key create --role monitor", "key list --monitor"):
        assert "whole service" in cli.error(command, "--workspace", workspace)


class BareAgent(SdkAgent):
    """Is given no variable but those that the command prints."""

    def spawn(self, command, env):
        super().spawn(command, env={**self.environment, "TEST_AGENT": env["TEST_AGENT"]})


def test_the_sdk_agent_needs_only_what_agent_env_prints(cli):
    printed = dict(shlex.split(line)[1].split("=", 1) for line in cli("agent env").splitlines())
    agent = BareAgent({}, slug="real", job_seconds=0)
    agent.environment = {
        **printed,
        "SUPERVAIZER_PORT": str(agent.port),
    }  # In place of 8000, which may be taken.
    with agent:
        assert cli.json("run start real --wait")["status"] == "completed"


def test_agent_env_writes_an_env_file_for_an_agent_elsewhere(cli):
    result = cli.run("agent env --no-export --agent-url https://agent.example/")
    assert result.stdout.splitlines()[-1] == "SUPERVAIZER_PUBLIC_URL=https://agent.example"
    assert "--public-url" in result.stderr


def test_a_bad_agent_url_issues_no_key(cli):
    assert "--agent-url" in cli.error("agent env --agent-url 0.0.0.0:8000")
    assert cli.json("key list")["items"] == []


def test_an_agent_that_cannot_be_scheduled_says_how_to_allow_it(cli, node, agent, workspace):
    agent.register(node, workspace, "manual", scheduled_start=None)
    assert "scheduled_start" in cli("agent show manual")


def test_a_suite_is_published_from_a_file_saved_on_windows(cli, tmp_path):
    (tmp_path / "ids.txt").write_bytes(b"\xef\xbb\xbfgreets \r\n\r\nrefunds\r\n")
    assert cli.json("suite publish smoke 1.10 --file ids.txt")["scenarios"] == ["greets", "refunds"]
    assert cli("suite list").splitlines()[1].split()[:3] == ["smoke", "1.10", "2"]


def test_a_webhook_shows_its_deliveries_until_it_is_removed(cli):
    with Listener(lambda _: (200, {}, b"")) as receiver:
        assert cli("webhook add --event run.failed", receiver.url).startswith("whsec_")
        id = cli("webhook list").split()[3]
        cli("""run start reporter --input '{"status": "failed"}'""")
        wait_until(lambda: "delivered" in cli("webhook deliveries", id))
    cli("webhook remove", id)
    assert cli.json("webhook list")["items"] == []


def test_status_shows_the_admin_the_loops_and_others_who_they_are(cli, workspace):
    assert "clock" in cli("status")
    assert f"viewer in workspace {workspace}" in cli.with_role("viewer")("status")


def test_a_rebuild_ends_when_the_views_have_been_swapped(cli):
    cli("schedule create reporter --daily 6")
    before = cli("schedule list")
    assert "schedules" in cli("projections rebuild")
    assert all(view["rebuilt_to"] is None for view in cli.json("projections status")["views"])
    assert cli("schedule list") == before
    assert cli("projections rebuild runs").startswith("Rebuilt runs from")
    assert "runs" in cli("projections status")
    assert "there is no view 'rums'" in cli.error("projections rebuild rums")


def test_agent_env_saves_its_key_privately_and_never_over_an_earlier_one(cli, tmp_path):
    saved = tmp_path / "agent.env"
    cli.but(KEY="tk_wrong").error("agent env --out agent.env")
    assert not saved.exists()
    assert cli("agent env --out agent.env") == ""
    content, keys = saved.read_text(), cli.json("key list")
    assert "export SUPERVAIZE_API_KEY=tk_" in content
    assert saved.stat().st_mode & 0o777 == 0o600
    assert "agent.env exists" in cli.error("agent env --out agent.env")
    assert (saved.read_text(), cli.json("key list")) == (content, keys)
