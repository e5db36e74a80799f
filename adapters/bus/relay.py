"""Publishes the log, in order and at least once."""

from bisect import bisect_left
from datetime import timedelta
from functools import partial

import structlog

from timekept.adapters.bus.bus import Bus, Message, StreamState, subject
from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.store import log, schema
from timekept.adapters.store.database import BrokerAway
from timekept.adapters.store.public_form import event_id, public_json
from timekept.adapters.store.store import Store
from timekept.projections.tables import Sql

_BATCH = 1000
_TURN_SECONDS = 3  # One node relays at a time. That only saves work: the stream drops repeats.
_CHECK_SECONDS = 2
_MAX_BODY_BYTES = 1_000_000  # Subscribers get no more, even from a server that would take it.

logger = structlog.get_logger()


class Relay:
    def __init__(self, store: Store, bus: Bus, node: str, retention: timedelta) -> None:
        self._store = store
        self._bus = bus
        self._node = node
        self._retention = retention
        self._identity: str | None = None
        self._checked_at = 0.0
        self._max_message_size = 0

    async def step(self) -> float:
        database = self._store.database
        if self._identity is None or monotonic() - self._checked_at > _CHECK_SECONDS:
            await self._check_stream()
        position, note, entries, wait = await database.read(self._unpublished)
        if not entries:
            return wait
        try:
            published = await self._bus.publish(
                [_message(entry, self._max_message_size) for entry in entries]
            )
        except Exception:
            self._identity = None
            raise
        reached = entries[published.acknowledged - 1].position
        await database.write(partial(self._advance, position, note, reached, published.last_sequence))
        return 0

    def _unpublished(self, sql: Sql) -> tuple[int, str, list[log.Entry], float]:
        position = schema.mark(sql, "relay")
        query = "SELECT note, holder, held_until FROM positions WHERE name = 'relay'"
        note, holder, held_until = sql.all(query)[0]
        turn_left = (held_until or 0) - self._store.clock().timestamp()
        if holder != self._node and 0 < turn_left <= _TURN_SECONDS:
            return position, note, [], turn_left
        return position, note, log.between(sql, position, log.batch_end(sql, position, _BATCH)), IDLE

    def _advance(self, start: int, note: str, reached: int, last_sequence: int, sql: Sql) -> None:
        # Only from where this batch began: meanwhile somebody may have gone further, or rewound.
        sql.execute(
            "UPDATE positions SET position = ?, note = ?, holder = ?, held_until = ? "
            "WHERE name = 'relay' AND position = ? AND note = ?",
            (
                *(reached, f"{last_sequence} {self._identity}", self._node),
                *(self._store.clock().timestamp() + _TURN_SECONDS, start, note),
            ),
        )

    async def _check_stream(self) -> None:
        """A stream that is new, or has lost its end, gets everything that it would have kept."""
        note = await self._store.database.read(
            _note
        )  # Before the stream is asked, which can only be further.
        state = await self._bus.stream()
        sequence, _, identity = note.partition(" ")
        if not note or identity != state.identity or state.last_sequence < int(sequence):
            if note:
                logger.warning("the NATS stream lost events; publishing them again")
            await self._store.database.write(partial(self._rewind, state, note))
        self._identity, self._checked_at = state.identity, monotonic()
        self._max_message_size = state.max_message_size

    def _rewind(self, state: StreamState, note: str, sql: Sql) -> None:
        oldest = self._store.clock() - self._retention

        def is_kept(position: int) -> bool:
            try:
                return log.after(sql, position, 1)[0].event().at >= oldest
            except (ValueError, KeyError):
                return True

        position = bisect_left(range(log.head(sql)), True, key=is_kept)
        sql.execute(
            "UPDATE positions SET position = ?, note = ? WHERE name = 'relay' AND coalesce(note, '') = ?",
            (position, f"{state.last_sequence} {state.identity}", note),
        )


def _note(sql: Sql) -> str:
    return sql.all("SELECT note FROM positions WHERE name = 'relay'")[0][0] or ""


def _message(entry: log.Entry, max_size: int) -> Message:
    message = Message(subject(entry.workspace, entry.topic), event_id(entry), public_json(entry))
    if message.size <= max_size and len(message.body) <= _MAX_BODY_BYTES:
        return message
    reference = message._replace(body=public_json(entry, with_data=False))
    if reference.size > max_size:
        raise BrokerAway(
            f"NATS: it takes messages of at most {max_size} bytes, which is too few even for an event without its "
            "data. Raise the server's max_payload or the stream's max_msg_size."
        )
    return reference
