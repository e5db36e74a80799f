"""Issuing, recognising and revoking keys. Only a hash is stored; the log records who issued and revoked each."""

import hmac
import secrets
from datetime import datetime
from functools import partial
from typing import ClassVar, Literal

import structlog
from pydantic import Field

from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access, Service
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Listing, Resource
from timekept.domain.errors import NotFound
from timekept.domain.values import Role, Text, Value
from timekept.domain.workspace.keys import ApiKey, Caller, key_hash
from timekept.domain.workspace.workspace import Workspace

log = structlog.get_logger()


class NewKey(Value):
    role: Role
    person: Text | None = None


class NewMonitorKey(Value):
    role: Literal["monitor"]
    person: Text | None = Field(None, description="Who holds it, to tell keys apart.")


class KeyResource(Resource):
    id: str
    role: Literal[Role, "monitor"]
    person: str | None
    created_at: datetime


class IssuedKey(KeyResource):
    SHOWN_ONCE: ClassVar[tuple[str, ...]] = ("key",)
    key: str | None = Field(description="Shown this once. Null when an Idempotency-Key repeats the reply.")


def admin_key_id(service: Service) -> str:
    """It changes with the key, so a new admin key revokes the old one."""
    return f"admin-{service.vault.fingerprint(service.admin_key.encode())[:8]}"


async def caller_with_key(service: Service, key: str) -> Caller | None:
    # A header cannot carry the final newline of a key that was read from a file.
    if hmac.compare_digest(key_hash(key), key_hash(service.admin_key.strip())):
        return Caller(admin_key_id(service), "admin")
    found = await service.app.read(lambda: service.app.storage.keys.get(hash=key_hash(key)))
    return found.holder if found else None


def caller_with_id(service: Service, key_id: str) -> Caller | None:
    """None once the key is revoked."""
    if key_id == admin_key_id(service):
        return Caller(key_id, "admin")
    found = service.app.storage.keys.get(id=key_id)
    return found.holder if found else None


async def issue(access: Access, body: NewKey | NewMonitorKey) -> IssuedKey:
    """Outside any workspace it is a monitor key, which reads only `/metrics` and `/v1/status`."""
    workspace = _workspace(access)
    id, key = f"key_{secrets.token_hex(8)}", f"tk_{secrets.token_urlsafe(32)}"

    def work(tx: Transaction) -> IssuedKey:
        if workspace:
            access.change(tx, Workspace, workspace, Workspace.issue_key, id, **dict(body))
            position = tx.head
        else:
            position = 1 + sum(row["position"] for row in tx.storage.keys.page(1, None, workspace=None).rows)
        tx.storage.keys.add(ApiKey(id, position, key_hash(key), workspace, body.role, body.person, tx.now))
        return IssuedKey(id=id, key=key, **dict(body), created_at=tx.now)

    issued = await access.command(work)
    if not workspace:
        log.info("monitor key issued", key_id=id)
    return issued


async def page(access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None) -> Listing[KeyResource]:
    found = await access.app.read(
        partial(access.storage.keys.page, limit, cursor, workspace=_workspace(access))
    )
    return Listing(items=[KeyResource.model_validate(row) for row in found.rows], next=found.next)


async def revoke(access: Access, id: str) -> None:
    workspace = _workspace(access)

    def work(tx: Transaction) -> None:
        if not tx.storage.keys.remove(id=id, workspace=workspace):
            raise NotFound("key", id)
        if workspace:
            access.change(tx, Workspace, workspace, Workspace.revoke_key, id)

    await access.app.run(work)
    if not workspace:
        log.info("monitor key revoked", key_id=id)


def _workspace(access: Access) -> str | None:
    """Managers look after their workspace's keys, and the admin after those that have none."""
    access.caller.require(*(("manager",) if access.workspace else ()))
    return access.workspace or None
