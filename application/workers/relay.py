"""Publishes the log, in order and at least once."""

import asyncio
from bisect import bisect_left
from contextlib import suppress
from datetime import timedelta
from functools import partial

import structlog
from eventsourcing.persistence import Notification

from timekept.application.errors import BrokerAway, Unreadable
from timekept.application.ports.bus import Bus, Message, StreamState, subject
from timekept.application.store.public_form import event_id, public_json
from timekept.application.store.timekept import Timekept
from timekept.application.workers.follower import Batch, Follower, Overtaken
from timekept.application.workers.loop import monotonic
from timekept.domain.streams import workspace_of
from timekept.projections.tables import Sql

_GIVE_WAY_SECONDS = 3
_CHECK_SECONDS = 2
_MAX_BODY_BYTES = 1_000_000  # Subscribers get no more, even from a server that would take it.
log = structlog.get_logger()


class Relay(Follower):
    """The note beside its position holds the stream's last sequence number and its identity."""

    def __init__(self, app: Timekept, bus: Bus, retention: timedelta) -> None:
        super().__init__("relay", app, drains=True)
        self._bus = bus
        self._retention = retention
        self._positions = app.storage.positions
        self._stream = StreamState("", 0)
        self._check_at = float("-inf")
        self._note = ""

    async def step(self) -> float:
        if monotonic() > self._check_at:
            await self._check_stream()
        return await super().step()

    def next_batch(self) -> Batch:
        with self._app.database.reading():
            self._note = self._positions.note(self.name)
            return super().next_batch()

    async def process(self, batch: Batch) -> int:
        try:
            published = await self._bus.publish([self._message(each) for each in batch.notifications])
        except Exception:
            self._check_at = float("-inf")
            raise
        reached = batch.notifications[published.acknowledged - 1].id

        def track(_: Sql) -> None:
            self.advance(batch.start, reached)
            self._move(self._note, reached, self._stream._replace(last_sequence=published.last_sequence))

        await self._app.database.write(track)
        return reached

    async def give_way(self) -> float:
        """The stream drops repeats, so two nodes that publish do no harm. But the work of one is wasted."""
        await asyncio.sleep(_GIVE_WAY_SECONDS)
        return 0

    async def _check_stream(self) -> None:
        """A stream that is new, or has lost its end, gets everything that it would have kept."""
        # The note is read first, so that a stream which has lost nothing cannot be behind it.
        note = await self._app.read(partial(self._positions.note, self.name))
        state = await self._bus.stream()
        sequence, _, identity = note.partition(" ")
        if not note or identity != state.identity or state.last_sequence < int(sequence):
            if note:
                log.warning("the NATS stream lost events; publishing them again")
            with suppress(Overtaken):
                await self._app.database.write(lambda _: self._move(note, self._oldest_kept(), state))
        self._stream, self._check_at = state, monotonic() + _CHECK_SECONDS

    def _move(self, note: str, position: int, state: StreamState) -> None:
        self._app.database.sql.lock(self.name)
        if self._positions.note(self.name) != note:
            raise Overtaken
        self._positions.move(self.name, position, f"{state.last_sequence} {state.identity}")

    def _oldest_kept(self) -> int:
        oldest = self._app.clock() - self._retention

        def is_kept(position: int) -> bool:
            try:
                return self._app.mapper.to_domain_event(self._app.event_at(position + 1)).at >= oldest
            except Unreadable:
                return True

        return bisect_left(range(self._app.recorder.head()), True, key=is_kept)

    def _message(self, event: Notification) -> Message:
        max_size, workspace = self._stream.max_message_size, workspace_of(str(event.originator_id))
        message = Message(subject(workspace, event.topic), event_id(event), public_json(event))
        if message.size <= max_size and len(message.body) <= _MAX_BODY_BYTES:
            return message
        reference = message._replace(body=public_json(event, with_data=False))
        if reference.size > max_size:
            raise BrokerAway(
                f"NATS: it takes messages of at most {max_size} bytes, which is too few even for an event without "
                "its data. Raise the server's max_payload or the stream's max_msg_size."
            )
        return reference
