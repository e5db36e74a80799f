"""A wrong clock, an outage or a bug of ours costs a receiver no delivery."""

from datetime import timedelta

import pytest

from tests.support.fake_agent import UNREACHABLE, reply
from tests.webhooks.receiver import Receiver, fail_a_run
from timekept.adapters.outbound.transport import Reply
from timekept.application.errors import Unavailable

AHEAD = pytest.mark.parametrize(
    "ahead", [timedelta(minutes=3), timedelta(days=365), timedelta(hours=2)], ids=["3 min", "a year", "2 h"]
)


def problem(world):
    loops = world.admin.get("/v1/status")["loops"]
    return next(loop["problem"] for loop in loops if loop["name"] == "deliveries")


def outcomes(receiver):
    return [(each["status"], each["attempts"]) for each in receiver.deliveries()]


@AHEAD
@pytest.mark.parametrize(("answer", "wait"), [(UNREACHABLE, 5), (Reply(503, b"", "40"), 40)])
def test_a_delivery_put_off_under_a_clock_that_ran_ahead_waits_no_longer_than_it_was_meant_to(
    world, team, ahead, answer, wait
):
    receiver = Receiver(team)
    receiver.answer = answer
    world.clock.set(world.clock() + ahead)
    fail_a_run(team)
    world.wait(2)
    receiver.answer = reply({})
    world.clock.set(world.clock() - ahead)

    world.wait(wait - 3)
    assert outcomes(receiver) == [("pending", 1)]
    world.wait(6)
    assert outcomes(receiver) == [("delivered", 2)]


@AHEAD
def test_deliveries_queued_or_under_way_while_the_clock_ran_ahead_go_once_it_is_back(world, team, ahead):
    receiver = Receiver(team)
    receiver.delay = 10
    world.clock.set(world.clock() + ahead)
    fail_a_run(team)
    fail_a_run(team)
    world.wait(2)
    world.crash()
    receiver.delay = 0
    world.clock.set(world.clock() - ahead)
    world.start()
    world.wait(3)
    assert [status for status, _ in outcomes(receiver)] == ["delivered"] * 2


def test_a_delivery_that_this_node_cannot_prepare_keeps_its_tries_and_is_free_for_another(
    world, team, monkeypatch
):
    def unavailable(*_):
        raise Unavailable("It cannot be read here.")

    receiver = Receiver(team)
    team.schedule()
    monkeypatch.setattr(world.service.app, "event_at", unavailable)
    team.register(scheduled_start=False)
    world.wait(70)
    assert outcomes(receiver) == [("pending", 0)]
    assert problem(world) == "It cannot be read here."

    world.crash()
    world.start()
    world.wait(1)
    assert outcomes(receiver) == [("delivered", 1)]


@pytest.mark.parametrize("bug", [AttributeError, KeyError])
@pytest.mark.parametrize("place", ["_body", "_signed_headers"])
def test_a_bug_shows_in_the_status_until_it_is_gone_and_costs_no_try(world, team, monkeypatch, place, bug):
    def broken(*_):
        raise bug

    receiver = Receiver(team)
    with monkeypatch.context() as patch:
        patch.setattr(f"timekept.adapters.webhooks.sender.{place}", broken)
        fail_a_run(team)
        world.wait(20)
        assert problem(world) == bug.__name__
        assert world.admin.request("GET", "/readyz").status_code == 503
    world.wait(15)
    assert (problem(world), outcomes(receiver)) == (None, [("delivered", 1)])


def test_a_bug_with_one_webhook_delays_no_other_and_ends_with_its_removal(world, team):
    unlucky, other = Receiver(team), Receiver(team)
    unlucky.answer = "neither a reply nor a failure"
    for _ in range(2):
        fail_a_run(team)
        world.wait(4)
    assert (problem(world), len(other.requests)) == ("AttributeError", 2)
    team.manager.ok("DELETE", f"webhooks/{unlucky.id}")
    world.wait(17)
    assert problem(world) is None


def test_a_delivery_that_an_earlier_release_left_pending_is_sent(world, team):
    receiver = Receiver(team)
    receiver.answer = UNREACHABLE
    fail_a_run(team)
    world.wait(2)
    world.sql("DELETE FROM tickets")
    world.sql("DROP INDEX stored_events_workspace")
    world.crash()
    receiver.answer = reply({})
    world.start()
    world.wait(6)
    assert outcomes(receiver) == [("delivered", 2)]
