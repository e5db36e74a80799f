"""Workspaces, grants, keys, suites and webhooks."""

from timekept.adapters.api.middleware import router
from timekept.application.use_cases import keys, webhooks, workspaces
from timekept.domain.workspace.keys import READERS

creating, listing = router(prefix="/v1/workspaces"), router(*READERS, prefix="/v1/workspaces")
admins, managers, readers = router(), router("manager"), router(*READERS)
ROUTERS = (creating, listing, admins, managers, readers)

creating.expose("POST", "create_workspace", workspaces.create, 201)
listing.expose("GET", "list_workspaces", workspaces.page)
readers.expose("GET", "get_workspace", workspaces.get)
admins.expose("PATCH", "change_workspace", workspaces.change)
admins.expose("POST /grants", "grant_runs", workspaces.grant, 201)
managers.expose("POST /keys", "issue_key", keys.issue, 201, body=keys.NewKey)
managers.expose("GET /keys", "list_keys", keys.page)
managers.expose("DELETE /keys/{id}", "revoke_key", keys.revoke, 204)
managers.expose("POST /suites", "publish_suite", workspaces.publish_suite, 201)
readers.expose("GET /suites", "list_suites", workspaces.suites)
managers.expose("POST /webhooks", "add_webhook", webhooks.add, 201)
managers.expose("GET /webhooks", "list_webhooks", webhooks.page)
managers.expose("DELETE /webhooks/{id}", "remove_webhook", webhooks.remove, 204)
managers.expose("GET /webhooks/{id}/deliveries", "list_deliveries", webhooks.deliveries)
