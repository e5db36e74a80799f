"""Agents as people see them, and the two routes that the Supervaizer SDK calls."""

from typing import Any

from timekept.adapters.api.middleware import Authorized, Page, router
from timekept.adapters.supervaizer import studio
from timekept.application.use_cases import agents
from timekept.application.use_cases.schemas import Listing
from timekept.domain.workspace.keys import READERS

_SDK = "/w/{workspace}/api/v1"
MAX_REGISTRATION = 8 << 20

managers, readers = router("manager"), router(*READERS)
sdk = router("agent", prefix=_SDK, max_body=MAX_REGISTRATION, repair_body=True)
ROUTERS = (managers, readers, sdk)


@readers.get("/agents")
async def list_agents(access: Authorized, page: Page) -> Listing[agents.AgentPage]:
    return await agents.page(access, page.limit, page.cursor)


@readers.get("/agents/{slug}")
async def get_agent(access: Authorized, slug: str) -> agents.AgentPage:
    return await agents.get(access, slug)


@managers.put("/agents/{slug}/policy")
async def save_policy(access: Authorized, slug: str, body: agents.Policy) -> agents.AgentPage:
    return await agents.save_policy(access, slug, body)


@sdk.post("/ctrl-events/")
async def receive_agent_event(access: Authorized, body: studio.AgentEvent) -> dict[str, Any]:
    """A registration, or an update on a job. Other event types are acknowledged and ignored."""
    return await studio.receive(access, body)


@sdk.get("/agents/{id}")
async def confirm_agent(access: Authorized, id: str) -> dict[str, str]:
    """The SDK asks this once for each agent of the handshake."""
    return await studio.confirm(access, id)
