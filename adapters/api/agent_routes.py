"""Agents as people see them, and the two routes that the Supervaizer SDK calls."""

from typing import Any

from timekept.adapters.api.middleware import Authorized, router
from timekept.adapters.supervaizer import studio
from timekept.application.use_cases import agents
from timekept.domain.workspace.keys import READERS

_SDK = "/w/{workspace}/api/v1"
MAX_REGISTRATION = 8 << 20

managers, readers = router("manager"), router(*READERS)
sdk = router("agent", prefix=_SDK, max_body=MAX_REGISTRATION, repair_body=True)
ROUTERS = (managers, readers, sdk)

readers.expose("GET /agents", "list_agents", agents.page)
readers.expose("GET /agents/{slug}", "get_agent", agents.get)
managers.expose("PUT /agents/{slug}/policy", "save_policy", agents.save_policy)
sdk.expose("GET /agents/{id}", "confirm_agent", studio.confirm)


@sdk.post("/ctrl-events/")
async def receive_agent_event(access: Authorized, body: studio.AgentEvent) -> dict[str, Any]:
    """A registration, or an update on a job. Other event types are acknowledged and ignored."""
    return await studio.receive(access, body)
