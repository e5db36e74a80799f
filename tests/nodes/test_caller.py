"""The process that makes a node's HTTP calls."""

import asyncio
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import pytest
import uvloop
from yarl import URL

from tests.support.deployment import PATIENCE, Workspace
from tests.support.node import Node
from tests.support.processes import LOOPBACK, wait_until
from timekept.adapters.outbound import caller as caller_module
from timekept.adapters.outbound.addresses import AddressRules
from timekept.adapters.outbound.caller import ProcessTransport
from timekept.adapters.outbound.caller_process import CallerLoop
from timekept.adapters.outbound.transport import NEVER_SENT, OUR_FAULT, HttpTransport, Reply
from timekept.application.errors import Unavailable
from timekept.application.workers.loop import IDLE
from timekept.domain.run.answers import NO_ANSWER


def status_of(process):
    """The state and the parent, from Linux's /proc."""
    try:
        state, parent = (process / "stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "gone", None
    return state, int(parent)


def callers_of(pid):
    found = []
    for each in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if status_of(each)[1] == pid and b"caller_process" in (each / "cmdline").read_bytes():
                found.append(each)
    return found


def caller_of(node):
    (child,) = callers_of(node.process.pid)
    return child


def signal_own_caller(number):
    (child,) = callers_of(os.getpid())
    os.kill(int(child.name), number)
    return child


@pytest.fixture
def run_in_child(monkeypatch, tmp_path):
    """Has each caller process run some code before its own."""

    def install(code):
        (tmp_path / "sitecustomize.py").write_text(dedent(code))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


@pytest.fixture
def open_call(agent):
    """A workspace whose one run has reached the agent, which holds back its answer."""
    with Node() as node:
        workspace = Workspace(node, agent)
        agent.answering.clear()
        workspace.post("runs", workspace.job())
        wait_until(lambda: workspace.keys_sent, PATIENCE, "the call")
        yield workspace


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_when_it_stops_answering_another_repeats_its_calls_under_the_same_key(open_call, agent, number):
    first = caller_of(open_call.node)
    os.kill(int(first.name), number)
    wait_until(lambda: len(open_call.keys_sent) == 2, PATIENCE, "the second call")
    assert status_of(first)[0] == "gone"
    agent.answering.set()
    (run,) = open_call.ended_runs()
    assert (run["status"], open_call.keys_sent) == ("completed", [run["id"]] * 2)


def test_it_ends_with_a_node_that_is_killed(open_call):
    caller = caller_of(open_call.node)
    open_call.node.kill()
    wait_until(lambda: status_of(caller)[0] in ("gone", "Z"), PATIENCE, "its end")


def test_a_supervisor_that_signals_both_still_gets_a_drain(open_call, agent):
    node = open_call.node
    os.kill(int(caller_of(node).name), signal.SIGTERM)
    node.process.send(signal.SIGTERM)
    wait_until(lambda: "draining" in node.output, PATIENCE, "the drain")
    agent.answering.set()
    assert node.process.wait(PATIENCE) == 0
    node.start()
    assert [run["id"] for run in open_call.ended_runs()] == open_call.keys_sent


def against(handle, use, rules=AddressRules(allow_private=True)):  # noqa: B008
    async def run():
        caller = ProcessTransport(rules)
        async with await asyncio.start_server(handle, LOOPBACK, 0) as server:
            try:
                return await use(caller, URL(f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}/a%20b"))
            finally:
                await caller.close()

    return asyncio.run(run())


async def echo(reader, writer):
    head = await reader.readuntil(b"\r\n\r\n")
    body = head.split()[1] + await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
    writer.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
    await writer.drain()
    writer.close()


def test_each_of_many_large_calls_gets_its_own_answer():
    bodies = [bytes([number]) * 300_000 for number in range(20)]
    replies = against(echo, lambda caller, url: asyncio.gather(*(caller.post(url, {}, b) for b in bodies)))
    assert replies == [Reply(200, b"/a%20b" + body) for body in bodies]


def test_a_call_that_is_given_up_closes_its_connection():
    arrived, closed = asyncio.Event(), asyncio.Event()

    async def never_answer(reader, writer):
        arrived.set()
        await reader.read()
        closed.set()
        writer.close()

    async def give_up(caller, url):
        call = asyncio.create_task(caller.post(url, {}, b"{}"))
        await arrived.wait()
        call.cancel()
        return await asyncio.wait_for(closed.wait(), PATIENCE)

    assert against(never_answer, give_up)


def test_names_whose_lookup_hangs_hold_up_no_other(monkeypatch):
    answered, look_up = threading.Event(), socket.getaddrinfo

    def slowly(host, *arguments, **options):
        if host.startswith("dead"):
            answered.wait(PATIENCE)
            raise socket.gaierror(socket.EAI_AGAIN, "no answer")
        return look_up(LOOPBACK, *arguments, **options)

    async def call_all():
        transport = HttpTransport(AddressRules(allow_private=True))
        async with await asyncio.start_server(echo, LOOPBACK, 0) as server:
            port = server.sockets[0].getsockname()[1]
            *dead, alive = (
                asyncio.create_task(transport.post(URL(f"http://{name}.invalid:{port}/"), {}, b"1"))
                for name in [*(f"dead-{number}" for number in range(50)), "alive"]
            )
            reply = await alive
            answered.set()
            failures = await asyncio.gather(*dead)
        await transport.close()
        return reply, set(failures)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    assert uvloop.run(call_all(), loop_factory=CallerLoop) == (Reply(200, b"/1"), {NEVER_SENT})


def test_it_keeps_to_the_address_rules():
    answer = against(echo, lambda caller, url: caller.post(url, {}, b"{}"), AddressRules())
    assert answer.reason == "address_refused"


def test_a_call_that_cannot_be_sent_spares_the_next():
    async def twice(caller, url):
        return await caller.post(url, {"X-API-Key": "a\nb"}, b"1"), await caller.post(url, {}, b"2")

    assert against(echo, twice) == (OUR_FAULT, Reply(200, b"/a%20b2"))


@pytest.mark.parametrize("program", ["false", "/no/such/python"])
def test_if_it_cannot_start_calls_count_as_never_sent(program, monkeypatch):
    monkeypatch.setattr(sys, "executable", program)
    assert against(echo, lambda caller, url: caller.post(url, {}, b"{}")) == NEVER_SENT


@pytest.mark.parametrize("program", ["false", "/no/such/python"])
def test_the_check_fails_while_it_cannot_start_and_passes_once_it_can(program, monkeypatch):
    async def use(caller, url):
        assert await caller.check() == IDLE  # No process is wanted yet.
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", program)
            caller.warm_up()
            with pytest.raises(Unavailable, match="caller process"):
                await caller.check()
        await until_it_passes(caller)
        return await caller.post(url, {}, b"1")

    assert against(echo, use) == Reply(200, b"/a%20b1")


async def until(condition):
    await asyncio.to_thread(wait_until, condition, PATIENCE)


async def until_it_passes(caller):
    async with asyncio.timeout(PATIENCE):
        while True:
            with suppress(Unavailable):
                return await caller.check()
            await asyncio.sleep(0.05)


def test_the_check_fails_while_one_after_another_freezes_though_idle(monkeypatch):
    async def use(caller, url):
        caller.warm_up()
        for _ in range(3):
            await until_it_passes(caller)
            frozen = signal_own_caller(signal.SIGSTOP)
            await until(lambda frozen=frozen: status_of(frozen)[0] == "gone" and callers_of(os.getpid()))
        assert await caller.post(url, {}, b"1") == Reply(200, b"/a%20b1")
        with pytest.raises(Unavailable, match="stopped answering"):
            await caller.check()
        monkeypatch.setattr(caller_module, "STEADY_AFTER_BEATS", 1)
        return await until_it_passes(caller)

    assert against(echo, use) == IDLE


def test_one_that_freezes_before_it_is_ready_is_replaced(run_in_child, tmp_path):
    run_in_child(f"""
        import os, signal
        if not os.path.exists({str(tmp_path / "froze")!r}):
            os.mkdir({str(tmp_path / "froze")!r})
            os.kill(os.getpid(), signal.SIGSTOP)
    """)
    answer = against(echo, lambda caller, url: asyncio.wait_for(caller.post(url, {}, b"1"), PATIENCE))
    assert (answer, (tmp_path / "froze").exists()) == (Reply(200, b"/a%20b1"), True)


@pytest.mark.parametrize(
    ("hold_up", "answer"),
    [("while time.monotonic() < until: pass", Reply(200, b"/a%20b1")), ("time.sleep(600)", NO_ANSWER)],
    ids=["busy", "blocked"],
)
def test_one_whose_event_loop_is_held_up_is_replaced_only_if_it_does_no_work(run_in_child, hold_up, answer):
    run_in_child(f"""
        import time
        from timekept.adapters.outbound.transport import HttpTransport

        def post(*arguments, post=HttpTransport.post):
            until = time.monotonic() + 8
            {hold_up}
            return post(*arguments)

        HttpTransport.post = post
    """)
    assert against(echo, lambda caller, url: asyncio.wait_for(caller.post(url, {}, b"1"), PATIENCE)) == answer


def test_a_node_that_was_frozen_with_it_does_not_take_it_for_frozen():
    async def use(caller, url):
        await caller.post(url, {}, b"1")
        child = signal_own_caller(signal.SIGSTOP)
        time.sleep(8)  # noqa: ASYNC251
        await asyncio.sleep(1)  # The node thaws first.
        signal_own_caller(signal.SIGCONT)
        return await caller.post(url, {}, b"2"), callers_of(os.getpid()) == [child]

    assert against(echo, use) == (Reply(200, b"/a%20b2"), True)


def test_a_node_whose_caller_process_keeps_failing_is_not_ready():
    with Node() as node:

        def is_unready():
            for child in callers_of(node.process.pid):
                with suppress(ProcessLookupError):
                    os.kill(int(child.name), signal.SIGKILL)
            return "caller" in node.admin.get("/readyz").text

        wait_until(is_unready, PATIENCE, "the node to be unready")
