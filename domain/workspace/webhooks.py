"""Webhooks and their deliveries: who gets a notice, and what follows from each attempt to send it.

Both are kept beside the log, since a webhook holds secrets and a retry is not history.
"""

from datetime import datetime, timedelta
from hashlib import sha256
from math import ceil
from typing import Literal, NamedTuple, Self

from timekept.domain.values import CLOCK_SKEW
from timekept.domain.workspace.notices import Notice, Topic

_BACKOFF_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
# The wait before the next attempt, by the number of attempts so far.
WAITS = tuple(timedelta(seconds=seconds) for seconds in (0, *_BACKOFF_SECONDS))
GONE = "http_410"


class SendResult(NamedTuple):
    problem: str | None
    retry_after: float = 0  # Seconds.


class Webhook(NamedTuple):
    id: str
    position: int  # It is told of the events after this place in the log.
    workspace: str
    url: str  # Encrypted, as the secret is, because a URL often holds a token of the receiver's.
    topics: str
    secret: str
    created_at: datetime
    disabled_at: datetime | None = None
    held_until: datetime | None = None  # A receiver's Retry-After holds back all its deliveries.
    held_seconds: int | None = None

    def wants(self, notice: Notice, position: int) -> bool:
        return not self.disabled_at and self.position < position and notice.topic in self.topics.split()

    def after(self, result: SendResult, now: datetime) -> "Webhook":
        if result.problem == GONE:
            return self._replace(disabled_at=self.disabled_at or now)
        seconds = ceil(min(result.retry_after, max(_BACKOFF_SECONDS)))
        until = now + timedelta(seconds=seconds)
        if until > max(now, self.held_until or now):
            return self._replace(held_until=until, held_seconds=seconds)
        return self

    def corrected(self, now: datetime) -> "Webhook":
        """A hold with more time left than it began with was set by a clock that ran ahead, and begins again."""
        until = now + timedelta(seconds=self.held_seconds or 0)
        return self._replace(held_until=until) if (self.held_until or now) > until + CLOCK_SKEW else self


class Delivery(NamedTuple):
    id: str
    webhook_id: str
    position: int  # Of the event that it tells of.
    topic: Topic
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    next_at: datetime | None
    problem: str | None
    created_at: datetime

    @classmethod
    def new(cls, webhook: Webhook, event_id: str, position: int, topic: Topic, now: datetime) -> Self:
        id = f"msg_{sha256(f'{webhook.id} {event_id}'.encode()).hexdigest()[:32]}"
        return cls(id, webhook.id, position, topic, "pending", 0, now, None, now)

    def after(self, result: SendResult, now: datetime) -> "Delivery":
        tried = self._replace(attempts=self.attempts + 1, problem=result.problem, next_at=None)
        if not result.problem:
            return tried._replace(status="delivered")
        if result.problem == GONE or tried.attempts == len(WAITS):
            return tried._replace(status="failed")
        return tried._replace(next_at=now + WAITS[tried.attempts])
