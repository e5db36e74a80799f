"""Start now, whose checks and counting a firing shares."""

import pytest

from tests.domain.history import (
    INPUT,
    RUN,
    SMOKE,
    configured,
    created,
    event,
    fired,
    given,
    published,
    refused,
    registered,
    revoked,
    run,
    schedule,
    scheduled,
    spec,
    t,
    then,
    trial,
)
from timekept.domain.agent.events import PolicySaved
from timekept.domain.run.declaring import RunRequest, start_now, start_schedule_now
from timekept.domain.run.events import RunDeclared
from timekept.domain.schedule.events import ScheduleCancelled
from timekept.domain.values import Actor
from timekept.domain.workspace.events import RunsCounted


def start(uow, agent="reporter", **request):
    start_now(uow, "acme", RUN, RunRequest(agent, **request), INPUT)


def test_a_run_is_declared_with_its_input_and_counted_in_the_same_commit():
    uow = given(*trial())
    start(uow)
    then(
        uow,
        event(RunDeclared, charged_to="trial", private=INPUT.stored, schedule_id=None),
        event(RunsCounted, runs={RUN: "trial"}),
    )


@pytest.mark.parametrize("kind", ["person", "api_key"])
def test_a_run_says_which_person_or_key_started_it(kind):
    uow = given(by=Actor(kind=kind, id="17"))
    start(uow)
    then(uow, event(RunDeclared, started_by=kind, started_by_id="17", user_id="17"))


@pytest.mark.parametrize(("asked", "mission_id"), [(None, "acme"), ("audit", "audit")])
def test_the_mission_defaults_to_the_workspaces_id(asked, mission_id):
    uow = given()
    start(uow, mission_id=asked)
    then(uow, event(RunDeclared, mission_id=mission_id))


@pytest.mark.parametrize(("own", "model_key"), [(False, "platform"), (True, "workspace")])
def test_a_run_records_whose_model_key_grades_it(own, model_key):
    uow = given(configured(own_model_key=own))
    start(uow)
    then(uow, event(RunDeclared, model_key=model_key))


def test_a_suite_run_records_the_versions_of_the_policy_and_the_agent_at_that_moment():
    uow = given(published(), event(PolicySaved, policy_version="p1"), registered(version="1.1"))
    start(uow, suite=SMOKE)
    then(uow, event(RunDeclared, suite=SMOKE, scenario_count=3, policy_version="p1", agent_version="1.1"))


@pytest.mark.parametrize(
    ("asked", "agents", "deadline_at"),
    [(300, 600, t("01:05")), (None, 600, t("01:10")), (None, None, t("02:00"))],
)
def test_the_timeout_is_the_one_asked_for_else_the_agents_else_an_hour(asked, agents, deadline_at):
    uow = given(registered(timeout_seconds=agents), now=t("01:00"))
    start(uow, timeout_seconds=asked)
    then(uow, event(RunDeclared, deadline_at=deadline_at))


def test_an_agent_that_does_not_allow_scheduling_can_still_be_started_now():
    uow = given(registered(scheduled_start=False))
    start(uow)
    then(uow, event(RunDeclared))


@pytest.mark.parametrize(
    ("history", "request_", "code"),
    [
        ([], {"agent": "nobody"}, "unknown_agent"),
        ([], {"suite": SMOKE}, "unknown_suite"),
        ([registered(scheduled_start=False, can_start=False)], {}, "cannot_start"),
        ([revoked()], {}, "agent_key_revoked"),
        ([published()], {"suite": SMOKE}, "no_policy"),
        (trial(runs_left=0), {}, "no_runs_left"),
    ],
)
def test_a_run_that_cannot_go_ahead_is_refused_with_the_reason(history, request_, code):
    with refused(code):
        start(given(*history), **request_)


def test_start_now_on_a_schedule_takes_its_values_and_goes_ahead_unnoticed_while_its_run_is_open():
    uow = given(
        created(spec(mission_id="audit")),
        fired(t("01:00"), t("02:00")),
        scheduled(t("01:00")),
        now=t("01:05"),
    )
    start_schedule_now(uow, schedule(uow), "run-01")
    then(
        uow,
        event(
            RunDeclared,
            mission_id="audit",
            input_from=schedule(uow).stream,
            started_by="person",
            schedule_id=None,
        ),
    )


def test_start_now_on_a_replaced_schedule_is_refused():
    uow = given(created(), event(ScheduleCancelled, replaced_by="successor"), created(id="successor"))
    with refused("schedule_replaced", "replaced by successor."):
        start_schedule_now(uow, schedule(uow), RUN)


def test_a_runs_input_is_kept_with_the_run_unless_it_is_a_schedules():
    uow = given(created())
    start(uow)
    start_schedule_now(uow, schedule(uow), "run-01")
    assert (run(uow).input_from, run(uow, "run-01").input_from) == (run(uow).stream, schedule(uow).stream)
