"""What an agent sends is read for all that it can tell, whatever else it holds."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import wire
from tests.support.fake_agent import reply
from timekept.adapters.outbound.transport import Reply
from timekept.adapters.supervaizer.repair import repaired_json

CUT_SHORT = "half \ud83d"
REPAIRED = "half \ufffd"


def result(status="ok", **fields):
    return {"result": {"status": status, **fields}}


def run_after(team, answer=None, **body):
    team.agent.scripted["job.start"].extend([answer] if answer else [])
    id = team.manager.post("runs", {"agent": "reporter", **body})["id"]
    team.world.wait()
    return team.manager.get(f"runs/{id}")


def suite(team):
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "1"})
    team.manager.post("suites", {"name": "smoke", "version": "1", "scenarios": ["a", "b"]})
    return {"name": "smoke", "version": "1"}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(["\ud83d", "\ude00", "😀", "\\", "ud83d", "ude00", "é", '"', "\0"])).map("".join)
)
def test_a_repair_replaces_broken_characters_and_no_others(text):
    expected = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    assert json.loads(repaired_json(json.dumps(text).encode())) == expected


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (reply(result("error", effects=[{"message": CUT_SHORT}])), REPAIRED),
        (Reply(200, b'{"result": {"status": "error", "effects": [{"message": "half \xf0\x9f"}]}}'), REPAIRED),
        (reply(result("error", effects=[{"message": {"reason": "busy"}}])), None),
    ],
    ids=["half a pair", "not UTF-8", "not text"],
)
def test_a_job_is_declined_whatever_its_reason_holds(team, answer, shown):
    run = run_after(team, answer)
    assert (run["status"], run["reason"], run["agent_message"]) == ("failed_to_start", "declined", shown)


def test_an_odd_case_costs_none_of_the_verdicts_beside_it(team):
    cases = [
        {"id": 7, "metadata": {"verdict": "pass"}},
        {"metadata": []},
        {"id": "b", "metadata": {"verdict": ["pass"]}},
        {"id": "a", "metadata": {"verdict": "fail", "detail": CUT_SHORT, "score": float("nan")}},
    ]
    answer = reply(result(job_state={"job": {"status": "completed"}, "cases": cases}))
    run = run_after(team, answer, suite=suite(team))
    verdicts = team.manager.get(f"runs/{run['id']}/report")["verdicts"]
    assert verdicts == [{"scenario": "a", "verdict": "fail", "detail": REPAIRED}]


def test_an_event_ends_its_run_despite_a_broken_character_or_a_nan(team):
    id = run_after(team)["id"]
    event = wire.job_event(id, "failed")
    event["details"] |= {"error": CUT_SHORT + "\0", "result": {"mean": float("nan")}}
    assert team.agent_key.post(team.sdk_events, content=json.dumps(event)) == {}
    run = team.manager.get(f"runs/{id}")
    assert (run["status"], run["agent_message"]) == ("failed", REPAIRED + "\0")


def test_a_slice_of_verdicts_counts_despite_a_broken_character(team):
    id = run_after(team, suite=suite(team))["id"]
    body = {"verdicts": [{"scenario": "a", "verdict": "pass", "detail": CUT_SHORT}]}
    assert team.agent_key.post(f"runs/{id}/results", content=json.dumps(body))["progress"]["done"] == 1


def test_an_agent_registers_despite_a_broken_name_or_a_timeout_that_is_no_number(team):
    event = wire.registration(team.agent.url, timeout=float("nan"))
    event["details"]["agents"][0]["name"] = CUT_SHORT + "\0"
    team.agent_key.post(team.sdk_events, content=json.dumps(event))
    assert team.viewer.get("agents")["items"][0]["name"] == REPAIRED + "\0"
    assert run_after(team)["status"] == "running"


@pytest.mark.parametrize(
    ("effect", "status"),
    [
        ({"type": "reporter.job.done"}, "completed"),
        ({"type": "JobFinished"}, "completed"),
        ({"type": "finished"}, "completed"),
        ({"type": "job.step.done"}, "running"),
        ({"type": "case_closed"}, "running"),
        ({"type": "job_posting.created", "resource": "postings"}, "running"),
        ({"type": "email.sent"}, "running"),
    ],
)
def test_only_an_effect_about_the_whole_job_ends_its_run(sqlite_world, effect, status):
    answer = reply(result(effects=[{**effect, "job_id": "j", "status": "completed"}]))
    assert run_after(sqlite_world.team(), answer)["status"] == status
