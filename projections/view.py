"""A view is a table and the folds that keep it. A rebuild is the same folds, run from the first event."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from timekept.domain.aggregate import AnyEvent
from timekept.projections.tables import Rows, Table

E = TypeVar("E", bound=AnyEvent)
Fold = Callable[[Rows, E, int], None]


@dataclass(frozen=True)
class View:
    table: Table
    revision: int = 1  # Raise it with any change, so that a node of an older release leaves the view alone.
    folds: dict[str, Fold[Any]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.table.name

    def on(self, *events: type[AnyEvent]) -> Callable[[Fold[E]], Fold[E]]:
        """Register a fold, which takes the rows, the event and its position in the log."""

        def register(fold: Fold[E]) -> Fold[E]:
            self.folds.update({event.TOPIC: fold for event in events})
            return fold

        return register
