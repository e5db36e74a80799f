"""The clock's decision about each occurrence."""

from datetime import timedelta

import pytest

from tests.domain.history import (
    RUN,
    SCHEDULE,
    SMOKE,
    UNKNOWN_ZONE,
    created,
    declared,
    event,
    every,
    finished,
    fired,
    given,
    once,
    paused,
    published,
    registered,
    revoked,
    schedule,
    scheduled,
    spec,
    started,
    t,
    then,
    then_nothing,
    trial,
)
from timekept.domain.agent.events import PolicySaved
from timekept.domain.ids import occurrence_run_id
from timekept.domain.run.events import RunDeclared, RunFinished
from timekept.domain.schedule.events import (
    ScheduleCancelled,
    ScheduleCompleted,
    ScheduleFired,
    ScheduleMissed,
    SchedulePaused,
    ScheduleSkipped,
)
from timekept.domain.schedule.firing import MAX_OVERLAP_CHECK, decide_due
from timekept.domain.values import CLOCK, Actor, SuiteRef
from timekept.domain.workspace.events import RunsCounted, SlotFreed


def decide(uow, *ids, checked=()):
    return decide_due(uow, [schedule(uow, id).stream for id in ids or [SCHEDULE]], checked)


def first_run(*then_came, wanted=None, deadline_at=None):
    """A schedule that fired at 01:00, and what became of that run. By default it may last a day."""
    declaration = scheduled(t("01:00"), deadline_at=deadline_at or t("01:00", day=2), timeout_seconds=86400)
    return created(wanted), fired(t("01:00"), t("02:00")), declaration, *then_came


def test_nothing_fires_before_its_time():
    uow = given(created(), now=t("00:59:59.999999"))
    decide(uow)
    then_nothing(uow)


def test_a_due_occurrence_fires_and_declares_its_run_in_the_same_commit():
    uow = given(created(), now=t("01:00"), by=CLOCK)
    decide(uow)
    run_id = occurrence_run_id(SCHEDULE, t("01:00"))
    then(
        uow,
        event(ScheduleFired, due_at=t("01:00"), next_due_at=t("02:00"), run_id=run_id),
        event(RunDeclared, id=run_id, due_at=t("01:00"), started_by="schedule", started_by_id=SCHEDULE),
    )


def test_a_scheduled_run_has_the_schedules_input_and_acts_for_whoever_made_it():
    uow = given(created(actor=Actor(kind="api_key", id="key-7")), now=t("01:00"), by=CLOCK)
    decide(uow)
    then(
        uow,
        event(ScheduleFired),
        event(RunDeclared, user_id="key-7", input_from=f"acme/schedule/{SCHEDULE}", private=None),
    )


def test_the_run_id_differs_for_any_other_occurrence_or_schedule():
    assert len({occurrence_run_id(id, at) for id in ("a", "b") for at in (t("01:00"), t("02:00"))}) == 4


def test_an_occurrence_fires_only_once():
    uow = given(*first_run(finished()), now=t("01:00"))
    decide(uow)
    then_nothing(uow)


def test_a_late_firing_keeps_the_cadence():
    uow = given(created(spec(every(600)), next_due_at=t("00:40")), now=t("00:47"))
    decide(uow)
    then(uow, event(ScheduleFired, due_at=t("00:40"), next_due_at=t("00:50")), event(RunDeclared))


@pytest.mark.parametrize("ending", [paused(), event(ScheduleCancelled)])
def test_a_paused_or_cancelled_schedule_decides_nothing(ending):
    uow = given(created(), ending, now=t("03:00"))
    decide(uow)
    then_nothing(uow)


def test_after_an_outage_the_latest_time_fires_and_the_earlier_ones_are_one_missed_span():
    uow = given(created(), now=t("05:20"))
    decide(uow)
    then(
        uow,
        event(ScheduleMissed, due_at=t("01:00"), until=t("04:00")),
        event(ScheduleFired, due_at=t("05:00"), next_due_at=t("06:00")),
        event(RunDeclared),
    )


def test_a_once_fires_however_late_and_is_then_completed_and_frees_its_slot():
    uow = given(created(spec(once(t("01:00")))), now=t("09:00", day=5))
    decide(uow)
    then(
        uow,
        event(ScheduleFired, due_at=t("01:00"), next_due_at=None),
        event(RunDeclared),
        event(ScheduleCompleted, reason="no_time_left"),
        event(SlotFreed, schedule_id=SCHEDULE),
    )


def test_an_outage_across_ends_at_fires_the_last_time_which_may_be_ends_at_itself():
    uow = given(created(spec(ends_at=t("03:00"))), now=t("09:00"))
    decide(uow)
    then(
        uow,
        event(ScheduleMissed, until=t("02:00")),
        event(ScheduleFired, due_at=t("03:00")),
        event(RunDeclared),
        event(ScheduleCompleted),
        event(SlotFreed),
    )


def test_the_firing_that_reaches_max_runs_completes_the_schedule():
    uow = given(*first_run(finished(), wanted=spec(max_runs=2)), now=t("02:00"))
    decide(uow)
    then(
        uow,
        event(ScheduleFired),
        event(RunDeclared),
        event(ScheduleCompleted, reason="max_runs_reached"),
        event(SlotFreed),
    )


def test_neither_a_miss_nor_a_skip_counts_toward_max_runs():
    uow = given(*first_run(wanted=spec(max_runs=2)), now=t("05:30"))
    decide(uow)
    then(uow, event(ScheduleMissed), event(ScheduleSkipped, due_at=t("05:00")))


def test_a_schedule_whose_last_time_is_skipped_is_completed_too():
    uow = given(*first_run(wanted=spec(ends_at=t("02:00"))), now=t("02:00"))
    decide(uow)
    then(uow, event(ScheduleSkipped), event(ScheduleCompleted), event(SlotFreed))


def test_a_spread_run_waits_for_its_offset():
    uow = given(created(spec(spread_seconds=600), offset_ms=90_000), now=t("01:01:29"))
    decide(uow)
    then_nothing(uow)


def test_a_spread_run_keeps_its_due_time_and_its_timeout_counts_from_its_start():
    uow = given(created(spec(spread_seconds=600), offset_ms=90_000), now=t("01:01:30"))
    decide(uow)
    then(
        uow,
        event(ScheduleFired, due_at=t("01:00")),
        event(RunDeclared, due_at=t("01:00"), start_at=t("01:01:30"), deadline_at=t("02:01:30")),
    )


@pytest.mark.parametrize(("now", "deadline_at"), [(t("01:01"), t("01:10")), (t("01:01:01"), t("01:11:01"))])
def test_the_timeout_counts_from_the_due_time_unless_the_firing_is_over_a_minute_late(now, deadline_at):
    uow = given(created(spec(timeout_seconds=600)), now=now)
    decide(uow)
    then(uow, event(ScheduleFired), event(RunDeclared, deadline_at=deadline_at))


def test_a_date_is_excluded_by_the_calendars_own_zone():
    tokyo = {"kind": "cron", "expression": "0 1 * * *", "timezone": "Asia/Tokyo"}
    uow = given(
        created(spec(tokyo, exclude={"dates": ["2027-03-02"]}), next_due_at=t("16:00")), now=t("16:00")
    )
    decide(uow)
    then(uow, event(ScheduleSkipped, reason="excluded_date", next_due_at=t("16:00", day=2)))


def test_a_public_holiday_is_skipped_by_name():
    uow = given(
        created(spec(exclude={"holidays": "DE"}), next_due_at=t("06:00", day=26)), now=t("06:00", day=26)
    )
    decide(uow)
    then(uow, event(ScheduleSkipped, reason="public_holiday", holiday="Good Friday"))


def test_an_occurrence_is_skipped_while_the_agents_key_is_revoked():
    uow = given(created(), revoked(), now=t("01:00"))
    decide(uow)
    then(uow, event(ScheduleSkipped, reason="agent_key_revoked", next_due_at=t("02:00")))


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        ([created(), *trial(runs_left=0)], "no_runs_left"),
        ([created(spec(suite=SMOKE)), published()], "no_policy"),
        ([created(), registered(scheduled_start=False)], "capability_withdrawn"),
        ([created(spec(UNKNOWN_ZONE))], "calendar_unusable"),
    ],
)
def test_a_schedule_that_cannot_run_pauses_at_that_occurrence_and_says_why(history, reason):
    uow = given(*history, now=t("01:00"))
    decide(uow)
    then(uow, event(SchedulePaused, reason=reason, due_at=t("01:00")))


def test_two_schedules_that_are_due_together_do_not_both_get_the_last_run():
    uow = given(*trial(runs_left=1), created(), created(id="second"), now=t("01:00"))
    decide(uow, SCHEDULE, "second")
    then(
        uow,
        event(ScheduleFired, id=SCHEDULE),
        event(RunDeclared, charged_to="trial"),
        event(SchedulePaused, id="second", reason="no_runs_left"),
        event(RunsCounted, runs={occurrence_run_id(SCHEDULE, t("01:00")): "trial"}),
    )


def test_a_schedule_stays_on_its_suite_version_and_takes_the_policy_of_the_moment():
    uow = given(
        published(),
        created(spec(suite=SMOKE)),
        event(PolicySaved, policy_version="p2"),
        published(["greet"], SuiteRef(name="smoke", version="2")),
        now=t("01:00"),
    )
    decide(uow)
    then(uow, event(ScheduleFired), event(RunDeclared, suite=SMOKE, scenario_count=3, policy_version="p2"))


def test_an_agent_with_a_sync_action_is_asked_about_the_previous_run_before_any_decision():
    uow = given(*first_run(started()), now=t("02:00"))
    [check] = decide(uow)
    then_nothing(uow)
    assert (check.run.id, check.key) == (RUN, occurrence_run_id(SCHEDULE, t("02:00")))


def test_an_occurrence_is_skipped_if_the_previous_run_is_still_going_once_the_agent_was_asked():
    uow = given(*first_run(started()), now=t("02:00"))
    assert decide(uow, checked=[occurrence_run_id(SCHEDULE, t("02:00"))]) == []
    then(
        uow, event(ScheduleSkipped, reason="previous_run_active", blocking_run_id=RUN, next_due_at=t("03:00"))
    )


def test_an_answer_for_an_earlier_occurrence_does_not_stand_for_this_one():
    uow = given(*first_run(started()), now=t("03:00"))
    [check] = decide(uow, checked=[occurrence_run_id(SCHEDULE, t("02:00"))])
    assert check.occurrence.due_at == t("03:00")


def test_the_wait_for_an_answer_ends_before_the_next_occurrence():
    uow = given(*first_run(started()), now=t("02:59:55"))
    [check] = decide(uow)
    assert check.time_left(uow.now) == timedelta(seconds=4)


@pytest.mark.parametrize(
    "then_came",
    [[], [started(basis="news")], [started(), registered(sync_action=None)]],
    ids=["only declared", "start call still open", "no sync action"],
)
def test_a_previous_run_that_cannot_be_asked_about_causes_a_skip_at_once(then_came):
    uow = given(*first_run(*then_came), now=t("02:00"))
    assert decide(uow) == []
    then(uow, event(ScheduleSkipped, reason="previous_run_active"))


def test_a_run_of_start_now_causes_no_skip():
    uow = given(created(), declared(), started(), now=t("01:00"))
    decide(uow)
    then(uow, event(ScheduleFired), event(RunDeclared, previous_run_id=None))


@pytest.mark.parametrize(("confirmed", "named"), [(True, None), (False, RUN)])
def test_a_firing_names_a_previous_run_whose_end_the_agent_did_not_confirm(confirmed, named):
    uow = given(*first_run(started(), finished("timed_out", confirmed=confirmed)), now=t("02:00"))
    decide(uow)
    then(uow, event(ScheduleFired, unconfirmed_run_id=named), event(RunDeclared, previous_run_id=RUN))


@pytest.mark.parametrize(
    "then_came", [[], [started(), registered(sync_action=None)], [started(), registered(can_stop=False)]]
)
def test_a_timeout_that_needs_a_call_is_waited_for_before_the_decision(then_came):
    uow = given(*first_run(*then_came, deadline_at=t("02:00")), now=t("02:00"))
    assert [check.run.id for check in decide(uow)] == [RUN]
    then_nothing(uow)


def test_an_hourly_schedule_fires_hourly_on_an_agent_that_can_be_neither_asked_nor_stopped():
    history = first_run(started(), wanted=spec(on_failure="pause"), deadline_at=t("02:00"))
    uow = given(registered(sync_action=None, can_stop=False), *history, now=t("02:00"))
    decide(uow)
    then(
        uow,
        event(RunFinished, id=RUN, status="unconfirmed"),
        event(ScheduleFired, unconfirmed_run_id=RUN),
        event(RunDeclared),
    )


def test_a_run_taken_over_from_an_agent_whose_key_is_revoked_is_settled_without_a_call():
    uow = given(
        registered("other", key="other-key"),
        declared(),
        started(),
        created(spec(agent="other"), last_run_id=RUN, next_due_at=t("02:00")),
        revoked(),
        now=t("02:00"),
    )
    assert decide(uow) == []
    then(
        uow,
        event(RunFinished, reason="agent_key_revoked"),
        event(ScheduleFired),
        event(RunDeclared, agent="other"),
    )


def test_the_wait_for_an_answer_is_not_cut_short_at_a_schedules_last_time():
    uow = given(*first_run(started(), wanted=spec(ends_at=t("02:00"))), now=t("02:00"))
    [check] = decide(uow)
    assert check.time_left(uow.now) > MAX_OVERLAP_CHECK


def test_a_missed_span_is_recorded_once_though_the_latest_time_is_still_undecided():
    span = event(ScheduleMissed, at=t("05:20"), due_at=t("01:00"), until=t("04:00"), next_due_at=t("05:00"))
    uow = given(created(), span, now=t("05:20"))
    decide(uow)
    then(uow, event(ScheduleFired, due_at=t("05:00")), event(RunDeclared))
