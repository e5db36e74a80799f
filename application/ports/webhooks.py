"""Sending webhooks, and the rules about which addresses may be called."""

from datetime import datetime
from typing import NamedTuple, Protocol

from eventsourcing.persistence import StoredEvent

from timekept.domain.workspace.notices import Notice
from timekept.domain.workspace.webhooks import SendResult


class WebhookRequest(NamedTuple):
    id: str  # The same for each attempt, so that the receiver can drop repeats.
    url: str
    secret: str
    notice: Notice
    at: datetime
    event: StoredEvent


class WebhookSender(Protocol):
    async def send(self, request: WebhookRequest) -> SendResult: ...


class Addresses(Protocol):
    async def check(self, field: str, url: str) -> str:
        """Returns the URL in its normal form. Refuses early what every call would refuse."""
