"""HTTP calls to agents and webhooks."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import aiohttp
from yarl import URL

from timekept.adapters.outbound.addresses import REFUSED, AddressRules
from timekept.domain.run.answers import NO_ANSWER, Failure

MAX_REPLY = 8 * 1024 * 1024
NEVER_SENT = Failure("unreachable", "no", "yes")
OUR_FAULT = Failure("cannot_process", "maybe", "a_few_times")


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None = None  # The header, as it came.


class Transport(Protocol):
    async def post(self, url: URL, headers: Mapping[str, str], body: bytes) -> Reply | Failure:
        """Waits for as long as the other side takes."""

    async def close(self) -> None: ...


class HttpTransport:
    def __init__(self, rules: AddressRules) -> None:
        self._session = rules.session()

    async def post(self, url: URL, headers: Mapping[str, str], body: bytes) -> Reply | Failure:
        try:
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                received = bytearray()
                while chunk := await response.content.readany():
                    received += chunk
                    if len(received) > MAX_REPLY:
                        return Failure("reply_too_large", "maybe", "no")
                return Reply(response.status, bytes(received), response.headers.get("Retry-After"))
        except aiohttp.ClientConnectorError as error:
            if REFUSED in str(error.os_error):
                return Failure("address_refused", "no", "no")
            return NEVER_SENT
        except aiohttp.ConnectionTimeoutError:
            return NEVER_SENT
        except aiohttp.InvalidURL:
            return Failure("address_refused", "no", "no")
        except aiohttp.ClientResponseError:
            return Failure("malformed_reply", "maybe", "no")
        except (aiohttp.ClientError, OSError):
            return NO_ANSWER

    async def close(self) -> None:
        await self._session.close()
