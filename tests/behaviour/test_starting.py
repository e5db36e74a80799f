"""Retries, and every way in which `job.start` can fail."""

from itertools import pairwise

import pytest

from tests.behaviour.steps import (
    advance_to,
    ending,
    fast_forward,
    last_run,
    outage,
    outcomes,
    run_of,
    runs_left,
    start_now,
    statuses,
    t,
    with_every_role,
)
from tests.support import wire
from tests.support.fake_agent import RESET, UNREACHABLE, captured_reply, reply
from tests.support.virtual_time import at
from tests.support.world import HOURLY
from timekept.adapters.outbound.transport import Reply

PASSING_TOKEN_FAULTS = "unknown_kid expired not_yet_valid wrong_audience wrong_server"
LASTING_TOKEN_FAULTS = (
    "missing malformed unsupported_alg missing_kid bad_signature invalid_claims wrong_issuer wrong_agent "
    "unknown_agent wrong_workspace not_configured"
)


def token_refusal(reason):
    body = wire.captured("error.rpc-32030.missing-scope")["body"]
    body["error"]["data"]["code"] = f"workspace_authorization_{reason}"
    return reply(body)


PASSING = {
    "connection refused": UNREACHABLE,
    "reset": RESET,
    "401": captured_reply("error.http-401"),
    "500 as JSON": captured_reply("error.http-500"),
    "500 as text": Reply(500, b"Internal Server Error"),
    "502 from a proxy": Reply(502, b"<html>Bad Gateway</html>"),
    "-32603": captured_reply("error.rpc-32603"),
    "jwks_unavailable": captured_reply("error.rpc-32030.jwks-unavailable"),
    **{reason: token_refusal(reason) for reason in PASSING_TOKEN_FAULTS.split()},
}
LASTING = {
    "403": (reply({"detail": "Forbidden"}, 403), "api_key_refused"),
    "404": (captured_reply("error.http-404"), "wrong_endpoint"),
    "307": (Reply(307, b""), "wrong_endpoint"),
    "422": (captured_reply("error.http-422"), "request_refused"),
    "-32601": (captured_reply("error.rpc-32601"), "wrong_endpoint"),
    "-32602": (captured_reply("error.rpc-32602"), "request_refused"),
    "-32010": (captured_reply("error.rpc-32010"), "no_handler"),
    "missing_scope": (captured_reply("error.rpc-32030.missing-scope"), "token_refused"),
    **{reason: (token_refusal(reason), "token_refused") for reason in LASTING_TOKEN_FAULTS.split()},
}


def answer_with(team, *answers):
    team.agent.scripted["job.start"].extend(answers)


@pytest.mark.parametrize("failure", PASSING)
def test_a_passing_failure_is_retried_with_the_same_parameters(sqlite_team, failure):
    answer_with(sqlite_team, PASSING[failure])
    run = start_now(sqlite_team, input={"a": 1})
    assert run_of(sqlite_team, run)["status"] == "declared"
    sqlite_team.world.wait(1.5)
    first, second = ({**call, "at": None, "headers": None} for call in sqlite_team.agent.calls())
    assert first == second
    assert (run_of(sqlite_team, run)["status"], runs_left(sqlite_team)) == ("running", 2)


@pytest.mark.parametrize("failure", LASTING)
def test_a_lasting_refusal_ends_the_run_at_once_and_gives_it_back(sqlite_team, failure):
    answer, reason = LASTING[failure]
    answer_with(sqlite_team, answer)
    run = start_now(sqlite_team)
    assert ending(sqlite_team, run) == ("failed_to_start", reason)
    sqlite_team.world.wait(3)
    assert (len(sqlite_team.agent.requests), runs_left(sqlite_team)) == (1, 3)


def test_a_job_that_the_agent_declines_fails_to_start_and_stays_counted(metered):
    answer_with(metered, captured_reply("error.result-status"))
    run = start_now(metered)
    metered.world.wait(3)
    assert ending(metered, run) == ("failed_to_start", "declined")
    assert (len(metered.agent.requests), runs_left(metered)) == (1, 2)
    assert run_of(metered, run)["agent_message"] == "No job has this id"
    assert metered.viewer.get(f"runs/{run}")["agent_message"] is None


def test_retries_back_off_from_about_a_second(team):
    answer_with(team, *[UNREACHABLE] * 4)
    start_now(team)
    team.world.wait(20)
    gaps = [(b["at"] - a["at"]).total_seconds() for a, b in pairwise(team.agent.calls())]
    assert len(gaps) == 4
    assert 0.9 < gaps[0] < 1.5
    assert all(later > 1.5 * earlier for earlier, later in pairwise(gaps))


def test_an_unreachable_agent_is_tried_for_15_minutes_and_the_run_is_then_given_back(metered):
    metered.agent.online = False
    run = start_now(metered)
    fast_forward(metered, 14)
    waiting = run_of(metered, run)
    assert (waiting["status"], waiting["problem"]) == ("declared", "unreachable")
    assert waiting["attempts"] > 10
    fast_forward(metered, 2)
    assert (ending(metered, run), runs_left(metered)) == (("failed_to_start", "unreachable"), 3)


def test_a_day_offline_leaves_no_backlog_for_the_agents_return(metered):
    schedule = metered.schedule(HOURLY)
    metered.agent.online = False
    for hour in range(1, 24):
        advance_to(metered, f"{hour:02}:00", f"{hour:02}:16")
    assert (statuses(metered), runs_left(metered)) == (["failed_to_start"] * 23, 3)
    metered.agent.online = True
    advance_to(metered, t("23:30"), t("00:00", 2))
    assert outcomes(metered, schedule) == ["fired"] * 24
    assert [call["job_id"] for call in metered.agent.calls()] == [last_run(metered)["id"]]


def test_a_handlers_own_error_is_tried_three_times_and_the_job_is_then_followed(metered):
    answer_with(metered, *[captured_reply("error.rpc-32603")] * 9)
    run = start_now(metered)
    metered.agent.jobs[run] = "in_progress"
    metered.world.wait(20)
    followed = run_of(metered, run)
    assert (followed["status"], followed["problem"]) == ("running", "handler_error")
    assert (len(metered.agent.calls()), runs_left(metered)) == (3, 2)


def test_an_http_500_is_tried_a_few_times_and_then_fails_to_start(metered):
    answer_with(metered, *[captured_reply("error.http-500")] * 9)
    run = start_now(metered)
    metered.world.wait(20)
    assert ending(metered, run) == ("failed_to_start", "agent_error")
    assert (len(metered.agent.calls()), runs_left(metered)) == (3, 3)


def test_after_a_401_the_retry_uses_the_key_of_the_newer_registration(team):
    answer_with(team, captured_reply("error.http-401"))
    start_now(team)
    team.register(api_key="after-restart")
    team.world.wait(2)
    assert team.agent.calls()[1]["headers"]["X-API-Key"] == "after-restart"


def test_an_expired_token_is_retried_with_a_fresh_one(team):
    answer_with(team, token_refusal("expired"))
    start_now(team)
    team.world.wait(2)
    first, second = (call["headers"]["X-Supervaize-Workspace-Authorization"] for call in team.agent.calls())
    assert first != second


@pytest.mark.parametrize("then", ["error.http-404", "error.result-status"])
def test_once_a_call_may_have_arrived_a_refusal_does_not_fail_the_start(metered, then):
    answer_with(metered, RESET, captured_reply(then))
    run = start_now(metered)
    metered.agent.jobs[run] = "in_progress"
    metered.world.wait(3)
    assert (run_of(metered, run)["status"], runs_left(metered)) == ("running", 2)
    metered.agent.finish(run)
    metered.world.wait(3)
    assert ending(metered, run) == ("completed", "sync")


def test_a_job_that_may_exist_is_followed_when_the_retries_run_out(metered):
    answer_with(metered, RESET)
    run = start_now(metered)
    metered.agent.online = False
    advance_to(metered, "00:46")
    assert (run_of(metered, run)["status"], runs_left(metered)) == ("running", 2)


@pytest.mark.parametrize(
    "body", [b"<h1>internal-page</h1>", b"", b"[]", b'{"result": {"status": "internal-page"}}', b"\xff\xfe"]
)
def test_a_reply_that_is_not_the_protocols_is_never_shown_and_the_job_is_followed(sqlite_team, body):
    answer_with(sqlite_team, Reply(200, body))
    run = run_of(sqlite_team, start_now(sqlite_team))
    assert (run["status"], run["problem"]) == ("running", "malformed_reply")
    assert "internal-page" not in str([run, sqlite_team.events()])


def test_a_run_declared_before_an_outage_of_ours_is_tried_after_it_and_gets_its_time(team):
    team.schedule({"kind": "daily", "hour": 1})
    team.agent.online = False
    advance_to(team, "01:00")
    team.agent.online = True
    outage(team, t("09:00"))
    team.world.wait(5)
    assert len(team.agent.calls()) == 1
    assert (statuses(team), team.agent.calls("job.stop")) == (["running"], [])


def test_a_run_that_no_dispatcher_took_is_started_when_one_returns(team):
    team.schedule({"kind": "daily", "hour": 1})
    outage(team, t("01:00:01"), roles="api,clock")
    assert (statuses(team), team.agent.requests) == (["declared"], [])
    with_every_role(team)
    assert statuses(team) == ["running"]


def test_a_call_left_open_by_a_dead_process_is_retried_within_30_seconds(team):
    team.agent.delays["job.start"] = 600
    run = start_now(team)
    team.agent.delays.clear()
    with_every_role(team)
    team.world.wait(29)
    assert [call["idempotency_key"] for call in team.agent.calls()] == [run, run]
    assert (statuses(team), list(team.agent.jobs)) == (["running"], [run])


def test_a_call_left_open_by_a_dead_process_may_have_made_a_job(metered):
    metered.agent.delays["job.start"] = 600
    run = start_now(metered)
    metered.agent.online = False
    outage(metered, t("00:31"))
    advance_to(metered, "00:50")
    assert (run_of(metered, run)["status"], runs_left(metered)) == ("running", 2)


def test_the_first_call_is_job_start_and_not_a_probe(team):
    team.schedule(HOURLY)
    advance_to(team, "01:00")
    [request] = team.agent.requests
    assert (request["action"], request["at"].replace(microsecond=0)) == ("job.start", at(t("01:00")))


def test_a_slow_handler_is_waited_for_and_called_once(sqlite_team):
    sqlite_team.agent.starts_as = "completed"
    sqlite_team.agent.delays["job.start"] = 16 * 60
    run = start_now(sqlite_team)
    sqlite_team.world.wait(16 * 60 + 1)
    assert ending(sqlite_team, run) == ("completed", "start_reply")
    assert len(sqlite_team.agent.requests) == 1


def test_a_handler_that_outlasts_the_run_is_treated_as_a_job_that_timed_out(metered):
    metered.register(timeout=20)
    metered.agent.delays["job.start"] = 600
    run = start_now(metered)
    metered.world.wait(23)
    assert (ending(metered, run), runs_left(metered)) == (("timed_out", "timeout"), 2)
    assert len(metered.agent.calls()) == len(metered.agent.calls("job.stop")) == 1
