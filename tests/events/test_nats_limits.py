"""A NATS server or account that allows less than the default one."""

import asyncio
import json
from contextlib import contextmanager

import pytest

from tests.events.live import Space, message_ids, on_jetstream, published
from tests.support.counting_agent import CountingAgent
from tests.support.deployment import Workspace, metric
from tests.support.node import Node
from tests.support.servers import NatsCluster, NatsServer, wait_until
from tests.support.world import every
from timekept.adapters.nats.jetstream import JetStream
from timekept.adapters.settings import Settings
from timekept.application.ports.bus import Message

STREAM, CONSUMER = "TIMEKEPT", "timekept-dispatcher"


def account(settings):
    """Every client is in an account with these settings, and another account has JetStream."""
    ours = f"ours {{users: [{{user: u, password: p}}], {settings}}}"
    return f"accounts {{{ours}, other {{jetstream: enabled}}}}\nno_auth_user: u"


def forbidding(subject):
    user = f'user: u, password: p, permissions: {{publish: {{deny: "{subject}"}}}}'
    return f"authorization {{users: [{{{user}}}]}}\nno_auth_user: u"


class PlainNatsServer(NatsServer):
    """Without JetStream."""

    def spawn(self, command):
        super().spawn([part for part in command if part != "-js"])


@contextmanager
def serving(broker):
    with broker, Node(nats=broker.url) as node, CountingAgent() as agent:
        yield node, Workspace(node, agent)


def problem(node, loop):
    return next(
        each["problem"] for each in node.admin.get("/v1/status").json()["loops"] if each["name"] == loop
    )


def assert_consumes(node, workspace):
    before = metric(node, "timekept_start_calls_total", via="consumer")
    schedule = workspace.schedule(every(1))["id"]
    wait_until(
        lambda: metric(node, "timekept_start_calls_total", via="consumer") > before,
        what="a job started through the consumer",
    )
    workspace.post(f"schedules/{schedule}/cancel")
    assert problem(node, "consumer") is None


def ask(broker, subject, body=None):
    """The JetStream API itself, since the client's models leave out some of a consumer's settings."""

    async def request(jetstream):
        answer = await jetstream._nc.request(
            f"$JS.API.{subject}", json.dumps(body).encode() if body else b"", 10
        )
        return json.loads(answer.data)

    return on_jetstream(broker.url, request)


def edit_consumer(broker, **changes):
    config = wait_until(lambda: ask(broker, f"CONSUMER.INFO.{STREAM}.{CONSUMER}").get("config"))
    body = {"stream_name": STREAM, "config": config | changes}
    assert "error" not in ask(broker, f"CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}", body)


def report(space, size):
    """Finishes a suite run whose report has about so many bytes."""
    suite = {"name": f"s{size}", "version": "1"}
    scenarios = [f"{n:070}" for n in range(size // 100)]
    space.post("suites", {**suite, "scenarios": scenarios})
    space.http.put(f"{space.path}/agents/reporter/policy", json={"version": "1"})
    run = space.post("runs", {"agent": "reporter", "suite": suite})["id"]
    verdicts = [{"scenario": scenario, "verdict": "pass"} for scenario in scenarios]
    space.post(f"runs/{run}/results", {"verdicts": verdicts, "status": "completed"})
    wait_until(lambda: space.http.get(f"{space.path}/runs/{run}/report").is_success)


@pytest.mark.parametrize(
    "config",
    [
        "jetstream {limits {max_ack_pending: 10000}}",
        "jetstream {limits {max_request_batch: 100}}",
        "jetstream {limits {max_request_batch: 1, max_ack_pending: 1, duplicate_window: 1s}}",
        "jetstream {max_file_store: 20MB}",
        account("jetstream {max_ack_pending: 20}"),
        account("jetstream {max_file: 20MB}"),
        account("jetstream {disk_max_stream_bytes: 3MB, max_bytes_required: true}"),
    ],
)
def test_jobs_start_through_nats_within_its_limits(config):
    with serving(NatsServer(config)) as (node, workspace):
        assert_consumes(node, workspace)


def test_a_user_who_may_not_ask_for_the_accounts_limits_gets_a_stream():
    with serving(NatsServer(forbidding("$JS.API.INFO"))) as (node, workspace):
        assert_consumes(node, workspace)


def test_a_replicated_stream_fits_the_storage_of_a_cluster():
    with serving(NatsCluster("jetstream {max_file_store: 20MB}")) as (node, workspace):
        assert_consumes(node, workspace)
        assert "smaller than TIMEKEPT_NATS_MAX_BYTES" in node.output


def test_limits_that_come_with_a_restart_of_the_server_are_met():
    with serving(broker := NatsServer()) as (node, workspace):
        assert_consumes(node, workspace)
        broker.config = "jetstream {limits {max_ack_pending: 500, max_request_batch: 100}}"
        broker.restart()
        assert_consumes(node, workspace)


def test_limits_put_on_the_consumer_are_met():
    with serving(broker := NatsServer()) as (node, workspace):
        edit_consumer(broker, max_batch=10, max_expires=200_000_000)
        assert_consumes(node, workspace)


def test_a_full_stream_leaves_its_account_room_for_the_next_event():
    async def overfill(url):
        bus = JetStream(Settings(nats=url))
        await bus.stream()
        for n in range(10):
            last = await bus.publish([Message("timekept.events.acme.large", str(n), bytes(1_000_000))])
        await bus.close()
        return last.last_sequence

    with NatsServer(account("jetstream {max_file: 4MB}")) as broker:
        assert asyncio.run(overfill(broker.url)) == 10
        # Only newer servers refuse an event for want of this room.
        assert ask(broker, f"STREAM.INFO.{STREAM}")["config"]["max_bytes"] == 3 << 20


@pytest.mark.parametrize(
    "config", ["max_payload: 64KB", account("jetstream: enabled, limits {max_payload: 65536}")]
)
def test_an_event_over_max_payload_goes_as_a_reference_and_blocks_nothing(config):
    with NatsServer(config) as broker, Node(nats=broker.url) as node:
        space = Space(node, "acme")
        report(space, 40_000)
        report(space, 100_000)
        space.schedule()
        messages = published(broker.url, space)
        assert message_ids(messages) == space.ids()
        reports = [json.loads(each.data) for each in messages if each.subject.endswith("run.reported")]
        assert [("data" in each, "dataref" in each) for each in reports] == [(True, False), (False, True)]


@pytest.mark.parametrize(("spare", "whole"), [(-1, False), (0, True)])
@pytest.mark.parametrize("limit", ["max_payload", "max_msg_size"])
def test_headers_count_towards_the_size_of_a_message(limit, spare, whole):
    with NatsServer() as broker, Node(nats=broker.url) as node:
        space = Space(node, "acme")
        report(space, 5000)
        largest = max(published(broker.url, space), key=lambda each: len(each.data))
        node.stop()
        size = (
            len(largest.data) + len(f"NATS/1.0\r\nNats-Msg-Id: {message_ids([largest])[0]}\r\n\r\n") + spare
        )
        broker.wipe()
        broker.config = f"max_payload: {size}" if limit == "max_payload" else ""
        broker.start()
        if limit == "max_msg_size":
            ask(broker, f"STREAM.CREATE.{STREAM}", {"name": STREAM, "subjects": ["timekept.>"], limit: size})
        node.start()

        messages = published(broker.url, space)
        assert message_ids(messages) == space.ids()
        assert (largest.data in [each.data for each in messages]) is whole


def test_a_limit_that_no_event_fits_is_named():
    with NatsServer() as broker:
        ask(
            broker,
            f"STREAM.CREATE.{STREAM}",
            {"name": STREAM, "subjects": ["timekept.>"], "max_msg_size": 99},
        )
        with Node(nats=broker.url) as node:
            assert "at most 99 bytes" in wait_until(lambda: problem(node, "relay"))


def test_too_little_storage_for_any_stream_is_named():
    with serving(NatsServer("jetstream {max_file_store: 500KB}")) as (node, _):
        assert "insufficient storage" in wait_until(lambda: problem(node, "relay"))


def test_a_consumer_that_may_not_pull_says_so():
    with serving(NatsServer(forbidding("$JS.API.CONSUMER.MSG.NEXT.>"))) as (node, _):
        assert "permissions violation" in wait_until(lambda: problem(node, "consumer")).lower()


def test_a_consumer_that_holds_back_its_firings_says_so_until_it_delivers_again():
    async def take_one_and_keep_it(jetstream):
        subscription = await jetstream.pull_subscribe_bind(CONSUMER, STREAM)
        return await subscription.fetch(1, timeout=30)

    with serving(broker := NatsServer()) as (node, workspace):
        edit_consumer(broker, max_ack_pending=1, ack_wait=600 * 10**9)
        workspace.schedule(every(1))
        on_jetstream(broker.url, take_one_and_keep_it)

        assert "delivers none" in wait_until(lambda: problem(node, "consumer"))
        assert node.admin.get("/readyz").is_success

        ask(broker, f"CONSUMER.DELETE.{STREAM}.{CONSUMER}")
        assert_consumes(node, workspace)


@pytest.mark.parametrize(
    "setting", [{"filter_subject": "timekept.events.x"}, {"headers_only": True}, {"deliver_subject": "there"}]
)
def test_a_consumer_of_our_name_that_cannot_bring_firings_is_named(setting):
    with NatsServer() as broker:
        ask(broker, f"STREAM.CREATE.{STREAM}", {"name": STREAM, "subjects": ["timekept.>"]})
        config = {"durable_name": CONSUMER, "ack_policy": "explicit", **setting}
        ask(broker, f"CONSUMER.DURABLE.CREATE.{STREAM}.{CONSUMER}", {"stream_name": STREAM, "config": config})
        with Node(nats=broker.url) as node:
            assert next(iter(setting)) in wait_until(lambda: problem(node, "consumer"))


@pytest.mark.parametrize(
    ("server", "config", "words"),
    [
        (PlainNatsServer, "", "JetStream is off on this server"),
        (NatsServer, account("jetstream: disabled"), "JetStream is off for this account"),
    ],
)
def test_jetstream_being_off_is_named(server, config, words):
    with serving(server(config)) as (node, _):
        for loop in ("relay", "consumer"):
            assert words in wait_until(lambda loop=loop: problem(node, loop))
