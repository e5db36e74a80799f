"""A workspace: its settings, its allowance of runs, its schedule slots, and who holds its keys and webhooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Self, get_args

from timekept.domain.aggregate import Aggregate
from timekept.domain.errors import Refusal
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.workspace import events
from timekept.domain.workspace.events import Allowance, ChargedTo, ModelKey

if TYPE_CHECKING:
    from timekept.domain.agent.agent import Agent

SPENDING_ORDER: tuple[Allowance, ...] = get_args(Allowance)
TRIAL_RUNS = 3
MAX_WEBHOOKS = 20
_DEFAULT_SETTINGS = {"metered": True, "schedule_limit": 5, "own_model_key": False}


@dataclass(slots=True)
class Workspace(Aggregate):
    KIND: ClassVar[str] = "workspace"

    metered: bool
    schedule_limit: int
    own_model_key: bool
    allowances: dict[Allowance, int]
    slots_used: int = 0
    revoked_keys: frozenset[str] = frozenset()

    @classmethod
    def get(cls, uow: UnitOfWork, id: str) -> Self:
        return uow.get(cls, id, id)

    @classmethod
    def create(cls, uow: UnitOfWork, id: str, **settings: bool | int) -> "Workspace":
        if uow.find(cls, id, id):
            raise Refusal("workspace_exists", f"The workspace {id} exists already.")
        facts = _DEFAULT_SETTINGS | settings
        return uow.create(Workspace, id, id, events.WorkspaceCreated, trial_runs=TRIAL_RUNS, **facts)

    @property
    def runs_left(self) -> int | None:
        return sum(self.allowances.values()) if self.metered else None

    @property
    def slots_left(self) -> int:
        return max(0, self.schedule_limit - self.slots_used)

    @property
    def model_key(self) -> ModelKey:
        return "workspace" if self.own_model_key else "platform"

    @property
    def why_no_slot(self) -> str | None:
        if self.slots_left:
            return None
        limit = self.schedule_limit
        return (
            f"The workspace has reached its limit of {limit} active or paused schedules. Cancel one, or have an "
            f"admin raise schedule_limit: timekept workspace set {self.id} --schedule-limit {limit + 5}"
        )

    def has_revoked(self, agent: "Agent") -> bool:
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

    def configure(self, uow: UnitOfWork, **wanted: bool | int) -> None:
        current = {name: getattr(self, name) for name in _DEFAULT_SETTINGS}
        if current | wanted != current:
            uow.record(self, events.WorkspaceConfigured, **(current | wanted))

    def grant(self, uow: UnitOfWork, runs: int, source: Allowance) -> None:
        uow.record(self, events.RunsGranted, runs=runs, source=source)

    def take_slot(self, uow: UnitOfWork, schedule_id: str) -> None:
        if why := self.why_no_slot:
            raise Refusal("schedule_limit_reached", why)
        uow.record(self, events.SlotTaken, schedule_id=schedule_id)

    def free_slot(self, uow: UnitOfWork, schedule_id: str) -> None:
        uow.record(self, events.SlotFreed, schedule_id=schedule_id)

    def issue_key(self, uow: UnitOfWork, key_id: str, role: str, person: str | None = None) -> None:
        uow.record(self, events.KeyIssued, key_id=key_id, role=role, person=person)

    def revoke_key(self, uow: UnitOfWork, key_id: str) -> None:
        uow.record(self, events.KeyRevoked, key_id=key_id)

    def add_webhook(self, uow: UnitOfWork, webhook_id: str, topics: Sequence[str], existing: int) -> None:
        if existing >= MAX_WEBHOOKS:
            raise Refusal("webhook_limit_reached", f"A workspace has at most {MAX_WEBHOOKS} webhooks.")
        uow.record(self, events.WebhookAdded, webhook_id=webhook_id, topics=topics)

    def remove_webhook(self, uow: UnitOfWork, webhook_id: str) -> None:
        uow.record(self, events.WebhookRemoved, webhook_id=webhook_id)

    def adjust(self, source: Allowance, runs: int) -> None:
        """For events to apply."""
        self.allowances = {**self.allowances, source: self.allowances[source] + runs}
