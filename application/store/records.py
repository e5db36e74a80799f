"""What is kept beside the log, because it is secret, short-lived or not history.

A record's fields are its table's columns, so changing them changes the store's format.
"""

from datetime import datetime
from typing import NamedTuple

BACKED_UP_AT = (
    "backed_up_at"  # `timekept backup` notes this in its copy, which calls nobody until it is removed.
)


class Meta(NamedTuple):
    name: str
    value: str


class Session(NamedTuple):
    hash: str  # Of the cookie's token.
    key_id: str
    expires_at: datetime


class UsedLink(NamedTuple):
    signature: str
    expires_at: datetime


class StoredReply(NamedTuple):
    id: str
    request: str
    ciphertext: str
    created_at: datetime


class EarlyUpdate(NamedTuple):
    """An update on a job under an id that the agent has not yet told us, kept until its start reply comes."""

    agent: str
    job_id: str
    status: str | None
    message: str | None
    heard_at: datetime
    position: int  # The log's head then. It shows whether a run came first, which two nodes' clocks cannot.


class CommitMac(NamedTuple):
    position: int  # Of the commit's last event.
    first: int
    digest: str


class ReportSeal(NamedTuple):
    stream: str
    plain: str
    detailed: str  # Covers the report as managers see it.
