"""All that a node stores. Every method works in the current session of its database."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from timekept.application.ports.database import Database
from timekept.application.ports.recorders import EventRecorder, PositionRecorder, SnapshotRecorder, ViewTables
from timekept.application.ports.secrets import SigningKeys, Vault
from timekept.application.store import records
from timekept.application.store.tickets import Phase, Ticket
from timekept.domain.workspace.keys import ApiKey
from timekept.domain.workspace.webhooks import Delivery, Webhook
from timekept.projections.paging import Page
from timekept.projections.tables import Row, Rows

R = TypeVar("R")


class Records(Protocol[R]):
    """Plain records, found by their fields: `name=value`, `name__gt=value` or `name__le=value`."""

    def add(self, *records: R, on_conflict: Literal["fail", "replace", "keep"] = "fail") -> None: ...

    def find(self, order_by: str, limit: int, **where: Any) -> list[R]: ...

    def get(self, **where: Any) -> R | None: ...

    def page(self, limit: int, cursor: str | None, **where: Any) -> Page:
        """Newest first."""

    def update(self, values: Mapping[str, Any], **where: Any) -> None: ...

    def remove(self, **where: Any) -> int: ...


class WorkQueue(Protocol):
    def changes(self) -> Rows:
        """A buffer for changes to tickets."""

    def request(self, tickets: Sequence[Ticket]) -> None:
        """Add these. One that is there already becomes due at the new time, unless it is leased."""

    def named(self, streams: Sequence[str]) -> list[Ticket]: ...

    def held_by(self, node: str, streams: Sequence[str]) -> set[str]: ...

    def due(self, phase: Phase, now: float, limit: int) -> list[Ticket]: ...

    def seconds_until_due(self, phase: Phase, now: float) -> float: ...

    def with_job_id(self, workspace: str, job_id: str) -> list[str]:
        """The open runs, oldest first, whose agent gave their job this id of its own."""

    def agents_being_called(self, workspace: str) -> list[str]: ...

    def expire_leases(self, now: float) -> None: ...

    def count(self, phase: Phase) -> int: ...

    def set_aside(self, limit: int) -> list[str]: ...


class Chains(Protocol):
    """Each workspace's hash chain, and its signed checkpoints."""

    def heads(self, workspaces: Collection[str]) -> dict[str, tuple[int, str]]:
        """The sequence number and hash of each chain that has begun."""

    def extend(self, links: Sequence[Row], checkpoints: Sequence[Row]) -> None: ...

    def export(self, workspace: str) -> Iterator[bytes]:
        """Each step opens a short session of its own, so a slow reader holds no connection."""


@dataclass(frozen=True)
class Storage:
    id: str
    is_exclusive: bool  # No other process can be serving it.
    database: Database
    events: EventRecorder
    snapshots: SnapshotRecorder
    positions: PositionRecorder
    views: ViewTables
    due_times: ViewTables
    queue: WorkQueue
    chains: Chains
    vault: Vault
    signing_keys: SigningKeys
    keys: Records[ApiKey]
    webhooks: Records[Webhook]
    deliveries: Records[Delivery]
    meta: Records[records.Meta]
    sessions: Records[records.Session]
    used_links: Records[records.UsedLink]
    replies: Records[records.StoredReply]
    early_updates: Records[records.EarlyUpdate]
    commit_macs: Records[records.CommitMac]
    report_seals: Records[records.ReportSeal]
