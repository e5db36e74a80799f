"""A workspace's keys. Only a hash is stored; the log records who issued and revoked each."""

import secrets
from datetime import datetime
from typing import ClassVar

from pydantic import Field

from timekept.adapters.operations.access import Access, key_hash
from timekept.adapters.operations.shapes import DEFAULT_PAGE, Listing, Resource
from timekept.adapters.store.schema import KEYS
from timekept.adapters.store.transaction import Transaction
from timekept.domain.commands import workspaces
from timekept.domain.errors import NotFound
from timekept.domain.values import Role, Text, Value
from timekept.domain.workspace import KeyIssued, KeyRevoked
from timekept.projections.paging import newest_first


class NewKey(Value):
    role: Role
    person: Text | None = None


class KeyResource(Resource):
    id: str
    role: Role
    person: str | None
    created_at: datetime


class IssuedKey(KeyResource):
    SHOWN_ONCE: ClassVar[tuple[str, ...]] = ("key",)
    key: str | None = Field(description="Shown this once. Null when an Idempotency-Key repeats the reply.")


def new_id_and_key() -> tuple[str, str]:
    return f"key_{secrets.token_hex(8)}", f"tk_{secrets.token_urlsafe(32)}"


async def issue(access: Access, body: NewKey) -> IssuedKey:
    access.caller.require("manager")
    id, key = new_id_and_key()

    def work(tx: Transaction) -> IssuedKey:
        tx.attempt(
            access.actor,
            lambda c: c.record(workspaces.get(c, access.workspace), KeyIssued, key_id=id, **dict(body)),
        )
        KEYS.insert(
            tx.sql,
            [(id, tx.head, key_hash(key), access.workspace, body.role, body.person, tx.now.timestamp())],
        )
        return IssuedKey(id=id, key=key, role=body.role, person=body.person, created_at=tx.now)

    return await access.command(work)


async def page(access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None) -> Listing[KeyResource]:
    access.caller.require("manager")
    found = await access.read(
        lambda sql: newest_first(sql, KEYS, {"workspace = ?": access.workspace}, limit, cursor)
    )
    return Listing(items=[KeyResource.model_validate(row) for row in found.rows], next=found.next)


async def revoke(access: Access, id: str) -> None:
    access.caller.require("manager")

    def work(tx: Transaction) -> None:
        if not tx.sql.execute("DELETE FROM keys WHERE id = ? AND workspace = ?", (id, access.workspace)):
            raise NotFound("key", id)
        tx.attempt(
            access.actor, lambda c: c.record(workspaces.get(c, access.workspace), KeyRevoked, key_id=id)
        )

    await access.service.store.run(work)
