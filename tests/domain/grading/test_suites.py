"""Publishing a version of a suite."""

from tests.domain.history import SMOKE, event, given, published, refused, then
from timekept.domain.grading.suite import Suite, SuitePublished, scenarios_of
from timekept.domain.values import SuiteRef


def test_a_new_version_is_published_beside_the_old_one():
    uow, second = given(published()), SuiteRef(name="smoke", version="2")
    Suite.publish(uow, "acme", second, ["greet"])
    then(uow, event(SuitePublished, suite=second, scenarios=("greet",)))
    assert scenarios_of(uow, "acme", SMOKE) == ("greet", "refund", "close")


def test_a_published_version_never_changes():
    with refused("suite_version_exists"):
        Suite.publish(given(published()), "acme", SMOKE, ["other"])


def test_a_scenario_is_listed_only_once():
    with refused("invalid_input", "'greet' is listed more than once"):
        Suite.publish(given(), "acme", SMOKE, ["greet", "close", "greet"])


def test_a_suite_needs_a_workspace_that_exists():
    with refused("not_found", "globex"):
        Suite.publish(given(), "globex", SMOKE, ["greet"])
