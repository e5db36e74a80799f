import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.audit import story
from tests.audit.auditor import export
from tests.cli.terminal import Terminal
from tests.support.node import TIMEKEPT, Node
from tests.support.processes import wait_until
from tests.support.prompt_agent import Listener, PromptAgent
from tests.support.world import ADMIN_KEY

offline = Terminal()


@pytest.fixture(scope="module")
def cli():
    with Node() as node, PromptAgent() as agent:
        agent.register(node)
        yield Terminal(URL=node.url, KEY=ADMIN_KEY)


@pytest.fixture
def here(saved):
    shutil.copytree(saved, ".", dirs_exist_ok=True)


def failure(line):
    result = offline.run(line)
    assert result.exit_code == 1, result.output
    return result.output


def test_an_auditor_exports_verifies_and_sees_that_history_only_grew(cli):
    cli("audit export --workspace default --out first.jsonl")
    kid = cli.json("audit rotate-key")["kid"]
    cli("schedule create reporter --once 2999-01-01T00:00Z")
    cli("audit keys --out keys.json")
    written = cli.with_role("viewer").json("audit export --out second.jsonl")
    shown = offline("audit verify second.jsonl --jwks keys.json --since first.jsonl")
    assert shown.startswith("OK.")
    assert all(words in shown for words in (kid, "Time covered", "events are unchanged"))
    assert offline.json("audit verify second.jsonl --jwks keys.json")["events"] == written["events"]
    assert "history was cut" in failure("audit verify first.jsonl --jwks keys.json --since second.jsonl")
    assert cli("audit export") == Path("second.jsonl").read_text()
    assert cli.json("audit replay --as-of now")["events"] == written["events"]


def test_a_failed_export_leaves_the_old_file_and_no_other(cli, lines):
    Path("out.jsonl").write_text("old")
    assert "no workspace" in cli.error("audit export --workspace nobody --out out.jsonl")
    with Listener(lambda _: (200, {}, b"\n".join(lines[:-1]) + b"\n")) as service:
        error = Terminal(URL=service.url, KEY="k").error("audit export --workspace acme --out out.jsonl")
    assert "cut off" in error
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"out.jsonl": "old"}


def test_tail_refuses_a_type_that_no_event_has(cli):
    assert "run.finished" in cli.error("events tail --no-follow --type run.failed")
    assert "agent, run, schedule" in cli.error("events tail --no-follow --type paused")


def test_why_takes_a_name_and_a_time_in_the_calendars_zone(cli):
    cli("schedule create reporter --cron '0 6 * * *' --timezone Asia/Tokyo --name tokyo")
    shown = cli("why tokyo next tuesday 06:00")
    assert shown.startswith("It is still to come: it is due on Monday")
    assert "21:00:00 UTC, which is Tuesday 06:00 in Asia/Tokyo" in shown
    assert cli.json("why tokyo 'next tuesday 06:00' --zone UTC")["outcome"] == "not_due"
    assert "time of day" in cli.error("why tokyo tuesday")
    assert "--zone: unknown time zone" in cli.error("why tokyo now --zone Mars")


def test_why_follows_a_name_back_through_a_replacement(cli):
    old = cli.json("schedule create reporter --every 1s --name quick")
    wait_until(lambda: cli.json("why quick", old["next_due_at"])["outcome"] not in ("upcoming", "undecided"))
    new = cli.json("schedule replace quick --daily 6")["id"]
    assert cli.json("why quick", old["next_due_at"])["schedule_id"] == old["id"]
    assert cli.json(f"why {new}", old["next_due_at"])["outcome"] == "before_creation"


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("name", ["export.jsonl", "report.json"])
def test_a_file_saved_again_with_a_bom_crlf_and_blank_lines_still_verifies(name):
    for path in (Path(name), Path("audit-keys.json")):
        path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert offline(f"audit verify {name} --jwks audit-keys.json").startswith("OK.")


@pytest.mark.usefixtures("here")
def test_an_export_can_be_piped_in():
    done = subprocess.run(
        [TIMEKEPT, "audit", "verify", "-", "--jwks", "audit-keys.json"],
        input=Path("export.jsonl").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert done.stdout.startswith(b"OK.")


@pytest.mark.usefixtures("here")
def test_a_tampered_file_exits_1_and_its_text_cannot_steer_the_terminal():
    path = Path("export.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"id":"acme/workspace/acme/2', rb'"id":"\u001b[2J'))
    assert r"Event 2 (\x1b[2J) does not match its hash" in failure(
        "audit verify export.jsonl --jwks audit-keys.json"
    )
    [problem] = json.loads(failure("audit verify export.jsonl --jwks audit-keys.json --json"))["problems"]
    assert problem["sequence"] == 2
    assert "does not match its hash" in offline.error("audit replay export.jsonl --as-of now")


@pytest.mark.usefixtures("here")
def test_the_wrong_file_gets_a_message_that_names_the_cause():
    Path("empty").touch()
    Path("wide").write_text(Path("export.jsonl").read_text(), encoding="utf-16")
    for name in ("empty", "wide", "timekept.db", "state.json"):
        assert "neither an export nor a sealed report" in failure(
            f"audit verify {name} --jwks audit-keys.json"
        )
    assert "No such file" in failure("audit verify absent --jwks audit-keys.json")
    assert "cannot be used as keys" in failure("audit verify export.jsonl --jwks report.json")
    assert "compares two exports" in failure(
        "audit verify report.json --jwks audit-keys.json --since export.jsonl"
    )
    assert "holds no Timekept store" in failure("audit replay --as-of now --data absent")
    assert "no workspace 'nobody'" in failure("audit replay --as-of now --data . --workspace nobody")
    assert not Path("absent").exists()


@pytest.mark.usefixtures("here")
def test_a_replay_shows_schedules_and_runs_as_they_stood():
    def replay(time, *more):
        return offline.json(
            "audit replay export.jsonl --jwks audit-keys.json --as-of", f"2027-03-01 {time}", *more
        )

    assert replay("00:00")["workspace"] is None
    early, later = replay("01:30"), replay("06:30", "--limit", "1")
    assert [(each["name"], each["next_due_at"]) for each in early["schedules"]] == [
        ("hourly", "2027-03-01T02:00:00Z")
    ]
    assert ([run["status"] for run in early["runs"]], early["runs_left"]) == (["running"], 2)
    assert ([run["due_at"] for run in later["runs"]], later["run_count"]) == (["2027-03-01T06:00:00Z"], 3)
    assert "corrected" in [each["name"] for each in replay("10:45")["schedules"] if each["runs_fired"] == 1]
    assert "hourly" in offline("audit replay export.jsonl --as-of '2027-03-01 01:30'")


def test_a_replay_of_a_live_store_equals_that_of_its_export_and_changes_nothing(world, database):
    team = story.tell(world)
    before, calls = export(team), len(team.agent.requests)
    Path("export.jsonl").write_bytes(b"\n".join(before))
    [(option, store)] = database.items()
    command = "audit replay --workspace acme --as-of '2027-03-01 08:00:03'"
    assert offline.json(command, f"--{option}", str(store)) == offline.json(command, "export.jsonl")
    assert (export(team), len(team.agent.requests)) == (before, calls)
