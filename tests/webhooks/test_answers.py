"""What a receiver can ask of us: to stop, or to wait."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.cli.terminal import Terminal
from tests.events.live import Space
from tests.support.deployment import log_lines
from tests.support.fake_agent import UNREACHABLE, reply
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import wait_until
from tests.support.world import ADMIN_KEY
from tests.webhooks.receiver import Receiver, fail_a_run
from timekept.adapters.outbound.transport import Reply


def test_410_disables_the_webhook_and_ends_its_deliveries(world, team):
    gone, other = Receiver(team), Receiver(team)
    gone.answer = UNREACHABLE
    fail_a_run(team)
    world.wait(2)
    gone.answer = reply({}, 410)
    fail_a_run(team)
    world.wait(2)
    ended = [(each["status"], each["problem"], each["next_at"]) for each in gone.deliveries()]
    fail_a_run(team)
    world.wait(40)

    assert (len(gone.requests), len(other.requests), len(gone.deliveries())) == (2, 3, 2)
    assert ended == [("failed", "http_410", None), ("failed", "webhook_disabled", None)]
    disabled = {each["id"]: bool(each["disabled_at"]) for each in team.manager.items("webhooks")}
    assert disabled == {gone.id: True, other.id: False}


def test_a_delivery_that_was_queued_as_the_webhook_was_disabled_is_not_sent(world, team):
    receiver = Receiver(team)
    receiver.answer = UNREACHABLE
    fail_a_run(team)
    world.wait(2)
    world.sql("UPDATE webhooks SET disabled_at = 1")
    world.wait(6)
    assert len(receiver.requests) == 1
    assert [(each["status"], each["problem"]) for each in receiver.deliveries()] == [
        ("failed", "webhook_disabled")
    ]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("Mon, 01 Mar 2027 00:40:00 GMT", 600),
        ("Monday, 01-Mar-27 00:40:00 GMT", 600),
        ("Mon Mar  1 00:40:00 2027", 600),
        ("9" * 5000, 36_000),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 36_000),
        ("Mon, 01 Mar 2021 00:40:00 GMT", 5),
        ("Mon, 01 Mar 99999999999999999999 00:40:00 GMT", 5),
        *((useless, 5) for useless in ("1", "0", "-60", "", "soon", "nan", "²")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_retry_after_puts_the_next_try_off_by_at_most_ten_hours(world, team, header, seconds):
    receiver = Receiver(team)
    receiver.answer = Reply(503, b"", header)
    fail_a_run(team)
    world.wait(2)
    next_at = datetime.fromisoformat(receiver.deliveries()[0]["next_at"])
    assert (next_at - receiver.requests[0]["at"]).total_seconds() == pytest.approx(seconds, abs=2)


def test_retry_after_holds_back_that_webhooks_other_deliveries_across_a_restart(world, team):
    busy, other = Receiver(team), Receiver(team)
    busy.answer = Reply(429, b"", "100")
    runs = [fail_a_run(team), fail_a_run(team)]
    world.wait(2)
    busy.answer = reply({})
    world.crash()
    world.start()
    runs.append(fail_a_run(team))
    world.wait(95)
    assert (len(busy.requests), len(other.requests)) == (1, 3)
    assert len({each["next_at"] for each in busy.deliveries()}) == 1

    world.wait(6)
    assert sorted(request["data"]["event"]["subject"] for request in busy.requests[1:]) == sorted(runs)
    assert sorted((each["status"], each["attempts"]) for each in busy.deliveries()) == [
        ("delivered", attempts) for attempts in (1, 1, 2)
    ]


def test_a_real_service_obeys_real_receivers_and_shows_it():
    with (
        Node() as node,
        MockEndpoint(lambda _: (410, {}, [])) as gone,
        MockEndpoint(lambda _: (429, {"retry-after": "7200"}, [])) as busy,
    ):
        space = Space(node, "acme")
        cli = Terminal(URL=node.url, KEY=ADMIN_KEY, WORKSPACE="acme")
        gone_id, busy_id = (space.post("webhooks", {"url": each.url})["id"] for each in (gone, busy))
        space.schedule()
        space.register(scheduled_start=False)

        def tried(id):
            return [each for each in cli.json("webhook deliveries", id)["items"] if each["problem"]]

        (put_off,) = wait_until(lambda: tried(busy_id))
        assert datetime.fromisoformat(put_off["next_at"]) > datetime.now(UTC) + timedelta(hours=1)
        wait_until(lambda: tried(gone_id) and "webhook disabled" in node.output)
        assert [line["webhook_id"] for line in log_lines(node) if "disabled" in line["event"]] == [gone_id]
        assert cli("webhook list").count("disabled (410 Gone)") == 1
