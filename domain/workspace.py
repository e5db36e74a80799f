"""A workspace: its settings, its allowance of runs and its schedule slots."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from timekept.domain.agent import Agent
from timekept.domain.base import Aggregate, Event
from timekept.domain.values import Role

Allowance = Literal["trial", "plan", "grant"]
ChargedTo = Literal["trial", "plan", "grant", "unmetered"]
ModelKey = Literal["workspace", "platform"]
SPENDING_ORDER: tuple[Allowance, ...] = get_args(Allowance)
TRIAL_RUNS = 3


@dataclass(slots=True)
class Workspace(Aggregate):
    KIND: ClassVar[str] = "workspace"

    metered: bool
    schedule_limit: int
    own_model_key: bool
    allowances: dict[Allowance, int]
    slots_used: int = 0
    revoked_keys: frozenset[str] = frozenset()

    @property
    def runs_left(self) -> int | None:
        return sum(self.allowances.values()) if self.metered else None

    @property
    def slots_left(self) -> int:
        return max(0, self.schedule_limit - self.slots_used)

    @property
    def model_key(self) -> ModelKey:
        return "workspace" if self.own_model_key else "platform"

    def has_revoked(self, agent: Agent) -> bool:
        """Whether the key that gave the agent's address is revoked, so that the address may be anybody's."""
        return agent.owner_key_id in self.revoked_keys

    def next_charge(self, already_taken: int = 0) -> ChargedTo | None:
        """What the next run counts against, or None when no run is left."""
        if not self.metered:
            return "unmetered"
        for source in SPENDING_ORDER:
            already_taken -= self.allowances[source]
            if already_taken < 0:
                return source
        return None

    def adjust(self, source: Allowance, runs: int) -> None:
        self.allowances = {**self.allowances, source: self.allowances[source] + runs}


class WorkspaceCreated(Event[Workspace]):
    """A workspace was made, with its trial."""

    TOPIC = "workspace.created"
    metered: bool
    schedule_limit: int
    own_model_key: bool
    trial_runs: int

    def create(self, workspace: str, id: str) -> Workspace:
        return Workspace(
            workspace=workspace,
            id=id,
            metered=self.metered,
            schedule_limit=self.schedule_limit,
            own_model_key=self.own_model_key,
            allowances={"trial": self.trial_runs, "plan": 0, "grant": 0},
        )


class WorkspaceConfigured(Event[Workspace]):
    """An admin changed the settings. All three are given as they now stand."""

    TOPIC = "workspace.configured"
    metered: bool
    schedule_limit: int
    own_model_key: bool

    def apply(self, workspace: Workspace) -> None:
        workspace.metered = self.metered
        workspace.schedule_limit = self.schedule_limit
        workspace.own_model_key = self.own_model_key


class RunsGranted(Event[Workspace]):
    """Runs were added to the plan or as a grant."""

    TOPIC = "workspace.runs_granted"
    runs: int
    source: Allowance

    def apply(self, workspace: Workspace) -> None:
        workspace.adjust(self.source, self.runs)


class RunsCounted(Event[Workspace]):
    """Runs declared in the same commit were counted: each run's id, with the allowance that paid."""

    TOPIC = "workspace.runs_counted"
    runs: dict[str, Allowance]

    def apply(self, workspace: Workspace) -> None:
        for source in self.runs.values():
            workspace.adjust(source, -1)


class RunRefunded(Event[Workspace]):
    """A run that never reached its agent's handler went back to its allowance."""

    TOPIC = "workspace.run_refunded"
    run_id: str
    source: Allowance

    def apply(self, workspace: Workspace) -> None:
        workspace.adjust(self.source, 1)


class SlotTaken(Event[Workspace]):
    """A new schedule took one of the workspace's slots."""

    TOPIC = "workspace.slot_taken"
    schedule_id: str

    def apply(self, workspace: Workspace) -> None:
        workspace.slots_used += 1


class SlotFreed(Event[Workspace]):
    """A schedule was cancelled or completed. A replaced one hands its slot on instead."""

    TOPIC = "workspace.slot_freed"
    schedule_id: str

    def apply(self, workspace: Workspace) -> None:
        workspace.slots_used -= 1


class KeyIssued(Event[Workspace]):
    """A key was made. Its text and hash are not in the log."""

    TOPIC = "workspace.key_issued"
    key_id: str
    role: Role
    person: str | None = None


class KeyRevoked(Event[Workspace]):
    """A key stopped working."""

    TOPIC = "workspace.key_revoked"
    key_id: str

    def apply(self, workspace: Workspace) -> None:
        workspace.revoked_keys |= {self.key_id}


class WebhookAdded(Event[Workspace]):
    """A webhook was registered. Its URL and secret are not in the log."""

    TOPIC = "workspace.webhook_added"
    webhook_id: str
    topics: tuple[str, ...]


class WebhookRemoved(Event[Workspace]):
    """A webhook was removed."""

    TOPIC = "workspace.webhook_removed"
    webhook_id: str
