"""What the relay and the consumer need from a broker."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

STREAM = "TIMEKEPT"
SUBJECT_PREFIX = "timekept.events"


class Message(NamedTuple):
    subject: str
    id: str
    body: bytes

    @property
    def size(self) -> int:
        """A server's limits count the headers too."""
        return len(f"NATS/1.0\r\nNats-Msg-Id: {self.id}\r\n\r\n".encode()) + len(self.body)


class StreamState(NamedTuple):
    identity: str  # Changes when the stream is lost and made again.
    last_sequence: int
    max_message_size: int = 1 << 20  # A server drops a client that sends more.


class Published(NamedTuple):
    acknowledged: int  # The acknowledged messages before the first that was not.
    last_sequence: int


class Firings(NamedTuple):
    bodies: list[bytes]
    acknowledge: Callable[[], Awaitable[None]]


class Bus(Protocol):
    """Every method but `close` raises `BrokerAway` while the broker is away."""

    async def stream(self) -> StreamState:
        """Make sure that the stream exists."""

    async def publish(self, messages: Sequence[Message]) -> Published: ...

    async def forget_ids(self) -> None:
        """Have the stream take again what it has lately seen. It remembers ids even when it is purged."""

    async def firings(self, limit: int) -> Firings:
        """The next `schedule.fired` events for the dispatcher. Waits a moment if there is none."""

    async def close(self) -> None: ...


def subject(workspace: str, topic: str) -> str:
    return f"{SUBJECT_PREFIX}.{workspace}.{topic}"
