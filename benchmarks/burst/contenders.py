"""Each contender, from nothing to a running scheduler whose schedules are all due at one instant."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

from benchmarks import environment, instants, wire
from benchmarks.fleet import CLIENTS, Fleet
from benchmarks.servers import Peer, Program, Redis, Timekept
from tests.support.servers import NatsServer, PostgresServer

PROBE_SIZE = 2 * CLIENTS * wire.SCHEDULES_PER_WORKSPACE
RESTART_SECONDS = 5.0
"""Allowed for stopping and for opening a full store, beyond what the first start took."""


@dataclass(frozen=True)
class Order:
    """What to set up. Whatever is started goes on `stack`, which ends it after the round."""

    stack: ExitStack
    agent_url: str
    size: int
    slack_seconds: float
    restart: bool


@dataclass(frozen=True)
class Armed:
    service: Program
    due_at: datetime
    fleet: Fleet | None = None
    setup: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Target:
    """The last job starts this many times sooner than the rival's."""

    rival: str
    times_sooner: int


@dataclass(frozen=True)
class Contender:
    title: str
    arm: Callable[[Order], Armed]
    target: Target | None = None


def _sqlite(order: Order) -> str:
    folder = order.stack.enter_context(tempfile.TemporaryDirectory(prefix="timekept-peer-"))
    return f"sqlite:///{folder}/jobs.sqlite"


def _postgres(order: Order) -> str:
    return order.stack.enter_context(PostgresServer(fsync=True)).create_database()


def _redis(order: Order) -> str:
    return order.stack.enter_context(Redis()).url


def _peer(name: str, start_store: Callable[[Order], str] | None = None) -> Callable[[Order], Armed]:
    def arm(order: Order) -> Armed:
        module = f"benchmarks.peers.{name}"
        arguments = ["--agent", f"{order.agent_url}/a2a", "--size", order.size]
        if start_store:
            arguments += ["--store", start_store(order)]
        due_at = environment.run(module, "load", *arguments, "--slack", order.slack_seconds).split()[-1]
        service = order.stack.enter_context(Peer(module, [*arguments, "--due-at", due_at]))
        return Armed(service, datetime.fromisoformat(due_at))

    return arm


def _timekept(order: Order, *options: str) -> Armed:
    began = time.monotonic()
    service = order.stack.enter_context(Timekept(*options))
    start_seconds = time.monotonic() - began
    fleet = Fleet(service, order.agent_url)
    setup = {"workspaces_per_second": fleet.add_workspaces(range(order.size))}
    needed = order.size / _probe_schedules_per_second(fleet, order.size)
    restart_seconds = start_seconds + RESTART_SECONDS if order.restart else 0
    due_at = instants.choose(needed, restart_seconds + order.slack_seconds, step_seconds=60)
    setup["schedules_per_second"] = fleet.add_schedules(range(order.size), due_at)
    if order.restart:
        service.stop()
        began = time.monotonic()
        service.start()
        setup["ready_seconds"] = time.monotonic() - began
    return Armed(service, due_at, fleet, setup)


def _probe_schedules_per_second(fleet: Fleet, size: int) -> float:
    """Time some schedules that are not due, in workspaces beyond the burst's own."""
    numbers = range(size, size + PROBE_SIZE)
    fleet.add_workspaces(numbers)
    return fleet.add_schedules(numbers, instants.far_away())


def _timekept_on_postgres(order: Order) -> Armed:
    nats = order.stack.enter_context(NatsServer())
    return _timekept(order, "--database", _postgres(order), "--nats", nats.url)


CONTENDERS = {
    "bare": Contender("Bare aiohttp loop (the limit)", _peer("bare")),
    "apscheduler-sqlite": Contender("APScheduler, SQLite", _peer("with_apscheduler", _sqlite)),
    "timekept-sqlite": Contender("Timekept, SQLite", _timekept, Target("apscheduler-sqlite", 3)),
    "apscheduler-postgres": Contender("APScheduler, PostgreSQL", _peer("with_apscheduler", _postgres)),
    "timekept-postgres": Contender(
        "Timekept, PostgreSQL and NATS", _timekept_on_postgres, Target("apscheduler-postgres", 2)
    ),
    "redbeat": Contender("Celery RedBeat, Redis", _peer("with_redbeat", _redis)),
    "dbos": Contender("DBOS, PostgreSQL", _peer("with_dbos", _postgres)),
}
"""In running order, with each Timekept right after its rival so that both meet the same machine."""
