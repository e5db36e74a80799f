"""A workspace's webhooks, and what became of their deliveries."""

import secrets
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from timekept.adapters.agents.addresses import URL_PATTERN, web_url
from timekept.adapters.operations.access import Access
from timekept.adapters.operations.shapes import DEFAULT_PAGE, Listing, Resource
from timekept.adapters.store.schema import DELIVERIES, WEBHOOKS
from timekept.adapters.store.transaction import Transaction
from timekept.adapters.webhooks import queue
from timekept.adapters.webhooks.notices import Topic, new_secret
from timekept.domain.commands import workspaces
from timekept.domain.errors import NotFound, Refusal
from timekept.domain.values import Value
from timekept.domain.workspace import WebhookAdded, WebhookRemoved
from timekept.projections.paging import Page, newest_first
from timekept.projections.tables import Sql, moment, one

MOST_WEBHOOKS = 20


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
    workspace, vault, url = access.workspace, access.service.vault, web_url("url", body.url)
    await access.service.address_rules.check("url", [url.raw_host or ""])
    id, secret, topics = f"hook_{secrets.token_hex(8)}", new_secret(), list(dict.fromkeys(body.events))

    def work(tx: Transaction) -> RegisteredWebhook:
        if one(tx.sql, "SELECT count(*) FROM webhooks WHERE workspace = ?", (workspace,)) >= MOST_WEBHOOKS:
            raise Refusal("webhook_limit_reached", f"A workspace has at most {MOST_WEBHOOKS} webhooks.")
        tx.attempt(
            access.actor,
            lambda c: c.record(workspaces.get(c, workspace), WebhookAdded, webhook_id=id, topics=topics),
        )
        # A URL often holds a token of the receiver's.
        row = (
            id,
            tx.head,
            workspace,
            vault.encrypt_text(str(url)),
            " ".join(topics),
            vault.encrypt_text(secret),
        )
        WEBHOOKS.insert(tx.sql, [(*row, tx.now.timestamp(), None, None, None)])
        return RegisteredWebhook(id=id, url=str(url), events=topics, created_at=tx.now, secret=secret)

    return await access.command(work)


async def page(
    access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[WebhookResource]:
    access.caller.require("manager")
    found = await access.read(
        lambda sql: newest_first(sql, WEBHOOKS, {"workspace = ?": access.workspace}, limit, cursor)
    )
    return Listing(items=[_resource(access, row) for row in found.rows], next=found.next)


async def remove(access: Access, id: str) -> None:
    access.caller.require("manager")

    def work(tx: Transaction) -> None:
        _require(access, tx.sql, id)
        tx.attempt(
            access.actor,
            lambda c: c.record(workspaces.get(c, access.workspace), WebhookRemoved, webhook_id=id),
        )
        queue.remove_webhook(tx.sql, id)

    await access.service.store.run(work)


async def deliveries(
    access: Access, id: str, limit: int = DEFAULT_PAGE, cursor: str | None = None
) -> Listing[Delivery]:
    access.caller.require("manager")

    def read(sql: Sql) -> Page:
        _require(access, sql, id)
        found = newest_first(sql, DELIVERIES, {"webhook_id = ?": id}, limit, cursor)
        held_until = moment(queue.held_until(sql, id))
        for row in found.rows:
            row["next_at"] = row["next_at"] and max(row["next_at"], held_until)
        return found

    found = await access.read(read)
    return Listing(items=[Delivery.model_validate(row) for row in found.rows], next=found.next)


def _require(access: Access, sql: Sql, id: str) -> None:
    if not one(sql, "SELECT 1 FROM webhooks WHERE id = ? AND workspace = ?", (id, access.workspace)):
        raise NotFound("webhook", id)


def _resource(access: Access, row: dict[str, Any]) -> WebhookResource:
    url = access.service.vault.decrypt_text(row["url"])
    return WebhookResource(
        id=row["id"],
        url=url,
        events=row["topics"].split(),
        created_at=row["created_at"],
        disabled_at=row["disabled_at"],
    )
