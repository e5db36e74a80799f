"""Sends a notice in the Standard Webhooks form."""

import asyncio
import hmac
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import orjson
from yarl import URL

from timekept.adapters.outbound.transport import Transport
from timekept.application.ports.webhooks import WebhookRequest
from timekept.application.store.public_form import public_json
from timekept.application.store.timekept import Clock
from timekept.domain.run.answers import NO_ANSWER, Failure
from timekept.domain.values import rfc3339
from timekept.domain.workspace.webhooks import SendResult

_SECRET_PREFIX = "whsec_"
_MAX_EVENT_BYTES = 90_000  # Some web frameworks refuse a body over 100 kB by default.
_TIMEOUT_SECONDS = 15


class StandardWebhooks:
    def __init__(self, transport: Transport, clock: Clock) -> None:
        self._transport = transport
        self._clock = clock

    async def send(self, request: WebhookRequest) -> SendResult:
        body = _body(request)
        headers = _signed_headers(request.secret, request.id, int(self._clock().timestamp()), body)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = await self._transport.post(URL(request.url), headers, body)
        except TimeoutError:
            reply = NO_ANSWER
        if isinstance(reply, Failure):
            return SendResult(reply.reason)
        if 200 <= reply.status < 300:
            return SendResult(None)
        return SendResult(f"http_{reply.status}", _seconds_to_wait(reply.retry_after or "", self._clock()))


def _body(request: WebhookRequest) -> bytes:
    if len(public := public_json(request.event)) > _MAX_EVENT_BYTES:
        public = public_json(request.event, with_data=False)
    data = {"message": request.notice.message, "event": orjson.Fragment(public)}
    return orjson.dumps({"type": request.notice.topic, "timestamp": rfc3339(request.at), "data": data})


def _signed_headers(secret: str, message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    key = b64decode(secret.removeprefix(_SECRET_PREFIX))
    signature = b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {
        "Content-Type": "application/json",
        "User-Agent": "Timekept",
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": f"v1,{signature}",
    }


def _seconds_to_wait(retry_after: str, now: datetime) -> float:
    """The header holds a number of seconds or an HTTP date. Anything else asks for no wait."""
    try:
        if retry_after.strip().isdecimal():
            return float(retry_after)
        date = parsedate_to_datetime(retry_after)
        return max(0, (date.replace(tzinfo=date.tzinfo or UTC) - now).total_seconds())
    except (ValueError, OverflowError):
        return 0
