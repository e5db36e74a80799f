"""`timekept serve`: a node and its HTTP server, until a signal drains it."""

import asyncio
import gc
import resource
import signal
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import structlog
import uvicorn
import uvloop

from timekept.adapters import logs
from timekept.adapters.bootstrap import running
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.settings import Settings
from timekept.adapters.web_app import create_app
from timekept.application.errors import CannotStart, Unavailable
from timekept.application.use_cases.access import Service

log = structlog.get_logger()


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The node drains first, while agents can still fetch keys and send events.


def serve(settings: Settings) -> None:
    logs.configure(settings.log_level)
    _tune_process()
    try:
        uvloop.run(_serve_until_signalled(settings))
    except Unavailable as error:
        raise CannotStart(str(error)) from None


@asynccontextmanager
async def serving(settings: Settings) -> AsyncIterator[Service]:
    """A node that listens. With port 0, `service.public_url` has the one that it got."""
    with _listen(settings) as listener:
        settings = settings.model_copy(update={"port": listener.getsockname()[1]})
        async with running(settings) as service:
            config = uvicorn.Config(
                create_app(service, serves_api="api" in settings.roles),
                log_config=None,
                access_log=False,
                lifespan="off",
                server_header=False,
                timeout_graceful_shutdown=3,
            )
            http = _HttpServer(config)
            answering = asyncio.create_task(http.serve([listener]))
            if not settings.database:
                DataFolder(settings.data).write("url", _local_url(settings))
            where = {"database": "PostgreSQL"} if settings.database else {"data": str(settings.data)}
            log.info(
                "serving",
                url=_local_url(settings),
                **where,
                nats=bool(settings.nats),
                roles=sorted(settings.roles),
            )
            try:
                yield service
            finally:
                await service.node.drain(settings.drain_seconds)
                http.should_exit = True
                await answering


async def _serve_until_signalled(settings: Settings) -> None:
    signalled = asyncio.Event()

    def stop() -> None:
        signalled.set()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A start or a drain can wait on a database that hangs.

    for each in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(each, stop)
    async with serving(settings):
        gc.freeze()
        await signalled.wait()
        log.info("draining")


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=4096)
    except OSError as error:
        raise CannotStart(
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}."
        ) from None


def _local_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _tune_process() -> None:
    # Each open call holds a file descriptor.
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 < hard < 65536 else 65536, hard))
    # A burst makes many objects and few cycles, and the caches make each full collection slow.
    gc.set_threshold(250_000, 20, 100)
    # A thread that comes back from the database should not wait long behind a busy one.
    sys.setswitchinterval(0.001)
