"""A published version of a test suite. It never changes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar

from timekept.domain.aggregate import Aggregate, Event
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import SuiteRef
from timekept.domain.workspace.workspace import Workspace

MAX_SCENARIOS = 10_000


def suite_id(suite: SuiteRef) -> str:
    return sha256(f"{suite.name}\n{suite.version}".encode()).hexdigest()[:32]


@dataclass(slots=True)
class Suite(Aggregate):
    KIND: ClassVar[str] = "suite"

    scenarios: tuple[str, ...]

    @classmethod
    def publish(cls, uow: UnitOfWork, workspace: str, ref: SuiteRef, scenarios: Sequence[str]) -> None:
        Workspace.get(uow, workspace)
        if repeated := [scenario for scenario, count in Counter(scenarios).items() if count > 1]:
            raise Invalid("scenarios", f"{repeated[0]!r} is listed more than once")
        if uow.find(cls, workspace, suite_id(ref)):
            message = (
                f"Version {ref.version!r} of {ref.name!r} is published and cannot change. Use a new version."
            )
            raise Refusal("suite_version_exists", message)
        uow.create(Suite, workspace, suite_id(ref), SuitePublished, suite=ref, scenarios=scenarios)


class SuitePublished(Event[Suite]):
    """A version of a suite was published."""

    TOPIC = "suite.published"
    suite: SuiteRef
    scenarios: tuple[str, ...]

    def derived(self) -> dict[str, Any]:
        return {}


def scenarios_of(uow: UnitOfWork, workspace: str, ref: SuiteRef | None) -> tuple[str, ...]:
    """Empty without a suite. Refuses one that is not published."""
    if ref is None:
        return ()
    if suite := uow.find(Suite, workspace, suite_id(ref)):
        return suite.scenarios
    raise Invalid("suite", f"version {ref.version!r} of {ref.name!r} is not published", "unknown_suite")
