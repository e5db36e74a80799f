import asyncio
import json
from itertools import pairwise

import pytest
from standardwebhooks import Webhook, WebhookVerificationError
from yarl import URL

from tests.support import wire
from tests.support.fake_agent import UNREACHABLE, reply
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import wait_until
from tests.support.world import DAILY
from tests.webhooks.receiver import Receiver, fail_a_run
from timekept.adapters.outbound.addresses import AddressRules
from timekept.adapters.outbound.transport import HttpTransport

SUITE = {"name": "checkout", "version": "1"}


def publish_suite(team, scenarios):
    team.manager.post("suites", {**SUITE, "scenarios": scenarios})
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "1"})


def grade(team, scenarios, verdict):
    run = team.manager.post("runs", {"agent": "reporter", "suite": SUITE})["id"]
    verdicts = [{"scenario": scenario, "verdict": verdict} for scenario in scenarios]
    team.manager.post(f"runs/{run}/results", {"verdicts": verdicts, "status": "completed"})
    team.world.wait(3)


def test_all_four_kinds_arrive_signed_with_their_event(world, team):
    receiver, only_regressions = Receiver(team), Receiver(team, events=["run.regressed"])
    fail_a_run(team)
    publish_suite(team, ["a"])
    for verdict in ("pass", "fail", "fail", "pass"):
        grade(team, ["a"], verdict)
    team.agent.obeys_stop = False
    team.manager.post(f"schedules/{team.schedule(timeout_seconds=2)}/run")
    world.wait(8)
    team.register(scheduled_start=False)
    world.wait(2)

    assert receiver.types() == ["run.failed", "run.regressed", "run.overdue", "schedule.paused"]
    assert only_regressions.types() == ["run.regressed"]
    for request in receiver.requests:
        event = request["data"]["event"]
        assert event == team.viewer.get(f"events/{event['id']}") and request["timestamp"] == event["time"]
        assert f"{event['subject']} of reporter in workspace acme" in request["data"]["message"]
        with pytest.raises(WebhookVerificationError):
            Webhook(only_regressions.secret).verify(request["body"], request["headers"])
    assert [each["status"] for each in receiver.deliveries()] == ["delivered"] * 4


def test_nothing_is_sent_for_what_people_did_for_the_past_or_for_another_workspace(world, team):
    fail_a_run(team)
    receiver = Receiver(team)
    team.manager.post(f"schedules/{team.schedule()}/pause")
    team.manager.post(f"runs/{team.manager.post('runs', {'agent': 'reporter'})['id']}/cancel")
    team.schedule()
    team.manager.post("schedules/pause")
    fail_a_run(world.team("rival"))
    world.wait(3)
    assert receiver.requests == []


def test_a_failed_delivery_is_repeated_under_one_id_at_growing_intervals_and_then_given_up(world, team):
    receiver = Receiver(team)
    receiver.answer = reply({}, 500)
    fail_a_run(team)
    world.wait(2)
    for _ in range(8):
        world.go_to(receiver.deliveries()[0]["next_at"])
        world.wait(1)
    waits = [(after["at"] - before["at"]).total_seconds() for before, after in pairwise(receiver.requests)]
    assert waits == pytest.approx([5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000], abs=1.1)
    assert len({(request["headers"]["webhook-id"], request["body"]) for request in receiver.requests}) == 1
    expected = {"status": "failed", "attempts": 9, "problem": "http_500", "next_at": None}
    assert expected.items() <= receiver.deliveries()[0].items()


def test_a_retry_and_an_event_not_yet_read_both_survive_a_restart(world, team):
    receiver = Receiver(team)
    receiver.answer = UNREACHABLE
    tried = fail_a_run(team)
    world.wait(2)
    unread = fail_a_run(team)
    world.crash()
    receiver.answer = reply({})
    world.start()
    world.wait(8)
    assert [request["data"]["event"]["subject"] for request in receiver.requests] == [tried, unread, tried]
    assert [each["status"] for each in receiver.deliveries()] == ["delivered"] * 2


def test_a_call_cut_off_by_a_crash_is_made_again(world, team):
    receiver = Receiver(team)
    receiver.delay = 10
    fail_a_run(team)
    world.wait(2)
    world.crash()
    receiver.delay = 0
    world.start()
    world.wait(32)
    first, second = receiver.requests
    assert first["headers"]["webhook-id"] == second["headers"]["webhook-id"] == receiver.deliveries()[0]["id"]


def test_a_dead_endpoint_delays_no_other(world, team):
    dead, alive = Receiver(team), Receiver(team)
    dead.delay = 3600
    for _ in range(5):
        fail_a_run(team)
    world.wait(2)
    assert (len(dead.requests), len(alive.requests)) == (1, 5)
    world.wait(15)
    assert [each["problem"] for each in dead.deliveries()].count("no_answer") == 1


def test_a_removed_webhook_gets_no_further_try(world, team):
    receiver = Receiver(team)
    receiver.answer = UNREACHABLE
    fail_a_run(team)
    world.wait(2)
    team.manager.ok("DELETE", f"webhooks/{receiver.id}")
    fail_a_run(team)
    world.wait(8)
    assert len(receiver.requests) == 1


def test_a_delivery_that_cannot_be_read_does_not_block_later_ones(world, team):
    receiver = Receiver(team)
    receiver.answer = UNREACHABLE
    fail_a_run(team)
    world.wait(2)
    ((position,),) = world.sql("SELECT position FROM deliveries")
    with world.service.app.database.writing() as sql:
        sql.execute(f"UPDATE stored_events SET state = ? WHERE {sql.position} = ?", (b"{", position))
    receiver.answer = reply({})
    world.wait(6)
    fail_a_run(team)
    world.wait(2)
    assert [each["problem"] for each in receiver.deliveries()] == [None, "cannot_process"]


def test_a_large_report_is_sent_as_a_reference(team):
    receiver, scenarios = Receiver(team), [f"scenario-{n}" for n in range(3000)]
    publish_suite(team, scenarios)
    grade(team, scenarios, "pass")
    grade(team, scenarios, "fail")
    (request,) = receiver.requests
    assert len(request["body"]) < 1000
    assert (
        team.viewer.get(request["data"]["event"]["dataref"])["data"]["comparison"]["regressed"] == scenarios
    )


def test_a_workspace_has_at_most_20_webhooks(sqlite_world):
    manager, body = sqlite_world.team().manager, {"url": "http://127.0.0.1:9/"}
    for _ in range(20):
        manager.post("webhooks", body)
    assert manager.refused("webhooks", body)["code"] == "webhook_limit_reached"


def test_the_address_is_judged_again_at_each_call():
    async def post(url, rules):
        transport = HttpTransport(rules)
        try:
            return await transport.post(URL(url), {}, b"{}")
        finally:
            await transport.close()

    with MockEndpoint() as receiver:
        assert asyncio.run(post(receiver.url, AddressRules())).reason == "address_refused"
        assert receiver.received == []
        assert asyncio.run(post(receiver.url, AddressRules(allow_private=True))).status == 200


def test_a_real_service_tells_a_real_receiver_of_a_pause():
    workspace, sdk = "/v1/workspaces/default", "/w/default/api/v1/ctrl-events/"
    never_due = {
        "agent": "reporter",
        "name": "nightly",
        "calendar": DAILY,
        "starts_at": "2999-01-01T00:00:00Z",
    }
    with Node() as node, MockEndpoint() as receiver:
        secret = node.admin.post(f"{workspace}/webhooks", json={"url": receiver.url}).json()["secret"]
        node.admin.post(sdk, json=wire.registration(receiver.url))
        node.admin.post(f"{workspace}/schedules", json=never_due)
        node.admin.post(sdk, json=wire.registration(receiver.url, scheduled_start=False))
        (request,) = wait_until(lambda: receiver.received)
    assert Webhook(secret).verify(request.body, request.headers) == json.loads(request.body)
    assert b"scheduled_start=True, then resume" in request.body
    assert '("nightly") of reporter' in json.loads(request.body)["data"]["message"]
