import json

import pytest

from tests.support.processes import wait_until


@pytest.mark.parametrize(
    ("options", "calendar"),
    [
        ("--daily 6", {"kind": "daily", "hour": 6}),
        ("--daily 0", {"kind": "daily", "hour": 0}),
        ("--daily 06:00", {"kind": "daily", "hour": 6}),
        ("--weekly Mon 6pm", {"kind": "weekly", "day": "monday", "hour": 18}),
        ("--cron '30 6 * * *'", {"kind": "cron", "expression": "30 6 * * *", "timezone": "UTC"}),
        (
            "--cron '30 6 * * *' --timezone Asia/Tokyo",
            {"kind": "cron", "expression": "30 6 * * *", "timezone": "Asia/Tokyo"},
        ),
        ("--every 15m", {"kind": "interval", "seconds": 900}),
        ("--once '2099-03-01 07:00+01:00'", {"kind": "once", "at": "2099-03-01T06:00:00Z"}),
    ],
)
def test_each_calendar_has_its_option(cli, options, calendar):
    assert cli.json(f"schedule create reporter {options}")["calendar"] == calendar


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Say when it runs"),
        ("--timezone Europe/Berlin", "Say when it runs"),
        ("--daily 06:30", "cron calendar, such as '30 6 * * *'"),
        ("--daily 24", "0 to 23"),
        ("--daily 6 --every 1h", "only one of"),
        ("--daily 6 --timezone Europe/Berlin", "--timezone goes with --cron"),
        ("--weekly someday 6", "day of the week"),
        ("--every 0", "calendar.seconds"),
        ("--once '2099-03-01 06:00'", "no time zone"),
        ("--cron '61 * * * *'", "calendar.expression"),
        ("--daily 6 --suite smoke", "smoke@1.0"),
        ("--daily 6 --input [1]", "JSON object"),
        ("--daily 6 --input '{topic: 1}'", "line 1, column 2"),
        ("""--daily 6 --input '{"a": 1, "a": 2}'""", "'a' is given twice"),
        ("""--daily 6 --input '{"a": NaN}'""", "cannot be kept exactly"),
        ("--daily 6 --input @absent.json", "absent.json: No such file"),
    ],
)
def test_a_mistake_names_its_cause_and_saves_nothing(cli, options, cause):
    assert cause in cli.error(f"schedule create reporter {options}")
    assert cli.json("schedule list")["items"] == []


def test_every_field_of_the_body_has_an_option(cli, full_schedule, node):
    fields = node.admin.get("/openapi.json").json()["components"]["schemas"]["ScheduleBody"]["properties"]
    assert {name: full_schedule[name] for name in fields} == {
        "agent": "reporter",
        "calendar": {"kind": "cron", "expression": "30 6 * * 1-5", "timezone": "Europe/Oslo"},
        "name": "full",
        "mission_id": "007",
        "suite": {"name": "smoke", "version": "1.10"},
        "on_failure": "pause",
        "max_failures": 3,
        "timeout_seconds": 5400,
        "starts_at": "2098-01-01T00:00:00Z",
        "ends_at": "2099-01-01T00:00:00Z",
        "max_runs": 20,
        "exclude": {"dates": ["2098-12-27", "2098-12-28"], "holidays": "NO"},
        "spread_seconds": 600,
        "input": {"topic": "sales"},
    }
    shown = cli("schedule show full")
    assert all(
        each in shown for each in ("smoke@1.10", "2098-12-28", "3 failures in a row", '{"topic": "sales"}')
    )


def test_an_input_file_may_be_saved_as_windows_does(cli, tmp_path):
    (tmp_path / "input.json").write_text('{"city": "Köln"}\r\n', encoding="utf-16")
    assert cli.json("schedule create reporter --daily 6 --input @input.json")["input"] == {"city": "Köln"}


@pytest.mark.parametrize(
    ("size", "limit"), [(300_000, "256 KiB"), (3_500_000, "1 MiB"), (5_000_000, "4 MiB")]
)
def test_an_input_past_a_limit_names_the_limit(cli, tmp_path, size, limit):
    (tmp_path / "input.json").write_text(json.dumps({"text": "x" * size}))
    assert limit in cli.error("schedule create reporter --daily 6 --input @input.json")


def test_a_preview_shows_the_times_and_saves_nothing(cli):
    shown = cli(
        "schedule preview reporter --daily 6 --starts-at 2098-01-01T00:00Z --exclude-date 2098-01-02 --count 2"
    )
    assert shown.splitlines()[1:3] == ["  Wed 2098-01-01 06:00:00 UTC", "  Fri 2098-01-03 06:00:00 UTC"]
    assert cli.json("schedule list")["items"] == []


def test_a_calendar_is_previewed_without_an_agent(cli):
    assert len(cli.json("schedule preview --every 1h --count 3")["times"]) == 3
    assert "Name the agent" in cli.error("schedule preview --every 1h --spread 5m")


def test_a_schedule_is_paused_resumed_and_cancelled_by_name_or_id(cli):
    id = cli.json("schedule create reporter --daily 6 --name 'night & day'")["id"]
    assert "A manager paused it." in cli("schedule pause 'night & day'")
    assert cli.json("schedule resume", id)["status"] == "active"
    assert cli.json("schedule cancel 'night & day'")["status"] == "cancelled"
    assert cli.json("schedule show 'night & day'")["id"] == id
    assert "no schedule with the id or name 'night'" in cli.error("schedule show night")


def test_a_name_that_two_schedules_share_changes_neither(cli):
    ids = [cli.json(f"schedule create reporter --daily {hour} --name twin")["id"] for hour in (6, 7)]
    error = cli.error("schedule cancel twin")
    assert all(id in error for id in ids)
    assert len(cli.json("schedule list --status active")["items"]) == 2


def test_replacing_keeps_all_that_is_not_given(cli, full_schedule):
    new = cli.json("schedule replace full --cron '0 7 * * *' --exclude-date 2098-05-05 --clear max-runs")
    assert new["calendar"] == {"kind": "cron", "expression": "0 7 * * *", "timezone": "Europe/Oslo"}
    assert new["exclude"] == {"dates": ["2098-05-05"], "holidays": "NO"}
    assert (new["max_runs"], new["input"], new["replaces"]) == (None, {"topic": "sales"}, full_schedule["id"])
    assert cli.json("schedule replace full --timezone UTC")["calendar"]["expression"] == "0 7 * * *"
    assert cli.json("schedule replace full --clear exclude --exclude-holidays DE")["exclude"]["dates"] == []
    assert cli.json("schedule replace full --daily 6")["calendar"] == {"kind": "daily", "hour": 6}
    assert "what to change" in cli.error("schedule replace full")


def test_resuming_all_leaves_a_manual_pause_alone(cli):
    for name in "abc":
        cli(f"schedule create reporter --daily 6 --name {name}")
    cli("schedule pause a")
    assert cli("schedule pause --all") == "Paused 2 schedules.\n"
    assert cli("schedule resume --all --agent reporter") == "Resumed 2 schedules.\n"
    assert [each["name"] for each in cli.json("schedule list --status paused")["items"]] == ["a"]


@pytest.mark.parametrize("arguments", ["", "a --all", "''", "--all --agent ''"])
def test_pausing_all_is_never_assumed(cli, arguments):
    cli("schedule create reporter --daily 6 --name a")
    cli.error(f"schedule pause {arguments}")
    assert cli.json("schedule show a")["status"] == "active"


def test_occurrences_show_the_run_that_each_became(cli):
    id = cli.json("schedule create reporter --every 1s --max-runs 1 --name tick")["id"]
    wait_until(lambda: cli.json("schedule occurrences tick")["items"])
    (run,) = cli.json("run list --schedule tick")["items"]
    day = run["due_at"][:10]
    assert run["id"] in cli(f"schedule occurrences tick --from {day} --to {day}")
    assert id in cli("schedule occurrences --outcome fired")
    assert cli("schedule occurrences --to 2020-01-01") == ""


def test_a_list_says_how_to_get_more(cli):
    for name in ("older", "newer"):
        cli(f"schedule create reporter --daily 6 --name {name}")
    first = cli.run("schedule list --limit 1")
    assert "older" not in first.stdout
    rest = cli.run("schedule list --limit 1", *first.stderr.split()[-2:])
    assert "older" in rest.stdout
    assert rest.stderr == ""


def test_tables_fit_80_columns_with_whole_ids(cli):
    id = cli.json(
        "schedule create reporter --weekly wed 6 --name weekly-regression-suite "
        "--max-runs 9 --spread 1h --exclude-holidays DE"
    )["id"]
    run_id = cli.json("schedule run --wait", id)["id"]
    for command, whole in [("schedule list", id), ("run list", run_id), ("agent show reporter", id)]:
        shown = cli(command)
        assert whole in shown.split()
        assert max(map(len, shown.splitlines())) <= 80


def test_show_counts_the_runs_used_and_gives_durations_as_they_are_typed(cli, full_schedule):
    shown = " ".join(cli("schedule show full").split())
    assert "Runs used 0 of 20" in shown
    assert "Spread up to 10m Timeout 1h30m" in shown


def test_a_second_schedule_of_one_name_gets_a_warning(cli):
    create = "schedule create reporter --daily 6 --name twin"
    assert cli.run(create).stderr == ""
    second = cli.run(create)
    assert f"schedule cancel {second.stdout.split()[1]}" in second.stderr


def test_a_number_of_failures_is_refused_where_it_would_pause_nothing(cli):
    assert "--on-failure pause" in cli.error("schedule create reporter --daily 6 --max-failures 3")
    cli("schedule create reporter --daily 6 --name lax")
    assert "--on-failure pause" in cli.error("schedule replace lax --max-failures 3")
    cli("schedule replace lax --on-failure pause")
    assert cli.json("schedule replace lax --daily 7 --max-failures 3")["max_failures"] == 3


def test_a_near_miss_is_told_what_to_type(cli):
    create = "schedule create reporter --daily 6"
    assert "country code" in cli.error(create, "--exclude-holidays", "Germany")
    for text, advice in {
        "input.json": "write @input.json",
        "": "it is empty",
        '```json\n{"a": 1}\n```': "Markdown",
        '{\n// why\n"a": 1}': "comment, at line 2",
        "{'a': 1}": "double quotes",
        '{"a": [1,\n]}': "last comma",
    }.items():
        assert advice in cli.error(create, "--input", text)
