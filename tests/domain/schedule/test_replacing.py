"""What a successor takes over, and what becomes of commands on its predecessor."""

import pytest

from tests.domain.history import (
    INPUT,
    RUN,
    SCHEDULE,
    configured,
    created,
    event,
    every,
    fired,
    given,
    once,
    paused,
    refused,
    registered,
    schedule,
    spec,
    t,
    then,
)
from timekept.domain.schedule import commands
from timekept.domain.schedule.events import (
    ScheduleCancelled,
    ScheduleCreated,
    SchedulePaused,
    ScheduleSkipped,
)
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.values import Actor
from timekept.domain.workspace.events import SlotTaken

FIRED_AT_ONE = fired(t("01:00"), t("02:00"))


def replace(uow, wanted):
    commands.replace(uow, schedule(uow), "successor", wanted, INPUT)


def test_replace_links_the_two_and_needs_no_free_slot():
    uow = given(configured(schedule_limit=1), created(), event(SlotTaken, schedule_id=SCHEDULE))
    replace(uow, spec(name="new"))
    then(
        uow,
        event(ScheduleCancelled, replaced_by="successor"),
        event(ScheduleCreated, id="successor", replaces=SCHEDULE, terms=spec(name="new")),
    )


def test_replace_first_records_what_is_due_but_undecided():
    uow = given(created(), now=t("01:00"))
    replace(uow, spec())
    then(
        uow,
        event(ScheduleSkipped, due_at=t("01:00"), reason="schedule_replaced"),
        event(ScheduleCancelled),
        event(ScheduleCreated, next_due_at=t("02:00")),
    )


def test_a_successor_never_fires_in_the_past():
    uow = given(created(spec({"kind": "daily", "hour": 23}), next_due_at=t("23:00")), now=t("12:00"))
    replace(uow, spec({"kind": "daily", "hour": 5}))
    then(uow, event(ScheduleCancelled), event(ScheduleCreated, next_due_at=t("05:00", day=2)))


def test_a_successor_takes_over_a_pause_with_who_made_it_and_when():
    first = Actor(kind="person", id="first")
    uow = given(created(), paused("maintenance", at=t("00:40"), actor=first), now=t("02:30"))
    replace(uow, spec())
    then(
        uow,
        event(ScheduleCancelled),
        event(ScheduleCreated),
        event(SchedulePaused, id="successor", reason="maintenance", paused_at=t("00:40"), paused_by=first),
    )
    assert (schedule(uow, "successor").paused_at, schedule(uow, "successor").paused_by) == (t("00:40"), first)


def test_a_successor_takes_over_the_last_run():
    uow = given(created(), FIRED_AT_ONE, now=t("01:05"))
    replace(uow, spec())
    then(uow, event(ScheduleCancelled), event(ScheduleCreated, last_run_id=RUN))


def test_a_time_that_has_fired_does_not_fire_for_the_successor_after_a_small_step_back():
    uow = given(created(), FIRED_AT_ONE, now=t("00:59:55"))
    replace(uow, spec())
    then(
        uow,
        event(ScheduleCancelled),
        event(ScheduleCreated, decided_until=t("01:00"), next_due_at=t("02:00")),
    )


def test_a_successor_whose_only_time_has_fired_is_refused():
    uow = given(created(), FIRED_AT_ONE, now=t("00:59:55"))
    with refused("invalid_input", "already decided"):
        replace(uow, spec(once(t("01:00"))))


@pytest.mark.parametrize(("max_runs", "runs_left"), [(3, 2), (5, 5), (None, None)])
def test_the_count_of_runs_goes_on_only_toward_an_unchanged_limit(max_runs, runs_left):
    uow = given(created(spec(max_runs=3)), FIRED_AT_ONE, now=t("01:05"))
    replace(uow, spec(max_runs=max_runs))
    assert schedule(uow, "successor").runs_left == runs_left


@pytest.mark.parametrize(("seconds", "next_due_at"), [(600, t("00:40")), (900, t("00:52"))])
def test_an_interval_starts_afresh_only_if_it_changes(seconds, next_due_at):
    uow = given(created(spec(every(600)), next_due_at=t("00:40")), now=t("00:37"))
    replace(uow, spec(every(seconds), name="renamed"))
    then(uow, event(ScheduleCancelled), event(ScheduleCreated, next_due_at=next_due_at))


def test_a_spread_that_is_left_alone_keeps_its_offset():
    uow = given(created(spec(spread_seconds=600), offset_ms=1234))
    replace(uow, spec(spread_seconds=600, name="renamed"))
    then(uow, event(ScheduleCancelled), event(ScheduleCreated, offset_ms=1234))


@pytest.mark.parametrize("pause", [[], [paused()]])
def test_a_schedule_cannot_move_to_an_agent_that_does_not_allow_scheduling(pause):
    uow = given(created(), *pause, registered("shy", scheduled_start=False))
    with refused("not_schedulable"):
        replace(uow, spec(agent="shy"))


def test_a_paused_schedule_can_be_replaced_while_its_own_agent_does_not_allow_scheduling():
    uow = given(created(), registered(scheduled_start=False), paused("capability_withdrawn"))
    replace(uow, spec(name="renamed"))
    then(uow, event(ScheduleCancelled), event(ScheduleCreated), event(SchedulePaused))


def test_a_cancelled_schedule_cannot_be_replaced():
    with refused("schedule_cancelled"):
        replace(given(created(), event(ScheduleCancelled)), spec())


@pytest.mark.parametrize("command", [Schedule.pause, Schedule.resume, Schedule.cancel])
def test_a_command_on_a_replaced_schedule_is_refused_and_names_its_successors(command):
    uow = given(
        created(),
        event(ScheduleCancelled, replaced_by="second"),
        created(id="second"),
        event(ScheduleCancelled, id="second", replaced_by="third"),
        created(id="third"),
    )
    with refused("schedule_replaced", "replaced by second, and since then by third"):
        command(schedule(uow), uow)
