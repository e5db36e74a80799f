import json
from itertools import islice

from cloudevents.core.formats.json import JSONFormat
from jsonschema import validate

from tests.events.live import Space, message_ids, on_jetstream, published
from tests.support.node import Node
from tests.support.servers import NatsServer
from timekept.adapters.api.event_schemas import documents


def test_nats_pages_the_live_stream_and_the_export_carry_the_same_bytes(broker, space):
    schedule = space.schedule(name='é 🕕 \N{LINE SEPARATOR} "x"')
    space.post(f"schedules/{schedule}/pause")
    messages = published(broker.url, space)
    bodies = [message.data for message in messages]
    assert space.page().content == b'{"items":[%b],"next":null}' % b",".join(bodies)
    with space.stream() as frames:
        assert [frame["data"] for frame in islice(frames, 1, 1 + len(bodies))] == bodies
    export = space.http.get(f"{space.path}/audit/export").content
    for message in messages:
        event = JSONFormat().read(None, message.data)
        assert message.subject == f"timekept.events.{space.id}.{event.get_type().removeprefix('timekept.')}"
        assert message.headers["Nats-Msg-Id"] == event.get_id()
        assert space.http.get(f"{space.path}/events/{event.get_id()}").content == message.data
        assert message.data in export


def test_the_live_stream_resumes_after_the_last_event_id(space):
    schedule = space.schedule()
    with space.stream(after="now") as frames:
        assert next(frames)["id"].decode() == space.ids()[-1]
        space.post(f"schedules/{schedule}/pause")
        paused = next(frames)
    space.post(f"schedules/{schedule}/resume")
    with space.stream({"Last-Event-ID": paused["id"]}, after="now") as frames:
        _, resumed = islice(frames, 2)
    types = [json.loads(frame["data"])["type"] for frame in (paused, resumed)]
    assert types == ["timekept.schedule.paused", "timekept.schedule.resumed"]


def test_the_live_stream_ends_when_its_key_is_revoked(space):
    key = space.post("keys", {"role": "viewer"})
    with space.stream({"Authorization": f"Bearer {key['key']}"}, after="now") as frames:
        next(frames)
        space.http.delete(f"{space.path}/keys/{key['id']}")
        assert list(frames) == []


def test_an_event_too_large_for_nats_goes_as_a_reference_and_holds_up_nothing(broker, space):
    suite, scenarios = {"name": "large", "version": "1"}, [f"{n:090}" for n in range(10_000)]
    space.post("suites", {**suite, "scenarios": scenarios})
    space.http.put(f"{space.path}/agents/reporter/policy", json={"version": "1"})
    space.register(actions=["job.start"])
    run = space.post("runs", {"agent": "reporter", "suite": suite})["id"]
    for half, status in ((scenarios[:5000], None), (scenarios[5000:], "completed")):
        verdicts = [{"scenario": scenario, "verdict": "pass"} for scenario in half]
        space.post(f"runs/{run}/results", {"verdicts": verdicts, "status": status})
    (message,) = (each for each in published(broker.url, space) if each.subject.endswith("run.reported"))
    validate(json.loads(message.data), documents()["timekept.run.reported.json"])
    event = JSONFormat().read(None, message.data)
    assert event.get_data() is None
    assert len(space.http.get(event.get_extension("dataref")).json()["data"]["verdicts"]) == 10_000


def test_the_streams_retention_is_bounded_by_default(broker, space):
    published(broker.url, space)
    config = on_jetstream(broker.url, lambda jetstream: jetstream.stream_info("TIMEKEPT")).config
    assert (config.max_age, config.max_bytes) == (7 * 86400, 1 << 30)


def test_a_lost_stream_is_refilled_in_order_and_a_purged_one_on_request():
    with NatsServer() as broker, Node(nats=broker.url) as node:
        space = Space(node, "acme")
        published(broker.url, space)
        broker.wipe()
        space.schedule()
        broker.start()
        assert message_ids(published(broker.url, space)) == space.ids()

        async def purge(jetstream):
            await jetstream.purge_stream("TIMEKEPT")

        on_jetstream(broker.url, purge)
        assert node.admin.post("/v1/events/republish").status_code == 202
        assert message_ids(published(broker.url, space)) == space.ids()
