"""A real `timekept serve` that cannot take much more memory than it needs."""

import json
import resource
from contextlib import closing
from http.client import HTTPConnection
from itertools import repeat

import pytest

from tests.support import wire
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import wait_until
from tests.support.world import ADMIN_KEY, DAILY

MIB = 1 << 20
MEMORY_CAP = 700 * MIB
W, SDK = "/v1/workspaces/default", "/w/default/api/v1/ctrl-events/"
SCHEDULE = {"agent": "reporter", "calendar": DAILY}


class CappedNode(Node):
    def spawn(self, command, **options):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

        super().spawn(command, preexec_fn=cap, **options)


@pytest.fixture(scope="module")
def node():
    with CappedNode() as node, MockEndpoint() as agent:
        node.admin.post(SDK, json=wire.registration(agent.url)).raise_for_status()
        yield node
        assert node.admin.get("/readyz").is_success and "MemoryError" not in node.output


def compact(document):
    return json.dumps(document, separators=(",", ":")).encode()


def refusal(response, status=422):
    assert response.status_code == status, response.text[:500]
    assert len(response.content) < 20_000
    return response.json()["detail"]


@pytest.mark.parametrize(("path", "limit"), [(f"{W}/schedules", "1 MiB"), (SDK, "8 MiB")])
def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(node, path, limit):
    with closing(HTTPConnection("127.0.0.1", node.port, timeout=20)) as connection:
        connection.request(
            "POST", path, None, {"Authorization": f"Bearer {ADMIN_KEY}", "Content-Length": 1 << 40}
        )
        response = connection.getresponse()
        assert response.status == 413 and limit in json.load(response)["detail"]


def test_a_chunked_body_is_refused_before_it_ends(node):
    with closing(HTTPConnection("127.0.0.1", node.port, timeout=20)) as connection:
        headers = {"Authorization": f"Bearer {ADMIN_KEY}", "Transfer-Encoding": "chunked"}
        connection.request("POST", f"{W}/runs", None, headers)
        connection.send(b"%x\r\n%b\r\n" % (MIB + 1, b" " * (MIB + 1)))
        assert connection.getresponse().status == 413


@pytest.mark.parametrize(
    ("path", "body", "size"),
    [
        (f"{W}/schedules/preview", SCHEDULE, MIB),
        (SDK, wire.registration("http://127.0.0.1:9", "big"), 8 * MIB),
    ],
)
def test_a_body_may_fill_its_limit_and_no_more(node, path, body, size):
    assert node.admin.post(path, content=compact(body).ljust(size)).is_success
    assert "MiB" in refusal(node.admin.post(path, content=compact(body).ljust(size + 1)), 413)


def test_an_input_may_be_256_kib_counted_in_bytes(node):
    def preview(text):
        return node.admin.post(f"{W}/schedules/preview", json={**SCHEDULE, "input": {"a": text}})

    fitting = "é" * ((256 * 1024 - len('{"a":""}')) // 2)
    assert preview(fitting).is_success
    assert "256 KiB" in refusal(preview(fitting + "x"))


def test_json_may_be_nested_64_deep(node):
    def create(depth):
        input = b'{"a":' * (depth - 1) + b"1" + b"}" * (depth - 1)
        return node.admin.post(f"{W}/schedules", content=compact(SCHEDULE)[:-1] + b',"input":%b}' % input)

    assert create(64).is_success and node.admin.get(f"{W}/agents").is_success
    for depth in (65, 150_000):
        assert "64 levels" in refusal(create(depth))


def test_a_suite_may_have_10000_scenarios(node):
    def publish(count):
        suite = {"name": "s", "version": str(count), "scenarios": [f"s{n}" for n in range(count)]}
        return node.admin.post(f"{W}/suites", json=suite)

    assert publish(10_000).is_success
    assert "10000" in refusal(publish(10_001))


def test_a_page_or_preview_may_have_1000_items(node):
    def preview(count):
        return node.admin.post("/v1/calendars/preview", json={"calendar": DAILY, "count": count})

    assert len(preview(1000).json()["times"]) == 1000
    assert "1000" in refusal(preview(1001))
    assert "1000" in refusal(node.admin.post(f"{W}/schedules/preview?count=1001", json=SCHEDULE))
    assert "1000" in refusal(node.admin.get(f"{W}/events?limit=1001"))


def test_a_body_made_of_mistakes_gets_a_short_answer(node):
    bad_dates = {**SCHEDULE, "exclude": {"dates": [1] * 450}}
    assert "dates" in refusal(
        node.admin.post(f"{W}/schedules/apply", content=compact({"schedules": [bad_dates] * 1000}))
    )
    assert "known field" in refusal(
        node.admin.post(f"{W}/runs", content=compact(dict.fromkeys(range(100_000), 1)))
    )
    assert "digits" in refusal(
        node.admin.post(f"{W}/runs", content=b'{"input":{"a":%b}}' % (b"9" * 1_000_000))
    )
    event = wire.registration("http://127.0.0.1:9")
    event["details"]["agents"][0]["supervaizer_v2"]["capabilities"]["actions"] = [1] * 4_000_000
    assert "actions" in refusal(node.admin.post(SDK, content=compact(event)))


def run_on(node, agent, slug):
    """The run, once the answer to its start is recorded."""
    node.admin.post(SDK, json=wire.registration(agent.url, slug, actions=["job.start"])).raise_for_status()
    path = f"{W}/runs/" + node.admin.post(f"{W}/runs", json={"agent": slug}).json()["id"]
    wait_until(lambda: node.admin.get(path).json()["status"] != "declared")
    return node.admin.get(path).json()


@pytest.mark.parametrize(
    ("chunks", "problem"),
    [
        (lambda: [compact(wire.job_reply("job", "completed")).ljust(8 * MIB)], None),
        (lambda: [compact(wire.job_reply("job", "completed")).ljust(8 * MIB + 1)], "reply_too_large"),
        (lambda: repeat(b" " * MIB, 2000), "reply_too_large"),
        (lambda: [b"[" * MIB], "malformed_reply"),
        (lambda: [compact({"result": {"status": "ok", "effects": [1] * 4_000_000}})], "malformed_reply"),
        (lambda: [compact({"result": {"status": "ok", "effects": [{}] * 2_700_000}})], "malformed_reply"),
    ],
    ids=[
        "at the limit",
        "a byte over",
        "larger than memory",
        "deeply nested",
        "made of mistakes",
        "countless effects",
    ],
)
def test_an_agents_reply_may_be_8_mib(node, chunks, problem):
    with MockEndpoint(lambda _: (200, {}, chunks())) as agent:
        run = run_on(node, agent, "talkative")
    assert (run["status"], run["problem"]) == ("running" if problem else "completed", problem)
    assert problem != "reply_too_large" or "8 MiB" in run["message"]


@pytest.mark.parametrize("status", [302, 307])
def test_redirects_of_agents_and_webhooks_are_not_followed(node, status):
    with (
        MockEndpoint() as elsewhere,
        MockEndpoint(lambda _: (status, {"Location": elsewhere.url}, [])) as moved,
    ):
        webhook = f"{W}/webhooks/" + node.admin.post(f"{W}/webhooks", json={"url": moved.url}).json()["id"]
        assert run_on(node, moved, "moved")["reason"] == "wrong_endpoint"

        def problems():
            return [each["problem"] for each in node.admin.get(f"{webhook}/deliveries").json()["items"]]

        wait_until(lambda: problems() == [f"http_{status}"])
        node.admin.delete(webhook)
    assert elsewhere.received == []
