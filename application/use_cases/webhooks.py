"""A workspace's webhooks, and what became of their deliveries."""

import secrets
from base64 import b64encode
from datetime import datetime
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import DEFAULT_PAGE, URL_PATTERN, Listing, Resource
from timekept.domain.errors import NotFound
from timekept.domain.values import EARLIEST, Value
from timekept.domain.workspace.notices import Topic
from timekept.domain.workspace.webhooks import Webhook
from timekept.domain.workspace.workspace import MAX_WEBHOOKS, Workspace
from timekept.projections.paging import Page


class NewWebhook(Value):
    url: Annotated[str, Field(max_length=2000, pattern=URL_PATTERN)]
    events: list[Topic] = Field(list(get_args(Topic)), min_length=1, max_length=4)


class WebhookResource(Resource):
    id: str
    url: str
    events: list[Topic]
    created_at: datetime
    disabled_at: datetime | None = Field(None, description="When it answered 410 Gone. It gets nothing more.")


class RegisteredWebhook(WebhookResource):
    SHOWN_ONCE: ClassVar[tuple[str, ...]] = ("secret",)
    secret: str | None = Field(description="Shown this once. Null when an Idempotency-Key repeats the reply.")


class Delivery(Resource):
    id: str
    topic: Topic
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    problem: str | None
    next_at: datetime | None
    created_at: datetime


async def add(access: Access, body: NewWebhook) -> RegisteredWebhook:
    access.caller.require("manager")
    workspace, vault, url = (
        access.workspace,
        access.service.vault,
        await access.service.addresses.check("url", body.url),
    )
    id, topics = f"hook_{secrets.token_hex(8)}", list(dict.fromkeys(body.events))
    secret = f"whsec_{b64encode(secrets.token_bytes(32)).decode()}"

    def work(tx: Transaction) -> RegisteredWebhook:
        existing = len(tx.storage.webhooks.find("position", MAX_WEBHOOKS, workspace=workspace))
        access.change(tx, Workspace, workspace, Workspace.add_webhook, id, topics, existing)
        stored_url, stored_secret = vault.encrypt_text(url), vault.encrypt_text(secret)
        tx.storage.webhooks.add(
            Webhook(id, tx.head, workspace, stored_url, " ".join(topics), stored_secret, tx.now)
        )
        return RegisteredWebhook(id=id, url=url, events=topics, created_at=tx.now, secret=secret)

    return await access.command(work)


async def page(
    access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[WebhookResource]:
    access.caller.require("manager")
    found = await access.app.read(
        partial(access.storage.webhooks.page, limit, cursor, workspace=access.workspace)
    )
    return Listing(items=[_resource(access, row) for row in found.rows], next=found.next)


async def remove(access: Access, id: str) -> None:
    access.caller.require("manager")

    def work(tx: Transaction) -> None:
        _require(access, id)
        access.change(tx, Workspace, access.workspace, Workspace.remove_webhook, id)
        tx.storage.webhooks.remove(id=id)
        tx.storage.deliveries.remove(webhook_id=id)

    await access.app.run(work)


async def deliveries(
    access: Access, id: str, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[Delivery]:
    access.caller.require("manager")

    def read() -> Page:
        held_until = _require(access, id).held_until or EARLIEST
        found = access.storage.deliveries.page(limit, cursor, webhook_id=id)
        for row in found.rows:
            row["next_at"] = row["next_at"] and max(row["next_at"], held_until)
        return found

    found = await access.app.read(read)
    return Listing(items=[Delivery.model_validate(row) for row in found.rows], next=found.next)


def _require(access: Access, id: str) -> Webhook:
    if webhook := access.storage.webhooks.get(id=id, workspace=access.workspace):
        return webhook
    raise NotFound("webhook", id)


def _resource(access: Access, row: dict[str, Any]) -> WebhookResource:
    url = access.service.vault.decrypt_text(row["url"])
    return WebhookResource.model_validate({**row, "url": url, "events": row["topics"].split()})
