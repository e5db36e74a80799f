import json
import signal

from tests.cli.terminal import Terminal
from tests.support.node import TIMEKEPT, Node, clean_environment
from tests.support.processes import Process, free_port
from tests.support.prompt_agent import Listener
from tests.support.servers import NatsServer
from tests.support.world import ADMIN_KEY


def events(text):
    return [json.loads(line) for line in text.splitlines() if line.startswith("{")]


def test_past_events_are_filtered_and_continued(cli):
    id = cli.json("schedule create reporter --daily 6")["id"]
    cli("schedule pause", id)
    created, paused = events(cli("events tail --no-follow --type schedule --json"))
    assert events(cli("events tail --no-follow --type schedule --json --after", created["id"])) == [paused]
    line = cli("events tail --from-start --type schedule.paused --count 1")
    assert line.split()[2:] == ["schedule.paused", id, "manual"]


def test_tail_misses_and_repeats_nothing_when_the_service_is_killed(tmp_path):
    with Node() as node:
        cli = Terminal(URL=node.url, KEY=ADMIN_KEY)
        environment = clean_environment(TIMEKEPT_URL=node.url, TIMEKEPT_KEY=ADMIN_KEY)
        tail = Process([TIMEKEPT, "events", "tail", "--json"], tmp_path / "tail.log", env=environment)
        try:
            tail.wait_for(lambda: "Following" in tail.output)
            past = events(cli("events tail --no-follow --json"))
            # Frozen, it cannot connect again before the event that it must not miss.
            for version in (1, 2):
                tail.send(signal.SIGSTOP)
                node.kill()
                node.start()
                cli(f"suite publish smoke {version} a")
                tail.send(signal.SIGCONT)
                tail.wait_for(lambda version=version: len(events(tail.output)) >= version, timeout=15)
        finally:
            tail.stop()
        assert past + events(tail.output) == events(cli("events tail --no-follow --json"))


def test_tail_asks_again_for_an_event_that_came_in_part_and_ends_when_refused():
    asked = []
    replies = [
        (200, {}, b'id: a\ndata: {"type": "timekept.x"}\n\nid: b\ndata: {"type": "timekept.y"}\n'),
        (502, {}, b""),
        (401, {}, b'{"code": "unauthenticated", "detail": "Revoked."}'),
    ]
    with Listener(lambda request: asked.append(request.path) or replies.pop(0)) as service:
        result = Terminal(URL=service.url, KEY="k", WORKSPACE="w").run("events tail --json")
    assert [path.partition("?")[2] for path in asked] == ["after=now", "after=a", "after=a"]
    assert events(result.stdout) == [{"type": "timekept.x"}]
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].startswith("Error: Revoked.")


def test_tail_does_not_wait_for_a_service_that_was_never_there():
    assert "Nothing answers" in Terminal(URL=f"http://127.0.0.1:{free_port()}", WORKSPACE="w").error(
        "events tail"
    )


def test_republishing_needs_nats(cli):
    assert "--nats" in cli.error("events republish")
    with NatsServer() as nats, Node(nats=nats.url) as node:
        assert cli.but(URL=node.url)("events republish").startswith("Sending ")
