"""Counting runs against a workspace's allowance."""

from typing import Literal

from timekept.domain.agent.agent import Agent
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import SuiteRef
from timekept.domain.workspace.events import Allowance, RunsCounted
from timekept.domain.workspace.workspace import Workspace


class Meter:
    """Counts the runs of one command, and records them as one event."""

    def __init__(self, uow: UnitOfWork, workspace: str) -> None:
        self.uow = uow
        self.workspace = Workspace.get(uow, workspace)
        self._counted: dict[str, Allowance] = {}

    def obstacle(self, agent: Agent, suite: SuiteRef | None) -> Literal["no_policy", "no_runs_left"] | None:
        if suite and agent.policy_version is None:
            return "no_policy"
        if self.workspace.next_charge(len(self._counted)) is None:
            return "no_runs_left"
        return None

    def count(self, run_id: str) -> str | None:
        source = self.workspace.next_charge(len(self._counted))
        if source and source != "unmetered":
            self._counted[run_id] = source
        return source

    def record(self) -> None:
        if self._counted:
            self.uow.record(self.workspace, RunsCounted, runs=self._counted)
            self._counted = {}
