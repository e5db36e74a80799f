"""Schedules and runs as they stood at a moment, folded from a workspace's events."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from timekept.domain.aggregate import A, AnyEvent
from timekept.domain.run.events import RunDeclared
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.streams import split_stream
from timekept.domain.workspace.workspace import Workspace


@dataclass
class WorkspaceState:
    """Holds every schedule, every open run, and the latest `max_runs` runs."""

    max_runs: int
    workspace: Workspace | None = None
    schedules: dict[str, Schedule] = field(default_factory=dict)
    latest_runs: dict[str, Run] = field(default_factory=dict)
    older_open_runs: dict[str, Run] = field(default_factory=dict)
    run_count: int = 0
    events: int = 0

    @property
    def runs(self) -> list[Run]:
        """The runs that it holds, newest first."""
        return [*self.older_open_runs.values(), *self.latest_runs.values()][::-1]

    def copy(self) -> "WorkspaceState":
        return replace(
            self,
            schedules=dict(self.schedules),
            latest_runs=dict(self.latest_runs),
            older_open_runs=dict(self.older_open_runs),
        )

    def fold(self, event: AnyEvent) -> None:
        _, kind, id = split_stream(event.originator_id)
        if kind == "workspace":
            self.workspace = _after(self.workspace, event)
        elif kind == "schedule":
            self.schedules[id] = _after(self.schedules.get(id), event)
        elif kind == "run":
            self._fold_run(id, event)
        self.events += 1

    def _fold_run(self, id: str, event: AnyEvent) -> None:
        if id in self.older_open_runs:
            run = self.older_open_runs[id] = _after(self.older_open_runs[id], event)
            if not run.is_open:
                del self.older_open_runs[id]
        elif id in self.latest_runs or isinstance(event, RunDeclared):
            self.run_count += id not in self.latest_runs
            self.latest_runs[id] = _after(self.latest_runs.get(id), event)
            if len(self.latest_runs) > self.max_runs:
                oldest = self.latest_runs.pop(next(iter(self.latest_runs)))
                if oldest.is_open:
                    self.older_open_runs[oldest.id] = oldest


def as_of(events: Iterable[AnyEvent], moment: datetime, max_runs: int) -> WorkspaceState:
    """The state after the last event whose time is `moment` or earlier.

    Every event before that one in the log counts, even if a clock that ran ahead gave it a later time.
    """
    state, then = WorkspaceState(max_runs), None
    for event in events:
        if event.at <= moment:
            then = None
        elif then is None:
            then = state.copy()
        state.fold(event)
    return then or state


def _after(aggregate: A | None, event: AnyEvent) -> A:
    changed: A = event.mutate(aggregate and aggregate.copy())
    return changed
