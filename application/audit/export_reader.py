"""Reads an export line by line, checking its chain and checkpoints on the way."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import orjson
from pydantic import ConfigDict, ValidationError

from timekept.application.audit import chain, limits
from timekept.application.audit.chain import FORMAT_NAME, FORMAT_VERSION, event_line
from timekept.application.audit.public_keys import PublicKeys
from timekept.application.store.public_form import canonical
from timekept.domain.values import Value, WorkspaceId

_EVENT_FIELDS = {"sequence", "hash", "event"}
_UNSEALED_NAMED = 10


@dataclass
class Problem(Exception):
    """`sequence` is the place of the first bad event in its workspace's history."""

    message: str
    sequence: int | None = None
    event_id: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"Line {self.line}: {self.message}" if self.line else self.message


class Chained(NamedTuple):
    line: int
    sequence: int
    hash: str
    event: dict[str, Any]

    def problem(self, what: str) -> Problem:
        id = _id_of(self.event)
        return Problem(f"Event {self.sequence} ({id}) {what}.", self.sequence, id, self.line)


class _Header(Value):
    model_config = ConfigDict(strict=True)
    format: str
    version: int
    workspace: WorkspaceId
    events: int


class Checkpoint(Value):
    model_config = ConfigDict(strict=True)
    workspace: str
    sequence: int
    hash: str
    signed_at: str
    kid: str
    signature: str


class ExportReader:
    """Raises Problem at the first flaw. An event is proven only once the iteration has reached its end."""

    def __init__(self, lines: Iterable[bytes], keys: PublicKeys | None) -> None:
        """Without keys, signatures are not checked."""
        self.workspace = ""
        self.checkpoint: Checkpoint | None = None
        self.checkpoints = 0
        self.fingerprints: dict[str, None] = {}  # In the order of their first use.
        self._lines = lines
        self._keys = keys
        self._line = self._sequence = 0
        self._hash = ""
        self._previous: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Chained]:
        records = self._records()
        header = self._header(next(records, (b"", None))[1])
        self.workspace, self._hash = header.workspace, chain.genesis(header.workspace)
        for line, record in records:
            if record.keys() == _EVENT_FIELDS:
                yield self._link(line, record)
            elif record.keys() == {"checkpoint"}:
                self._require_unique_names(line)
                self._check_checkpoint(record["checkpoint"])
            elif record.keys() == {"unsealed"}:
                raise self._unsealed(record["unsealed"], records)
            else:
                raise self._next_is_bad("was expected here, but the line is no event and no checkpoint")
        self._check_end(header)

    def _records(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        for raw in self._lines:
            self._line += 1
            try:
                limits.check_line(raw)
            except limits.OverLimit as excess:
                raise Problem(f"The line {excess}.", line=self._line) from None
            if line := raw.removeprefix(BOM_UTF8).strip():
                try:
                    record = orjson.loads(line)
                except orjson.JSONDecodeError:
                    record = None
                if isinstance(record, dict):
                    yield line, record
                elif self.workspace:
                    raise self._next_is_bad("was expected here, but the line is damaged or cut off")
                else:
                    return

    def _header(self, record: dict[str, Any] | None) -> _Header:
        if record and record.get("format") == FORMAT_NAME and type(version := record.get("version")) is int:
            if version > FORMAT_VERSION:
                raise Problem(
                    f"This export was written by a newer Timekept (format {version}; this one reads up to "
                    f"{FORMAT_VERSION}). Upgrade Timekept."
                )
            try:
                if version > 0:
                    return _Header.model_validate(record)
            except ValidationError:
                pass
        raise Problem(
            "The file does not begin as a Timekept export does: JSON Lines in UTF-8, a header first."
        )

    def _link(self, line: bytes, record: dict[str, Any]) -> Chained:
        sequence, event = self._sequence + 1, record["event"]
        if type(record["sequence"]) is not int or record["sequence"] != sequence:
            found = f"event {str(record['sequence'])[:20]} ({_id_of(event)})"
            raise self._next_is_bad(f"was dropped or moved, or another was added: in its place is {found}")
        if not isinstance(event, dict):
            raise self._next_is_bad("was sealed, but is gone from the database")
        try:
            public = canonical(event)
        except orjson.JSONEncodeError:
            raise self._next_is_bad("is nested too deeply to be an event") from None
        chained = Chained(self._line, sequence, chain.link(self._hash, public), event)
        if chained.hash != record["hash"]:
            raise chained.problem("does not match its hash: it was edited, or stands in another's place")
        if line != event_line(sequence, chained.hash, public):
            self._require_unique_names(line)
        self._sequence, self._hash, self._previous = sequence, chained.hash, event
        return chained

    def _require_unique_names(self, line: bytes) -> None:
        if _repeats_a_name(line):
            raise self._next_is_bad("was expected here, but the line gives a field twice")

    def _check_checkpoint(self, record: Any) -> None:
        try:
            signed = Checkpoint.model_validate(record)
        except ValidationError:
            raise self._unproven("their checkpoint is damaged") from None
        if signed.sequence > self._sequence:
            raise self._next_is_bad(
                f"was dropped or moved: a checkpoint of {signed.sequence} events comes first"
            )
        if self._keys:
            message = chain.checkpoint_message(
                signed.workspace, signed.sequence, signed.hash, signed.signed_at
            )
            if flaw := self._keys.flaw(signed.kid, signed.signature, message):
                raise self._unproven(f"their checkpoint {flaw}")
        if (signed.workspace, signed.sequence, signed.hash) != (self.workspace, self._sequence, self._hash):
            raise self._unproven("their checkpoint signs another history, so one was changed and hashed anew")
        self.checkpoint = signed
        self.checkpoints += 1
        self.fingerprints[signed.kid] = None

    def _check_end(self, header: _Header) -> None:
        if self._sequence < header.events:
            raise self._next_is_bad(f"and all after it are cut off: the header counts {header.events} events")
        if self.checkpoint is None or self.checkpoint.sequence < self._sequence:
            raise self._unproven("no checkpoint follows, so they were added or the file is cut off")
        if self._sequence != header.events:
            raise Problem(f"The header counts {header.events} events, but the file holds {self._sequence}.")

    def _next_is_bad(self, what: str) -> Problem:
        sequence = self._sequence + 1
        after = f" (the one after {_id_of(self._previous)})" if self._previous else ""
        return Problem(f"Event {sequence}{after} {what}.", sequence, None, self._line)

    def _unsealed(self, event: Any, rest: Iterator[tuple[bytes, dict[str, Any]]]) -> Problem:
        """An edit before sealing leaves its whole commit out, so the edited event may be one of the others."""
        id, line = _id_of(event), self._line
        others = [
            _id_of(each["unsealed"]) for _, each in islice(rest, _UNSEALED_NAMED - 1) if "unsealed" in each
        ]
        message = (
            f"The event {id} is in the database but not in the sealed chain: it was added, "
            "or its commit was changed before it was sealed."
        )
        return Problem(message + (f" So are {', '.join(others)}." if others else ""), None, id, line)

    def _unproven(self, why: str) -> Problem:
        first = self.checkpoint.sequence + 1 if self.checkpoint else 1
        message = f"The events from {first} to {max(first, self._sequence)} are not proven: {why}."
        return Problem(message, first, None, self._line)


def _repeats_a_name(document: bytes) -> bool:
    """Parsers keep only the last of two equal names, so a reader could be shown a value that no hash covers."""
    repeated = False

    def note(pairs: list[tuple[str, Any]]) -> None:
        nonlocal repeated
        repeated |= len(dict(pairs)) < len(pairs)

    try:
        json.loads(document, object_pairs_hook=note)
    except RecursionError:
        return True
    return repeated


def _id_of(event: Any) -> str:
    return str(event.get("id"))[:300] if isinstance(event, dict) else "no event"
