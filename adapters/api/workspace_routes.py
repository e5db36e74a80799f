"""Workspaces, grants, keys, suites and webhooks."""

from timekept.adapters.api.middleware import Authorized, Page, router
from timekept.application.use_cases import keys, webhooks, workspaces
from timekept.application.use_cases.schemas import Listing
from timekept.application.use_cases.workspaces import WorkspaceResource
from timekept.domain.workspace.keys import READERS

creating, listing = router(prefix="/v1/workspaces"), router(*READERS, prefix="/v1/workspaces")
admins, managers, readers = router(), router("manager"), router(*READERS)
ROUTERS = (creating, listing, admins, managers, readers)


@creating.post("", status_code=201)
async def create_workspace(access: Authorized, body: workspaces.NewWorkspace) -> WorkspaceResource:
    return await workspaces.create(access, body)


@listing.get("")
async def list_workspaces(access: Authorized, page: Page) -> Listing[WorkspaceResource]:
    return await workspaces.page(access, page.limit, page.cursor)


@readers.get("")
async def get_workspace(access: Authorized) -> WorkspaceResource:
    return await workspaces.get(access)


@admins.patch("")
async def change_workspace(access: Authorized, body: workspaces.WorkspaceChange) -> WorkspaceResource:
    return await workspaces.change(access, body)


@admins.post("/grants", status_code=201)
async def grant_runs(access: Authorized, body: workspaces.Grant) -> WorkspaceResource:
    return await workspaces.grant(access, body)


@managers.post("/keys", status_code=201)
async def issue_key(access: Authorized, body: keys.NewKey) -> keys.IssuedKey:
    return await keys.issue(access, body)


@managers.get("/keys")
async def list_keys(access: Authorized, page: Page) -> Listing[keys.KeyResource]:
    return await keys.page(access, page.limit, page.cursor)


@managers.delete("/keys/{id}", status_code=204)
async def revoke_key(access: Authorized, id: str) -> None:
    await keys.revoke(access, id)


@managers.post("/suites", status_code=201)
async def publish_suite(access: Authorized, body: workspaces.NewSuite) -> workspaces.SuiteResource:
    return await workspaces.publish_suite(access, body)


@readers.get("/suites")
async def list_suites(access: Authorized, page: Page) -> Listing[workspaces.SuiteSummary]:
    return await workspaces.suites(access, page.limit, page.cursor)


@managers.post("/webhooks", status_code=201)
async def add_webhook(access: Authorized, body: webhooks.NewWebhook) -> webhooks.RegisteredWebhook:
    return await webhooks.add(access, body)


@managers.get("/webhooks")
async def list_webhooks(access: Authorized, page: Page) -> Listing[webhooks.WebhookResource]:
    return await webhooks.page(access, page.limit, page.cursor)


@managers.delete("/webhooks/{id}", status_code=204)
async def remove_webhook(access: Authorized, id: str) -> None:
    await webhooks.remove(access, id)


@managers.get("/webhooks/{id}/deliveries")
async def list_deliveries(access: Authorized, id: str, page: Page) -> Listing[webhooks.Delivery]:
    return await webhooks.deliveries(access, id, page.limit, page.cursor)
