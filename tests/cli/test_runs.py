import json

from tests.cli.terminal import Terminal
from tests.support.processes import wait_until
from tests.support.prompt_agent import Listener


def start(cli, input, options=""):
    return cli.json(f"run start reporter {options} --input", json.dumps(input))


def test_waiting_for_a_run_shows_its_end(cli, agent):
    run = start(cli, {"topic": "café", "n": 10**30}, "--wait")
    assert run["status"] == "completed"
    assert agent.inputs[run["id"]] == {"topic": "café", "n": 10**30}


def test_waiting_exits_with_1_for_a_failed_run(cli):
    result = cli.run("""run start reporter --wait --input '{"status": "failed"}'""")
    assert result.exit_code == 1
    assert "failed" in result.stdout and "The agent's own log" in result.stdout
    assert len(cli.json("run list --status failed")["items"]) == 1


def test_waiting_says_once_why_a_start_is_being_retried(cli):
    ended = start(cli, {}, "--wait")
    retried = {**ended, "status": "declared", "message": "The agent could not be reached."}
    replies = [retried, retried, ended]
    with Listener(lambda _: (200, {}, json.dumps(replies.pop(0)).encode())) as service:
        result = Terminal(URL=service.url, KEY="k", WORKSPACE="w").run("run start reporter --wait")
    assert result.exit_code == 0
    assert result.stderr.count("Still waiting: The agent could not be reached.") == 1


def test_a_running_run_is_cancelled(cli):
    id = start(cli, {"status": "in_progress"})["id"]
    wait_until(lambda: cli.json("run show", id)["status"] == "running")
    assert "A manager ended it." in cli("run cancel", id)


def test_a_report_lists_regressions_first(cli):
    cli("suite publish smoke 1 a b c d")
    cli("agent policy reporter p1")
    first = start(
        cli, {"verdicts": {"a": "pass", "b": "fail", "c": "pass", "d": "pass"}}, "--suite smoke@1 --wait"
    )
    second = start(
        cli, {"verdicts": {"a": "pass", "b": "pass", "c": "pass", "d": "fail"}}, "--suite smoke@1 --wait"
    )
    summary, table = cli("run report", second["id"]).split("\n\n")
    assert first["id"] in summary
    assert [row.split()[:3] for row in table.splitlines()[1:4]] == [
        ["d", "fail", "regressed"],
        ["b", "pass", "fixed"],
        ["a", "pass", "-"],
    ]
    assert "no earlier run" in cli("run report", first["id"])


def test_what_users_and_agents_wrote_stays_text(cli, node, workspace):
    hostile = "\x1b]0;title\x07\x9b2J\u202e[bold]x[/bold]\nId  forged"
    cli("suite publish smoke 1 a")
    cli("agent policy reporter p1")
    id = start(cli, {"status": "in_progress", "note": hostile}, "--suite smoke@1")["id"]
    wait_until(lambda: cli.json("run show", id)["status"] == "running")
    results = {"verdicts": [{"scenario": "a", "verdict": "fail", "detail": hostile}], "status": "completed"}
    node.admin.post(f"/v1/workspaces/{workspace}/runs/{id}/results", json=results).raise_for_status()
    for shown in (
        cli("run report", id),
        cli("run show", id),
        cli("run show --json", id),
        cli.error("run show", hostile.replace("/", "")),
    ):
        assert all(line.isprintable() for line in shown.split("\n"))
        assert "\nId  forged" not in shown
    assert "\\x1b]0;title\\x07\\x9b2J\\u202e[bold]x[/bold]" in cli("run report", id)
    assert cli.json("run show", id)["input"]["note"] == hostile
