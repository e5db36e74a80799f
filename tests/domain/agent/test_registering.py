"""What a registration says, and who may send it."""

from tests.domain.history import (
    SCHEDULE,
    agent,
    capabilities,
    created,
    event,
    given,
    paused,
    refused,
    registered,
    revoked,
    schedule,
    then,
    then_nothing,
    workspace,
)
from timekept.domain.agent.events import AgentRegistered, Contact, PolicySaved
from timekept.domain.agent.registering import Registration, register
from timekept.domain.schedule.events import SchedulePaused

CONTACT = Contact(name="Reporter", endpoint="https://agent.example/a2a")


def send(uow, slug="reporter", key="agent-key", schedules=(), **changes):
    register(
        uow,
        "acme",
        Registration(slug, capabilities(**changes), "2.0", CONTACT),
        key_id=key,
        key_is_live=lambda id: id not in workspace(uow).revoked_keys,
        live_schedules=lambda _: [schedule(uow, id).stream for id in schedules],
    )


def test_a_first_registration_gives_the_slug_to_its_key():
    uow = given()
    send(uow, "newcomer", key="other-key")
    then(uow, event(AgentRegistered, id="newcomer", owner_key_id="other-key", private=CONTACT))


def test_the_newest_registration_is_the_truth():
    uow = given()
    send(uow, can_stop=False)
    assert (agent(uow).capabilities, agent(uow).agent_version, agent(uow).contact) == (
        capabilities(can_stop=False),
        "2.0",
        CONTACT,
    )


def test_allowing_scheduling_without_the_action_job_start_is_refused():
    with refused("invalid_input", "job.start"):
        send(given(), can_start=False)


def test_a_slug_belongs_to_the_key_that_registered_it():
    with refused("slug_taken", "agent-key"):
        send(given(), key="other-key")


def test_another_key_can_take_the_slug_once_the_first_is_revoked():
    uow = given(revoked())
    send(uow, key="other-key")
    then(uow, event(AgentRegistered, owner_key_id="other-key"))
    assert not agent(uow).is_revoked(uow)


def test_revoking_another_key_leaves_the_agent_alone():
    uow = given(revoked("other-key"))
    assert not agent(uow).is_revoked(uow)


def test_a_restart_changes_nothing_about_schedules():
    uow = given(created())
    send(uow, schedules=[SCHEDULE])
    then(uow, event(AgentRegistered))


def test_withdrawing_the_capability_pauses_the_active_schedules_and_no_others():
    uow = given(created(), created(id="held"), paused(id="held"))
    send(uow, schedules=[SCHEDULE, "held"], scheduled_start=False)
    then(uow, event(AgentRegistered), event(SchedulePaused, id=SCHEDULE, reason="capability_withdrawn"))


def test_allowing_scheduling_again_resumes_nothing():
    uow = given(created(), registered(scheduled_start=False), paused("capability_withdrawn"))
    send(uow, schedules=[SCHEDULE])
    then(uow, event(AgentRegistered))


def test_a_new_policy_version_is_saved():
    uow = given(event(PolicySaved, policy_version="p1"))
    agent(uow).save_policy(uow, "p2")
    then(uow, event(PolicySaved, policy_version="p2"))


def test_saving_the_same_policy_version_changes_nothing():
    uow = given(event(PolicySaved, policy_version="p1"))
    agent(uow).save_policy(uow, "p1")
    then_nothing(uow)
