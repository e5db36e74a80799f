"""A real node on a backup, with NATS."""

from tests.events.live import Space, message_ids, on_jetstream, published
from tests.support.deployment import timekept
from tests.support.node import Node
from tests.support.servers import NatsServer


def test_a_backup_publishes_nothing_until_it_is_confirmed_and_then_nats_drops_no_event(tmp_path):
    async def last_sequence(jetstream):
        return (await jetstream.stream_info("TIMEKEPT")).state.last_seq

    with NatsServer() as broker:
        with Node(data=tmp_path / "data", nats=broker.url) as node:
            space = Space(node, "acme")
            schedule = space.schedule()
            assert (
                "restore confirm"
                in timekept("backup", tmp_path / "backup", "--data", tmp_path / "data").stdout
            )
            space.post(f"schedules/{schedule}/pause")
            pause = message_ids(published(broker.url, space))[-1]
        before = on_jetstream(broker.url, last_sequence)
        with Node(data=tmp_path / "backup", nats=broker.url) as node:
            space.http = node.admin
            space.post(f"schedules/{schedule}/cancel")
            assert "timekept restore confirm" in timekept("status", node=node).stdout
            assert "timekept restore confirm" in node.output
            assert node.admin.post("/v1/events/republish").json()["code"] == "restore_unconfirmed"
            assert on_jetstream(broker.url, last_sequence) == before
            assert "is in service" in timekept("restore", "confirm", node=node).stdout
            messages = published(broker.url, space)
            assert set(message_ids(messages)) == {pause, *space.ids()}
            assert messages[-2].subject.endswith("schedule.cancelled")
