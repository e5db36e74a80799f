from pathlib import Path

import pytest

from timekept.adapters.cli.schedule_file import SCHEDULE

FILE = """\
schedules:
  - name: nightly
    agent: reporter
    calendar: {kind: daily, hour: 06:00}
    starts_at: 2098-01-01T00:00Z
    max_runs: 2
  - name: weekly
    agent: reporter
    calendar:
      kind: cron
      expression: 30 6 * * 1
"""


def save(text):
    Path("schedules.yaml").write_text(text)


def actions(cli, options=""):
    return {step["name"]: step["action"] for step in cli.json(f"apply schedules.yaml {options}")["steps"]}


def test_a_file_has_the_fields_of_the_api(node):
    schemas = node.admin.get("/openapi.json").json()["components"]["schemas"]
    assert SCHEDULE.keys() == schemas["ScheduleBody"]["properties"].keys()


def test_a_changed_schedule_is_replaced_and_stays_paused(cli):
    save(FILE)
    assert actions(cli) == {"nightly": "create", "weekly": "create"}
    cli("schedule pause nightly")
    save(FILE.replace("06:00", "7"))
    assert cli("apply schedules.yaml").splitlines()[:2] == [
        "replace    nightly  (changes calendar; paused)",
        "unchanged  weekly",
    ]


def test_a_dry_run_shows_the_times_that_appear_and_vanish_and_saves_nothing(cli):
    cli("apply -", input=FILE)
    before = cli.json("schedule list")
    save(FILE.replace("06:00", "7"))
    assert cli("apply schedules.yaml --dry-run").splitlines()[1:5] == [
        "  - 2098-01-01 06:00:00 UTC",
        "  + 2098-01-01 07:00:00 UTC",
        "  - 2098-01-02 06:00:00 UTC",
        "  + 2098-01-02 07:00:00 UTC",
    ]
    assert cli.json("schedule list") == before


def test_only_pruning_cancels_what_the_file_lacks(cli):
    cli("schedule create reporter --daily 1 --name extra")
    save(FILE)
    assert "extra" not in actions(cli)
    assert actions(cli, "--prune")["extra"] == "cancel"


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("30 6", "61 6", "line 11: calendar.expression"),
        ("kind: cron", "kind: daily", "line 11: calendar.expression: is not a known field"),
        ("kind: cron", "kind: monthly", "line 9: calendar"),
        ("weekly\n    agent: reporter", "weekly\n    agent: nobody", "line 8: agent"),
        ("name: weekly\n    ", "", "line 7: name: is required"),
        ("name: weekly", "name: nightly", "'nightly' is listed more than once"),
        ("max_runs: 2", "max_runs: two", "line 6: max_runs"),
    ],
)
def test_a_file_with_an_error_names_the_line_and_changes_nothing(cli, old, new, error):
    save(FILE.replace(old, new))
    assert error in cli.error("apply schedules.yaml")
    assert cli.json("schedule list")["items"] == []


def test_a_refusal_names_the_line_of_its_schedule(cli, workspace):
    cli(f"workspace set {workspace} --schedule-limit 1")
    save(FILE)
    assert "schedules.yaml, line 7: Schedule 'weekly'" in cli.error("apply schedules.yaml")


def test_the_files_workspace_is_used_unless_the_option_contradicts_it(cli, workspace):
    save(f"workspace: {workspace}\n{FILE}")
    assert "line 1: the file is for workspace" in cli.error("apply schedules.yaml -w default")
    assert f"workspace {workspace}: 2 created" in cli.but(WORKSPACE="default")("apply schedules.yaml")


def test_applying_an_export_changes_nothing(cli, full_schedule):
    input = '{"z": ["NO", "1.10", 1.0, 1e-7, null, {}], "a": "two\\nlines ", "on": "\\u202e😀"}'
    unnamed = cli.json("schedule create reporter --every 90m --spread 0 --input", input)["id"]
    cli("schedule create reporter --once 2098-01-01T00:00:00.25Z --name null")
    cli("schedule create reporter --weekly sun 0 --name ' padded ' --mission-id '“quoted”'")
    cli("schedule create reporter --daily 6 --name gone")
    cli("schedule cancel gone")
    cli("schedule pause full")
    cli("schedule export --out schedules.yaml")
    assert actions(cli, "--prune") == dict.fromkeys([unnamed, "full", "null", " padded "], "unchanged")
    assert cli("schedule export") == Path("schedules.yaml").read_text()


def test_an_empty_workspace_exports_a_file_that_applies(cli):
    assert "no schedules" in cli("apply - --prune", input=cli("schedule export"))


def test_a_viewer_cannot_export_a_file_that_would_erase_inputs(cli, full_schedule):
    assert "manager" in cli.with_role("viewer").error("schedule export")


def test_an_export_that_could_not_be_applied_is_refused(cli):
    for hour in (6, 7):
        cli(f"schedule create reporter --daily {hour} --name twin")
    assert "2 schedules are named 'twin'" in cli.error("schedule export")


def test_a_file_of_too_many_schedules_is_told_how_to_go_on(cli):
    Path("many.yaml").write_text("schedules:\n" + "".join(f"  - name: s{n}\n" for n in range(1001)))
    assert "1,001 schedules. One apply takes 1,000" in cli.error("apply many.yaml")
