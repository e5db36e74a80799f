"""Reading events from a real node and a real NATS server."""

import asyncio
from contextlib import contextmanager, suppress

import nats
from nats.js.errors import NotFoundError

from tests.support import wire
from tests.support.servers import wait_until
from tests.support.world import DAILY

NOBODY = "http://127.0.0.1:9"  # For an agent that is never called.


class Space:
    """A workspace on a node, with an agent `reporter`."""

    def __init__(self, node, id, agent_url=NOBODY):
        self.http, self.id, self.path, self._agent_url = node.admin, id, f"/v1/workspaces/{id}", agent_url
        self.http.post("/v1/workspaces", json={"id": id, "metered": False}).raise_for_status()
        self.register()

    def register(self, **registration):
        event = wire.registration(self._agent_url, **registration)
        self.http.post(f"/w/{self.id}/api/v1/ctrl-events/", json=event).raise_for_status()

    def post(self, path, body=None):
        return self.http.post(f"{self.path}/{path}", json=body).raise_for_status().json()

    def schedule(self, **body):
        body = {"agent": "reporter", "calendar": DAILY, "starts_at": "2999-01-01T00:00:00Z", **body}
        return self.post("schedules", body)["id"]

    def page(self):
        return self.http.get(f"{self.path}/events", params={"limit": 1000})

    def ids(self):
        return [event["id"] for event in self.page().json()["items"]]

    @contextmanager
    def stream(self, headers=None, **params):
        """The frames of the live stream, as dicts of their fields."""
        headers = {"Accept": "text/event-stream", **(headers or {})}
        with self.http.stream("GET", f"{self.path}/events", headers=headers, params=params) as response:
            assert response.headers["content-type"].startswith("text/event-stream")
            yield _frames(response)


def _frames(response):
    pending = b""
    for chunk in response.iter_bytes():
        *frames, pending = (pending + chunk).split(b"\n\n")
        for frame in frames:
            yield {
                name.decode(): value for name, value in (line.split(b": ", 1) for line in frame.split(b"\n"))
            }


def on_jetstream(url, work, **options):
    async def connected():
        async with await nats.connect(url, allow_reconnect=False, **options) as client:
            return await work(client.jetstream())

    return asyncio.run(connected())


def published(url, space, **options):
    """The workspace's messages in the stream, once they reach its last event."""

    async def read(jetstream):
        with suppress(NotFoundError):
            state = (await jetstream.stream_info("TIMEKEPT")).state
            numbers = range(state.first_seq, state.last_seq + 1) if state.messages else ()
            messages = [await jetstream.get_msg("TIMEKEPT", number) for number in numbers]
            ours = [message for message in messages if message.subject.split(".")[2] == space.id]
            return last in message_ids(ours) and ours

    last = space.ids()[-1]
    return wait_until(lambda: on_jetstream(url, read, **options), what="the last event on NATS")


def message_ids(messages):
    return [message.headers["Nats-Msg-Id"] for message in messages]
