"""A service that reacts when a schedule pauses itself: python examples/watch_pauses.py nats://127.0.0.1:4222

Its consumer is durable, so a restart goes on where it stopped and hears of what happened meanwhile.
"""

import asyncio
import json
import sys
from contextlib import suppress
from typing import Any

import nats


def react(event: dict[str, Any]) -> None:
    """An event can come twice. Key anything that must happen only once by its `id`."""
    reason = event["data"]["reason"]
    if reason not in ("manual", "maintenance"):
        print(f"{event['workspace']}: schedule {event['subject']} paused: {reason}", flush=True)


async def watch(url: str) -> None:
    async with await nats.connect(url, max_reconnect_attempts=-1) as client:
        while True:
            # Subscribing anew after a quiet spell makes the consumer again, should NATS have lost it.
            with suppress(TimeoutError, nats.errors.Error):
                await consume(client.jetstream())
            await asyncio.sleep(1)


async def consume(jetstream: nats.js.JetStreamContext) -> None:
    pauses = await jetstream.pull_subscribe("timekept.events.*.schedule.paused", "watch-pauses", "TIMEKEPT")
    try:
        while True:
            for message in await pauses.fetch(100, timeout=10):
                react(json.loads(message.data))
                await message.ack_sync()
    finally:
        await pauses.unsubscribe()


if __name__ == "__main__":
    asyncio.run(watch(sys.argv[1]))
