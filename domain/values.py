"""Small values that every aggregate shares."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, StringConstraints

SLUG_PATTERN = r"^[A-Za-z0-9_-]{1,128}$"
WORKSPACE_ID_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)
CLOCK_SKEW = timedelta(minutes=1)  # A clock that steps back by less is waited for, not corrected.

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[Tt ]")


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


def _one_plain_line(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    if _CONTROL_CHARACTER.search(text):
        raise ValueError("must be one line, without control characters")
    return text


def _written_as_a_time(value: object) -> object:
    # pydantic would read a bare number, such as a year, as seconds since 1970.
    if isinstance(value, datetime) or (isinstance(value, str) and _DATE_AND_TIME.match(value)):
        return value
    raise ValueError("must be a time with its zone, such as 2027-03-01T06:00:00Z")


def _in_utc(moment: datetime) -> datetime:
    if not EARLIEST <= moment < LATEST:
        raise ValueError(f"must lie between the years {EARLIEST.year} and {LATEST.year}")
    return moment.astimezone(UTC)


Text = Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(_one_plain_line)]
Slug = Annotated[str, StringConstraints(pattern=SLUG_PATTERN)]
WorkspaceId = Annotated[str, StringConstraints(pattern=WORKSPACE_ID_PATTERN)]
Instant = Annotated[AwareDatetime, BeforeValidator(_written_as_a_time), AfterValidator(_in_utc)]
Role = Literal["manager", "viewer", "agent"]


class Actor(Value):
    """Who caused an event: a person or key, an agent, or one of the service's own loops."""

    kind: Literal["person", "api_key", "agent", "system"]
    id: str
    key_id: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"


CLOCK = Actor(kind="system", id="clock")
DISPATCHER = Actor(kind="system", id="dispatcher")
SETUP = Actor(kind="system", id="setup")


class SuiteRef(Value):
    name: Text
    version: Text


class EncryptedInput(Value):
    """A job input as the domain sees it. Only the vault holds the keys."""

    ciphertext: str
    digest: str  # Salted, so it is safe to publish.
    fingerprint: str  # Keyed, and equal for equal inputs, so it stays private.

    @property
    def stored(self) -> "StoredInput":
        return StoredInput(ciphertext=self.ciphertext, fingerprint=self.fingerprint)


class StoredInput(Value):
    ciphertext: str
    fingerprint: str


def rfc3339(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
