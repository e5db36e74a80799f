"""A published version of a test suite. It never changes."""

from dataclasses import dataclass
from hashlib import sha256
from typing import ClassVar

from timekept.domain.base import Aggregate, Event
from timekept.domain.values import SuiteRef

MOST_SCENARIOS = 10_000


def suite_id(suite: SuiteRef) -> str:
    return sha256(f"{suite.name}\n{suite.version}".encode()).hexdigest()[:32]


@dataclass(slots=True)
class Suite(Aggregate):
    KIND: ClassVar[str] = "suite"

    ref: SuiteRef
    scenarios: tuple[str, ...]


class SuitePublished(Event[Suite]):
    """A version of a suite was published."""

    TOPIC = "suite.published"
    suite: SuiteRef
    scenarios: tuple[str, ...]

    def create(self, workspace: str, id: str) -> Suite:
        return Suite(workspace=workspace, id=id, ref=self.suite, scenarios=self.scenarios)
