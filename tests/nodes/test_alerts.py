"""The example alert rules, as Prometheus evaluates them. Series are in promtool's notation, a sample a minute."""

import subprocess
from pathlib import Path

import pytest
import yaml

RULES = Path(__file__).parents[2] / "deploy/alerts.yml"
DAY = 1440
_FIRING = 'ALERTS{alertstate="firing"}'


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def assert_alerts(tmp_path):
    def check(series, expected, minutes=300):
        """`expected` says how many times each alert goes off. No other does."""
        onsets = f"count_over_time(({_FIRING} unless {_FIRING} offset 1m)[{minutes + 1}m:1m])"
        query = {
            "expr": f"sum by (alertname) ({onsets})",
            "eval_time": f"{minutes}m",
            "exp_samples": [
                {"labels": f'{{alertname="Timekept{name}"}}', "value": count}
                for name, count in expected.items()
            ],
        }
        test = {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [query],
        }
        (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": [test]}))
        promtool("test", "rules", tmp_path / "test.yml")

    return check


def gap(minutes):
    return f"stale _x{minutes}"


MISSED = (
    "OccurrencesMissed",
    'timekept_occurrences_total{outcome="missed", reason="clock_away"}',
    'timekept_last_missed_timestamp_seconds{reason="clock_away"}',
)
SET_ASIDE = (
    "ScheduleSetAside",
    'timekept_pauses_total{reason="cannot_process"}',
    'timekept_last_pause_timestamp_seconds{reason="cannot_process"}',
)
# What a node's counter shows, the time of the last event that it counted, and how often that should alert.
HISTORIES = {
    "the first since the node started": ("_x30 1x200", "_x30 1800x200", 1),
    "one before the first scrape": ("1x200", "1x200", 1),
    "a second one": ("1x100 2x100", "1x100 6000x100", 2),
    "one failed scrape": ("1x100 stale 1x100", "1x100 stale 1x100", 1),
    "a failed scrape while it fires": ("1x5 stale 1x100", "1x5 stale 1x100", 1),
    "a long gap": (f"1x100 {gap(90)} 1x100", f"1x100 {gap(90)} 1x100", 1),
    "a gap of days": (f"1x100 {gap(2 * DAY)} 1x100", f"1x100 {gap(2 * DAY)} 1x100", 1),
    "one during a gap": (f"1x100 {gap(90)} 2x100", f"1x100 {gap(90)} 7000x100", 2),
    "one before the first scrape after a restart": ("1x100 1x100", "1x100 6000x100", 2),
    "a restart with none": ("1x100 stale", "1x100 stale", 1),
    "one after a clock that ran ahead": ("1x100 2x100", "99999999x100 6000x100", 2),
}


def test_the_rules_are_valid():
    promtool("check", "rules", "--lint-fatal", RULES)


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize(("alert", "counter", "time"), [MISSED, SET_ASIDE], ids=["missed", "set aside"])
def test_an_event_alerts_once_whatever_the_gaps_in_scraping(assert_alerts, alert, counter, time, history):
    counts, times, expected = HISTORIES[history]
    assert_alerts(
        {counter: counts, time: times}, {alert: expected}, minutes=2 * DAY + 300 if "days" in history else 300
    )


def test_a_pause_for_another_reason_sets_nothing_off(assert_alerts):
    assert_alerts({name.replace("cannot_process", "manual"): "1x100" for name in SET_ASIDE[1:]}, {})


LATE = 'timekept_start_lateness_seconds_bucket{{le="{}"}}'.format
# For each alert, its series as (value, growth a minute) while all is well, and while it is not.
STATES = {
    "NodeDown": {'up{job="timekept"}': ((1, 0), (0, 0))},
    "NotReady": {"timekept_ready": ((1, 0), (0, 0))},
    "RestoreUnconfirmed": {"timekept_restore_unconfirmed": ((0, 0), (1, 0))},
    "NothingFires": {"timekept_oldest_due_seconds": ((0, 0), (60, 60))},
    "NothingStarts": {"timekept_oldest_start_seconds": ((0, 0), (60, 60))},
    "LoopStalled": {'timekept_loop_silent_seconds{loop="clock"}': ((1, 0), (60, 60))},
    "ClockBehind": {"timekept_clock_behind_seconds": ((0, 0), (900, 0))},
    "StartsLate": {
        LATE("30.0"): ((50, 1), (50, 0)),
        **{LATE(bound): ((100, 1), (100, 1)) for bound in ("60.0", "+Inf")},
    },
    "ReaderBehind": {'timekept_lag_events{reader="relay"}': ((0, 0), (500, 0))},
    "Unreadable": {"timekept_set_aside": ((0, 0), (1, 0))},
    "StartsFailing": {
        'timekept_start_failures_total{reason="unreachable"}': ((90, 0), (90, 1)),
        'timekept_start_calls_total{via="sweep"}': ((100, 1), (100, 1)),
    },
}
WELL, ILL = 0, 1


def scraped(alert, state, *stretches):
    """The alert's series in one state, scraped for so many minutes, then not for so many, and so on."""
    series = {}
    for name, states in STATES[alert].items():
        (value, growth), parts = states[state], []
        for index, minutes in enumerate(stretches):
            parts.append(gap(minutes - 1) if index % 2 else f"{value}+{growth}x{minutes - 1}")
            value += growth * minutes
        series[name] = " ".join([*parts, "stale"])
    return series


def test_every_rule_is_tried_here():
    (group,) = yaml.safe_load(RULES.read_text())["groups"]
    assert {rule["alert"].removeprefix("Timekept") for rule in group["rules"]} == {
        *STATES,
        MISSED[0],
        SET_ASIDE[0],
    }


@pytest.mark.parametrize("alert", STATES)
def test_a_lasting_fault_alerts(assert_alerts, alert):
    assert_alerts(scraped(alert, ILL, 60), {alert: 1})


@pytest.mark.parametrize("alert", STATES)
def test_gaps_in_scraping_a_healthy_node_set_nothing_off(assert_alerts, alert):
    assert_alerts(scraped(alert, WELL, 30, 2, 30, 12, 30, 90, 30), {})


@pytest.mark.parametrize("alert", ["NotReady", "ReaderBehind", "ClockBehind", "NothingFires", "LoopStalled"])
def test_one_bad_sample_before_a_gap_is_not_taken_to_last(assert_alerts, alert):
    assert_alerts(scraped(alert, ILL, 1), {})


@pytest.mark.parametrize("alert", ["Unreadable", "RestoreUnconfirmed", "ReaderBehind"])
def test_a_short_gap_does_not_repeat_the_alert_for_a_fault_that_can_last_for_days(assert_alerts, alert):
    assert_alerts(scraped(alert, ILL, 60, 2, 60), {alert: 1})


def test_an_unconfirmed_backup_is_not_taken_for_a_missing_clock_or_dispatcher(assert_alerts):
    alerts = ("RestoreUnconfirmed", "NothingFires", "NothingStarts")
    series = {name: samples for alert in alerts for name, samples in scraped(alert, ILL, 60).items()}
    assert_alerts(series, {"RestoreUnconfirmed": 1})
