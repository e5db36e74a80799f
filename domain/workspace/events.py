"""What can happen to a workspace."""

from typing import TYPE_CHECKING, Any, Literal

from timekept.domain.aggregate import Event
from timekept.domain.values import Role

if TYPE_CHECKING:
    from timekept.domain.workspace.workspace import Workspace

Allowance = Literal["trial", "plan", "grant"]
ChargedTo = Literal["trial", "plan", "grant", "unmetered"]
ModelKey = Literal["workspace", "platform"]


class WorkspaceCreated(Event["Workspace"]):
    """A workspace was made, with its trial."""

    TOPIC = "workspace.created"
    metered: bool
    schedule_limit: int
    own_model_key: bool
    trial_runs: int

    def derived(self) -> dict[str, Any]:
        return {"allowances": {"trial": self.trial_runs, "plan": 0, "grant": 0}}


class WorkspaceConfigured(Event["Workspace"]):
    """An admin changed the settings. All three are given as they now stand."""

    TOPIC = "workspace.configured"
    metered: bool
    schedule_limit: int
    own_model_key: bool

    def apply(self, workspace: "Workspace") -> None:
        workspace.metered = self.metered
        workspace.schedule_limit = self.schedule_limit
        workspace.own_model_key = self.own_model_key


class RunsGranted(Event["Workspace"]):
    """Runs were added to the plan or as a grant."""

    TOPIC = "workspace.runs_granted"
    runs: int
    source: Allowance

    def apply(self, workspace: "Workspace") -> None:
        workspace.adjust(self.source, self.runs)


class RunsCounted(Event["Workspace"]):
    """Runs declared in the same commit were counted: each run's id, with the allowance that paid."""

    TOPIC = "workspace.runs_counted"
    runs: dict[str, Allowance]

    def apply(self, workspace: "Workspace") -> None:
        for source in self.runs.values():
            workspace.adjust(source, -1)


class RunRefunded(Event["Workspace"]):
    """A run that never reached its agent's handler went back to its allowance."""

    TOPIC = "workspace.run_refunded"
    run_id: str
    source: Allowance

    def apply(self, workspace: "Workspace") -> None:
        workspace.adjust(self.source, 1)


class SlotTaken(Event["Workspace"]):
    """A new schedule took one of the workspace's slots."""

    TOPIC = "workspace.slot_taken"
    schedule_id: str

    def apply(self, workspace: "Workspace") -> None:
        workspace.slots_used += 1


class SlotFreed(Event["Workspace"]):
    """A schedule was cancelled or completed. A replaced one hands its slot on instead."""

    TOPIC = "workspace.slot_freed"
    schedule_id: str

    def apply(self, workspace: "Workspace") -> None:
        workspace.slots_used -= 1


class KeyIssued(Event["Workspace"]):
    """A key was made. Its text and hash are not in the log."""

    TOPIC = "workspace.key_issued"
    key_id: str
    role: Role
    person: str | None = None


class KeyRevoked(Event["Workspace"]):
    """A key stopped working."""

    TOPIC = "workspace.key_revoked"
    key_id: str

    def apply(self, workspace: "Workspace") -> None:
        workspace.revoked_keys |= {self.key_id}


class WebhookAdded(Event["Workspace"]):
    """A webhook was registered. Its URL and secret are not in the log."""

    TOPIC = "workspace.webhook_added"
    webhook_id: str
    topics: tuple[str, ...]


class WebhookRemoved(Event["Workspace"]):
    """A webhook was removed."""

    TOPIC = "workspace.webhook_removed"
    webhook_id: str
