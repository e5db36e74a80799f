"""The connection to NATS, and error messages that name the cause of a failure."""

import asyncio
import ssl
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client
from nats.js.errors import ServiceUnavailableError

from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway, CannotStart

_CONNECT_SECONDS = 9
_OFF_FOR_ACCOUNT, _OFF_FOR_SERVER = 10039, 10076


class Connection(Client):
    def __init__(self) -> None:
        super().__init__()
        self.reported: Exception | None = None  # The last error that the server sent outside a reply.
        self._has_jetstream = False
        self._refusal: Exception | None = None

    async def open(self, options: dict[str, Any]) -> None:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self.connect(error_cb=self._note_error, **options)
        except (nats.errors.Error, OSError) as error:
            # A server that refuses a client hangs up, so the last error is often a reset that hides the cause.
            raise self.outage(self._refusal or error) from None
        self.reported = None

    async def discard(self) -> None:
        # The client writes what is unsent even to a closed socket, which in uvloop is a RuntimeError.
        with suppress(nats.errors.Error, OSError, RuntimeError):
            async with asyncio.timeout(1):
                await self.close()

    def outage(self, error: Exception) -> BrokerAway:
        if isinstance(error, nats.errors.NoServersError | TimeoutError):
            error = self.reported or error
        if isinstance(error, ServiceUnavailableError):
            if error.err_code == _OFF_FOR_ACCOUNT:
                return BrokerAway(
                    "NATS: JetStream is off for this account. Enable it in the account's settings."
                )
            if error.err_code in (_OFF_FOR_SERVER, None) and not self._has_jetstream:
                return BrokerAway(
                    "NATS: JetStream is off on this server. Start nats-server with --jetstream."
                )
        return BrokerAway(f"NATS: {str(error) or 'no answer in time'}")

    async def _note_error(self, error: Exception) -> None:
        self.reported = error
        if type(error) is nats.errors.Error:  # The client uses this exact type for the server's errors.
            self._refusal = error

    async def _process_info(self, info: dict[str, Any], initial_connection: bool = False) -> None:
        # An account's or a user's own max_payload comes in a second INFO, from which the client does not take it.
        self._max_payload = info.get("max_payload", self._max_payload)
        self._has_jetstream = info.get("jetstream", False)
        await super()._process_info(info, initial_connection)


def connection_options(settings: Settings) -> dict[str, Any]:
    options: dict[str, Any] = {
        "servers": settings.nats_servers,
        "name": "timekept",
        "allow_reconnect": True,
        "max_reconnect_attempts": 1,
        "reconnect_time_wait": 0.2,
        "connect_timeout": 2,
        "ping_interval": 2,
        "max_outstanding_pings": 3,
    }
    url = urlsplit(settings.nats_servers[0])
    if url.username and url.password:  # The client would take them as written, escapes and all.
        options |= {"user": unquote(url.username), "password": unquote(url.password)}
    if settings.nats_credentials:
        options["user_credentials"] = str(settings.nats_credentials)
    if settings.nats_ca or settings.nats_cert:
        try:
            options["tls"] = context = ssl.create_default_context(cafile=settings.nats_ca)
            if settings.nats_cert:
                context.load_cert_chain(settings.nats_cert, settings.nats_key)
        except OSError as error:
            raise CannotStart(f"The NATS TLS files cannot be used: {error}") from None
    return options
