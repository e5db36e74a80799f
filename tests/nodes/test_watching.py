"""What an operator sees: readiness, metrics, logs and the example alert rules."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.deployment import PATIENCE, Workspace, log_lines
from tests.support.fake_agent import UNREACHABLE
from tests.support.node import Node
from tests.support.processes import wait_until
from tests.support.virtual_time import at
from tests.support.world import ADMIN_KEY, SECRET_KEY, every
from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway

ROOT = Path(__file__).parents[2]


def families(world):
    return list(text_string_to_metric_families(world.admin.request("GET", "/metrics").text))


def value(world, name, **labels):
    (found,) = (s.value for f in families(world) for s in f.samples if (s.name, s.labels) == (name, labels))
    return found


@pytest.fixture
def busy_world(sqlite_world):
    """One firing whose first call failed, a skip, a failed run and the pause that it caused, and a run by hand."""
    team = sqlite_world.team()
    team.agent.scripted["job.start"].append(UNREACHABLE)
    team.schedule(every(60), on_failure="pause", input={"topic": "a private matter"})
    sqlite_world.wait(125)
    team.agent.finish(team.runs()[0]["id"], "failed")
    sqlite_world.wait(50)
    team.manager.post("runs", {"agent": "reporter", "input": {}})
    sqlite_world.wait(10)
    return sqlite_world


def test_readiness_fails_while_a_loop_is_stalled_and_names_it(world, team):
    assert world.admin.get("/readyz") == {"status": "ready"}

    world.sql("ALTER TABLE due_times RENAME TO hidden")
    world.wait(5)
    assert world.admin.request("GET", "/readyz").status_code == 200
    world.wait(12)

    problem = world.admin.refused("/readyz", status=503, method="GET")
    assert (problem["code"], "clock" in problem["detail"]) == ("loop_stalled", True)
    assert world.admin.get("/healthz") == {"status": "ok"}

    world.sql("ALTER TABLE hidden RENAME TO due_times")
    world.wait(2)
    assert world.admin.get("/readyz") == {"status": "ready"}


class AbsentBroker:
    def __init__(self, settings):
        pass

    async def stream(self, *_):
        raise BrokerAway("NATS: no answer in time")

    publish = firings = stream

    async def close(self):
        pass


def test_an_outage_of_nats_shows_in_the_metrics_but_leaves_the_node_ready(make_world, tmp_path, monkeypatch):
    monkeypatch.setattr("timekept.adapters.bootstrap.JetStream", AbsentBroker)
    world = make_world(data=tmp_path, nats="nats://127.0.0.1:4222")
    world.wait(40)

    assert world.admin.get("/readyz") == {"status": "ready"}
    for loop in ("relay", "consumer"):
        assert value(world, "timekept_loop_silent_seconds", loop=loop) >= 40


def test_metrics_count_outcomes_by_reason_retries_and_lateness(busy_world):
    assert value(busy_world, "timekept_occurrences_total", outcome="fired", reason="due") == 1
    assert (
        value(busy_world, "timekept_occurrences_total", outcome="skipped", reason="previous_run_active") == 1
    )
    assert value(busy_world, "timekept_runs_finished_total", status="failed", reason="sync") == 1
    assert value(busy_world, "timekept_pauses_total", reason="too_many_failures") == 1
    assert value(busy_world, "timekept_start_failures_total", reason="unreachable") == 1
    assert value(busy_world, "timekept_start_calls_total", via="sweep") == 3
    assert value(busy_world, "timekept_start_retries_total") == 1
    assert value(busy_world, "timekept_start_lateness_seconds_count") == 1
    assert value(busy_world, "timekept_tickets", phase="poll") == 1


def test_lateness_is_counted_from_the_due_time(sqlite_world):
    sqlite_world.team().schedule(every(60))
    sqlite_world.crash()
    sqlite_world.wait(80)
    sqlite_world.start()
    sqlite_world.wait(1)

    buckets = {
        le: value(sqlite_world, "timekept_start_lateness_seconds_bucket", le=le) for le in ("10.0", "30.0")
    }
    assert buckets == {"10.0": 0, "30.0": 1}


def miss_a_time(world):
    world.team("late").schedule(every(60))
    world.clock.set(world.clock() + timedelta(minutes=5))
    world.wait(2)


def test_metrics_give_the_time_of_the_last_miss_and_of_the_last_pause(busy_world):
    (pause,) = (
        each for each in busy_world.admin.items("/v1/workspaces/acme/events") if "paused" in each["type"]
    )
    paused_at = value(busy_world, "timekept_last_pause_timestamp_seconds", reason="too_many_failures")
    assert paused_at == at(pause["time"]).timestamp()

    miss_a_time(busy_world)
    missed_at = value(busy_world, "timekept_last_missed_timestamp_seconds", reason="clock_away")
    assert missed_at == pytest.approx(busy_world.clock().timestamp(), abs=2)


def test_metrics_show_the_lag_of_a_reader_and_a_due_time_that_no_clock_takes(make_world, tmp_path):
    world = make_world(data=tmp_path, roles="api")
    world.team().schedule(every(10))
    world.wait(40)

    assert value(world, "timekept_oldest_due_seconds") == pytest.approx(30, abs=1)
    assert value(world, "timekept_lag_events", reader="webhooks") == world.admin.get("/v1/status")["head"]
    assert value(world, "timekept_lag_events", reader="seals") == 0


def test_logs_are_json_and_carry_the_runs_id_but_no_input_or_key(agent):
    with Node(log_level="debug") as node:
        workspace = Workspace(node, agent)
        started = workspace.post("runs", workspace.job(topic="a private matter"))["id"]
        workspace.ended_runs()
        agent.__exit__()
        node.restart()  # Or it would still have a connection to the agent.
        failing = workspace.post("runs", workspace.job(topic="a private matter"))["id"]
        wait_until(lambda: failing in node.output, PATIENCE, "the failure to be logged")
        node.stop()

        about_runs = {
            (line["event"], line["run_id"], line["workspace"]) for line in log_lines(node) if "run_id" in line
        }
        assert about_runs == {
            ("job started", started, workspace.id),
            ("run finished", started, workspace.id),
            ("job.start failed", failing, workspace.id),
        }
        for secret in ("a private matter", "agent-api-key", ADMIN_KEY, SECRET_KEY):
            assert secret not in node.output


def test_the_alert_rules_use_only_metrics_and_labels_that_exist(busy_world):
    miss_a_time(busy_world)
    labels = {}
    for family in families(busy_world):
        for sample in family.samples:
            labels.setdefault(sample.name, set()).update(sample.labels)
    (group,) = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"]
    selectors = [
        each for rule in group["rules"] for each in re.findall(r"(timekept_\w+)({.*?})?", rule["expr"])
    ]

    assert len(selectors) > 5
    for name, matchers in selectors:
        assert set(re.findall(r'(\w+)[=!~]+"', matchers)) <= labels[name]


def test_the_manual_lists_every_metric_and_every_setting(busy_world):
    manual = (ROOT / "docs/operations.md").read_text()
    names = [family.name for family in families(busy_world) if not family.name.endswith("_created")]

    assert [name for name in names if name.startswith("timekept_") and f"`{name}" not in manual] == []
    assert [name for name in Settings.model_fields if f"`TIMEKEPT_{name.upper()}`" not in manual] == []
