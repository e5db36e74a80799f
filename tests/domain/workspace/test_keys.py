"""What the holder of each kind of key may do."""

import pytest

from tests.domain.history import START, agent, event, given, refused, revoked, then, workspace
from timekept.domain.workspace.events import KeyIssued
from timekept.domain.workspace.keys import ApiKey, Caller, key_hash

ADMIN, MONITOR = Caller("admin-key", "admin"), Caller("monitor-key", "monitor")


def holder(role, key="key", person=None):
    return ApiKey(key, 1, key_hash("secret"), "acme", role, person, START).holder


def test_the_log_records_a_keys_role_and_person():
    uow = given()
    workspace(uow).issue_key(uow, "key", "manager", "p-17")
    then(uow, event(KeyIssued, key_id="key", role="manager", person="p-17"))


def test_revoking_a_key_bars_the_agents_that_it_registered():
    uow = given()
    workspace(uow).revoke_key(uow, "agent-key")
    then(uow, revoked("agent-key"))
    assert agent(uow).is_revoked(uow)


@pytest.mark.parametrize(
    ("caller", "actor"),
    [
        (holder("manager", person="p-17"), "person:p-17"),
        (holder("manager"), "api_key:key"),
        (holder("agent", person="p-17"), "agent:key"),
    ],
)
def test_a_key_acts_as_its_person_unless_it_has_none_or_is_an_agents(caller, actor):
    assert str(caller.actor) == actor


@pytest.mark.parametrize(
    ("caller", "may"),
    [
        (holder("agent", "agent-key"), True),
        (holder("manager"), True),
        (ADMIN, True),
        (holder("agent", "other-key"), False),
        (holder("viewer"), False),
    ],
)
def test_only_the_agents_own_key_a_manager_and_the_admin_report_on_its_runs(caller, may):
    assert caller.may_report_for(agent(given())) is may


def test_a_role_passes_where_it_is_named_and_the_admin_everywhere():
    holder("viewer").require("manager", "viewer")
    ADMIN.require("agent")
    with refused("forbidden", "needs a manager key; yours is an agent key"):
        holder("agent").require("manager")


def test_only_the_admin_passes_where_no_role_is_named():
    ADMIN.require()
    with refused("forbidden", "needs the admin key"):
        holder("manager").require()


def test_another_workspace_looks_like_one_that_does_not_exist_except_to_the_admin():
    holder("manager").require_workspace("acme")
    ADMIN.require_workspace("globex")
    with refused("not_found"):
        holder("manager").require_workspace("globex")


def test_a_monitor_key_opens_no_workspace():
    with refused("forbidden", "monitor key"):
        MONITOR.require_workspace("acme")
