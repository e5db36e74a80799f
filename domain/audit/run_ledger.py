"""Checks that each run was counted once, against an allowance that had room, and given back once at most."""

from collections import Counter
from dataclasses import dataclass

from timekept.domain.audit.findings import Tally, Violation
from timekept.domain.run import events as runs
from timekept.domain.workspace import events as workspaces
from timekept.domain.workspace.workspace import SPENDING_ORDER


@dataclass(slots=True)
class OpenRun:
    charged_to: str
    version: int = 1
    started: bool = False


class RunLedger:
    def __init__(self, tally: Tally) -> None:
        self.open: dict[str, OpenRun] = {}
        self._tally = tally
        self._metered = False
        self._left = Counter[str]()
        self._uncounted: dict[str, str] = {}
        self._unrefunded: dict[str, str] = {}
        # A run that ended without starting may be given back in the same commit, or later if a manager ended it.
        self._returnable: dict[str, str] = {}
        self._returnable_later: dict[str, str] = {}

    def configured(self, event: workspaces.WorkspaceCreated | workspaces.WorkspaceConfigured) -> None:
        self._metered = event.metered
        if isinstance(event, workspaces.WorkspaceCreated):
            self._left["trial"] = event.trial_runs

    def granted(self, event: workspaces.RunsGranted) -> None:
        self._left[event.source] += event.runs

    def declared(self, event: runs.RunDeclared) -> None:
        id, payer = event.aggregate_id, self._next_payer()
        if id in self.open:
            raise Violation(f"the run {id} is declared twice")
        if payer is None:
            raise Violation("a run was declared with no runs left")
        if event.charged_to != payer:
            raise Violation(f"the run is charged to {event.charged_to}, not to {payer}")
        if self._metered:
            self._left[payer] -= 1
            self._uncounted[id] = payer
        else:
            self._tally.unmetered += 1
        self.open[id] = OpenRun(payer)
        self._tally.runs += 1

    def counted(self, event: workspaces.RunsCounted) -> None:
        for id, source in event.runs.items():
            if self._uncounted.pop(id, None) != source:
                raise Violation(f"the run {id} is counted twice, or was not declared against {source}")
        self._tally.counted += len(event.runs)

    def started(self, event: runs.RunStarted) -> None:
        run = self._open(event.aggregate_id)
        if run.started:
            raise Violation("the run starts twice")
        run.started = True

    def finished(self, event: runs.RunFinished) -> None:
        id = event.aggregate_id
        run = self._open(id)
        del self.open[id]
        if not run.started and run.charged_to != "unmetered":
            later = event.reason == "cancelled_by_manager"
            (self._returnable_later if later else self._returnable)[id] = run.charged_to

    def given_back(self, event: runs.RunGivenBack) -> None:
        id = event.aggregate_id
        source = self._returnable.pop(id, None) or self._returnable_later.pop(id, None)
        if source is None:
            raise Violation(
                "the run is given back twice, or after it started, or without having been counted"
            )
        self._unrefunded[id] = source

    def refunded(self, event: workspaces.RunRefunded) -> None:
        if self._unrefunded.pop(event.run_id, None) != event.source:
            raise Violation(
                f"{event.source} gets a refund for the run {event.run_id}, which did not give it back"
            )
        self._left[event.source] += 1
        self._tally.given_back += 1

    def close_commit(self) -> str | None:
        """Says which count or refund the commit lacks, if any."""
        self._returnable.clear()
        for id in self._uncounted:
            return f"the run {id} was not counted"
        for id in self._unrefunded:
            return f"the run {id} was given back without a refund"
        return None

    def _next_payer(self) -> str | None:
        if not self._metered:
            return "unmetered"
        return next((source for source in SPENDING_ORDER if self._left[source] > 0), None)

    def _open(self, id: str) -> OpenRun:
        if id not in self.open:
            raise Violation(f"the run {id} was never declared, or has ended already")
        return self.open[id]
