"""Which events make a notice, which webhooks get it, and what follows from each attempt to send it."""

import pytest

from tests.domain.history import (
    MANAGER,
    RUN,
    SCHEDULE,
    SMOKE,
    START,
    event,
    finished,
    given,
    paused,
    refused,
    t,
    then,
    workspace,
)
from timekept.domain.grading.events import RunReported
from timekept.domain.grading.grading import Comparison
from timekept.domain.run.events import RunOverdue
from timekept.domain.run.run import Run
from timekept.domain.schedule.events import SchedulePaused
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.workspace.events import WebhookAdded, WebhookRemoved
from timekept.domain.workspace.notices import Notice, notice_of, schedule_of
from timekept.domain.workspace.webhooks import Delivery, SendResult, Webhook

WEBHOOK = Webhook("hook", 10, "acme", "url", "run.failed run.overdue", "secret", START)
DELIVERY = Delivery.new(WEBHOOK, "event-1", 11, "run.failed", START)


def recorded(kind, fields):
    stream = Schedule.stream_of("acme", SCHEDULE) if kind is SchedulePaused else Run.stream_of("acme", RUN)
    return kind(originator_id=stream, originator_version=2, at=START, actor=MANAGER, **fields)


def reported(regressed):
    comparison = regressed is not None and Comparison(
        previous_run_id="earlier",
        regressed=regressed,
        fixed=(),
        unchanged=(),
        policy_changed=False,
        agent_version_changed=False,
    )
    facts = {"agent": "reporter", "status": "completed", "suite": SMOKE, "model_key": "platform"}
    return event(RunReported, **facts, supplied_by=(), verdicts=(), missing=(), comparison=comparison or None)


@pytest.mark.parametrize(
    ("what", "topic", "words"),
    [
        (paused("no_runs_left"), "schedule.paused", "paused. The workspace has no runs left."),
        (finished("failed"), "run.failed", "ended as failed."),
        (finished("failed_to_start", "unreachable"), "run.failed", "could not be reached"),
        (finished("timed_out", "timeout"), "run.failed", "ran past its timeout"),
        (event(RunOverdue, agent="reporter"), "run.overdue", "still going"),
        (reported(["greet", "close"]), "run.regressed", "regressed on 2 of its scenarios"),
    ],
)
def test_what_needs_a_persons_attention_makes_a_notice(what, topic, words):
    notice = notice_of(recorded(*what))
    assert notice.topic == topic
    assert words in notice.message


@pytest.mark.parametrize(
    "what",
    [
        paused("manual"),
        paused("maintenance"),
        finished("completed"),
        finished("cancelled"),
        finished("unconfirmed"),
        reported([]),
        reported(None),
    ],
)
def test_what_people_did_and_what_did_not_fail_makes_no_notice(what):
    assert notice_of(recorded(*what)) is None


def test_a_notice_names_its_subject_the_schedule_the_agent_and_the_workspace():
    notice = notice_of(recorded(*finished("failed")), "nightly")
    assert notice.message.startswith(f'The run {RUN} ("nightly") of reporter in workspace acme')


@pytest.mark.parametrize(
    ("what", "id"), [(paused(), SCHEDULE), (finished(schedule_id=SCHEDULE), SCHEDULE), (finished(), None)]
)
def test_an_event_is_about_its_own_schedule_or_its_runs(what, id):
    assert schedule_of(recorded(*what)) == id


def test_a_workspace_has_at_most_twenty_webhooks():
    uow = given()
    workspace(uow).add_webhook(uow, "twentieth", ["run.failed"], existing=19)
    with refused("webhook_limit_reached"):
        workspace(uow).add_webhook(uow, "one more", ["run.failed"], existing=20)
    then(uow, event(WebhookAdded, webhook_id="twentieth", topics=("run.failed",)))


def test_removing_a_webhook_is_recorded():
    uow = given()
    workspace(uow).remove_webhook(uow, "hook")
    then(uow, event(WebhookRemoved, webhook_id="hook"))


@pytest.mark.parametrize(
    ("topic", "position", "wanted"),
    [("run.failed", 11, True), ("run.failed", 10, False), ("run.regressed", 11, False)],
)
def test_a_webhook_gets_its_own_topics_from_after_its_creation(topic, position, wanted):
    assert WEBHOOK.wants(Notice(topic, ""), position) is wanted


def test_410_disables_the_webhook_and_ends_the_delivery():
    gone = SendResult("http_410")
    assert not WEBHOOK.after(gone, t("01:00")).wants(Notice("run.failed", ""), 11)
    assert DELIVERY.after(gone, t("01:00")).status == "failed"


@pytest.mark.parametrize(("seconds", "until"), [(0, None), (59.5, t("01:01")), (1e9, t("11:00"))])
def test_retry_after_holds_the_webhook_back_for_ten_hours_at_most(seconds, until):
    assert WEBHOOK.after(SendResult("http_429", seconds), t("01:00")).held_until == until


def test_a_shorter_retry_after_does_not_cut_a_hold_short():
    held = WEBHOOK.after(SendResult("http_429", 600), t("01:00"))
    assert held.after(SendResult("http_429", 60), t("01:01")).held_until == t("01:10")


@pytest.mark.parametrize(("now", "until"), [(t("00:30"), t("00:40")), (t("02:59"), t("03:10"))])
def test_a_hold_begins_again_if_the_clock_that_set_it_was_over_a_minute_ahead(now, until):
    assert WEBHOOK.after(SendResult("http_429", 600), t("03:00")).corrected(now).held_until == until


def test_a_deliverys_id_is_fixed_by_the_webhook_and_the_event():
    assert Delivery.new(WEBHOOK, "event-1", 11, "run.failed", t("09:00")).id == DELIVERY.id
    assert Delivery.new(WEBHOOK, "event-2", 11, "run.failed", START).id != DELIVERY.id
    assert Delivery.new(WEBHOOK._replace(id="other"), "event-1", 11, "run.failed", START).id != DELIVERY.id


def test_a_delivery_that_is_accepted_is_done():
    done = DELIVERY.after(SendResult(None), t("01:00"))
    assert (done.status, done.attempts, done.next_at) == ("delivered", 1, None)


@pytest.mark.parametrize(
    ("earlier_attempts", "status", "next_at"),
    [
        (0, "pending", t("01:00:05")),
        (1, "pending", t("01:00:30")),
        (2, "pending", t("01:05")),
        (7, "pending", t("11:00")),
        (8, "failed", None),
    ],
)
def test_a_failed_delivery_waits_longer_each_time_and_ends_with_its_ninth_attempt(
    earlier_attempts, status, next_at
):
    tried = DELIVERY._replace(attempts=earlier_attempts).after(SendResult("http_500"), t("01:00"))
    assert (tried.status, tried.next_at) == (status, next_at)
