"""Why work cannot be done: not now, not on this node, or not at all."""

from timekept.domain.errors import NotFound


class Unavailable(Exception):
    """The database cannot serve now. A write that ends this way may or may not be stored."""


class BrokerAway(Unavailable):
    """NATS cannot serve now. Jobs still start without it."""


class Outdated(Unavailable):
    """A newer release wrote something that this one does not understand. It is left to the newer nodes."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} was written by a newer Timekept. This node waits for a newer one: upgrade it."
        )


class NodeUnfit(Unavailable):
    """This node must not work on the store at all, because its release is too old or its clock is wrong."""


class CannotStart(Exception):
    """The settings or the stored data rule out a start. The message says what to do."""


class Unreadable(Exception):
    """Stored events or secrets are damaged."""


# Only these set a schedule or a run aside. In the service's own work, a missing aggregate is lost data.
DAMAGE = (Unreadable, NotFound)
