"""The Studio side of the Supervaizer SDK: the events that its agents send."""

from typing import Any

import structlog
from pydantic import BaseModel, ValidationError

from timekept.adapters.supervaizer.registration import Server, agent_id
from timekept.adapters.supervaizer.replies import JobId
from timekept.application.use_cases import agent_calls
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import encrypted
from timekept.application.use_cases.validation import in_words
from timekept.domain.agent.agent import Agent
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.run.answers import StatusUpdate

_JOB_EVENTS = {"agent.job.end": "completed", "agent.job.error": "failed"}
log = structlog.get_logger()


class AgentEvent(BaseModel):
    """The SDK's envelope. Its other fields, and event types that we do not use, are ignored."""

    event_type: str
    source: Any = None
    details: Any = None


class _Job(BaseModel):
    id: JobId
    status: Any = None
    error: Any = None

    def status_in(self, event_type: str) -> str:
        """The SDK sends `agent.job.error` for every status but completed, even those of a running job."""
        own = self.status.lower() if isinstance(self.status, str) else None
        if own and (event_type == "agent.job.error" or own in ("failed", "cancelled")):
            return own
        return _JOB_EVENTS[event_type]


async def receive(access: Access, event: AgentEvent) -> dict[str, Any]:
    if event.event_type == "server.register":
        try:
            return await _register(access, event.details)
        except Refusal as refusal:  # The SDK shows its owner little more than our status code.
            who = {"workspace": access.workspace, "key_id": access.caller.key_id}
            log.warning("registration refused", **who, code=refusal.code, detail=refusal.message)
            raise
    if event.event_type in _JOB_EVENTS:
        source, details = (part if isinstance(part, dict) else {} for part in (event.source, event.details))
        try:
            job = _Job.model_validate({**details, "id": source.get("job") or details.get("id")})
        except ValidationError:
            return {}  # Any answer but 2xx would raise in the agent's own code.
        update = StatusUpdate(
            job.status_in(event.event_type), message=encrypted(job.error, access.service.vault)
        )
        await agent_calls.update_job(access, job.id, update)
    return {}


async def confirm(access: Access, id: str) -> dict[str, str]:
    """The SDK asks this once for each agent of the handshake."""
    agent = await access.get(Agent, id.rpartition(".")[2])
    return {"id": agent_id(agent.workspace, agent.id)}


async def _register(access: Access, details: Any) -> dict[str, Any]:
    try:
        server = Server.model_validate(details)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(".".join(map(str, ("details", *first["loc"]))), in_words(first)) from None
    await agent_calls.register(access, server.registrations(), str(server.base_url()), server.api_key)
    return server.handshake(access.workspace)
