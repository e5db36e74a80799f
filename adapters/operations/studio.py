"""The Studio side of the Supervaizer SDK: registration, and the events that agents send."""

from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from pydantic import BaseModel, ValidationError

from timekept.adapters.agents.registration import Server, agent_id
from timekept.adapters.agents.replies import JobId, encrypted
from timekept.adapters.operations.access import Access, caller_with_id
from timekept.adapters.operations.mistakes import in_words
from timekept.adapters.operations.runs import may_report
from timekept.adapters.operations.schedules import live_schedules
from timekept.adapters.store import early_news, tickets
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.transaction import Transaction
from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import agents, following
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.news import News
from timekept.domain.run import Run
from timekept.projections import runs as run_view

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
    access.caller.require("agent")
    if event.event_type == "server.register":
        try:
            return await _register(access, event.details)
        except Refusal as refusal:  # The SDK shows its owner little more than our status code.
            who = {"workspace": access.workspace, "key_id": access.caller.key_id}
            log.warning("registration refused", **who, code=refusal.code, detail=refusal.message)
            raise
    if event.event_type in _JOB_EVENTS:
        await _hear_of_a_job(access, event)
    return {}


async def confirm(access: Access, id: str) -> dict[str, str]:
    access.caller.require("agent")
    agent = await access.service.store.get(Agent, access.workspace, id.rpartition(".")[2])
    return {"id": agent_id(agent.workspace, agent.id)}


async def _register(access: Access, details: Any) -> dict[str, Any]:
    try:
        server = Server.model_validate(details)
    except ValidationError as error:
        first = error.errors()[0]
        raise Invalid(".".join(map(str, ("details", *first["loc"]))), in_words(first)) from None
    service, workspace, registrations = access.service, access.workspace, server.registrations()
    await service.address_rules.check("details.url", [server.base_url().raw_host or ""])

    def work(tx: Transaction) -> None:
        def command(changes: Changes) -> list[Agent]:
            return [
                agents.register(
                    changes,
                    workspace,
                    registration,
                    key_id=access.caller.key_id,
                    key_is_live=lambda key_id: caller_with_id(service, tx.sql, key_id) is not None,
                    live_schedules=lambda slug: live_schedules(tx, workspace, slug),
                )
                for registration in registrations
            ]

        service.vault.put(
            tx.sql, {agent.stream: server.api_key for agent in tx.attempt(access.actor, command)}
        )

    await service.store.run(work)
    return server.handshake(workspace)


async def _hear_of_a_job(access: Access, event: AgentEvent) -> None:
    source, details = (part if isinstance(part, dict) else {} for part in (event.source, event.details))
    try:
        job = _Job.model_validate({**details, "id": source.get("job") or details.get("id")})
    except ValidationError:
        return  # Any answer but 2xx would raise in the agent's own code.
    news = News(job.status_in(event.event_type), message=encrypted(job.error, access.service.vault))

    def is_ours(tx: Transaction, agent_stream: str) -> bool:
        agent = tx.peek(Agent, agent_stream)
        return agent is not None and may_report(access, agent.owner_key_id)

    def hear(stream: str, changes: Changes) -> None:
        following.hear(changes, changes.at(Run, stream), news, "agent_event")

    def tell_first(streams: list[str], tx: Transaction) -> bool:
        for stream in streams:
            run = tx.peek(Run, stream)
            if run and is_ours(tx, Agent.stream_of(run.workspace, run.agent)):
                tx.attempt(access.actor, partial(hear, stream))
                return True
        return False

    def work(tx: Transaction) -> bool:
        tx.flush()
        open_runs = tickets.with_job_id(tx.sql, access.workspace, job.id)
        if tell_first([Run.stream_of(access.workspace, job.id), *open_runs], tx):
            return True
        if news.ending(stopped_is_final=False):  # Only the first is kept, so it must be one that counts.
            for agent_stream in tickets.agents_being_called(tx.sql, access.workspace):
                if is_ours(tx, agent_stream):
                    early_news.keep(tx.sql, agent_stream, job.id, news, tx.now)
        return False

    if not await access.service.store.run(work) and (ended := await _runs_of_job(access, job.id)):
        await access.service.store.run(partial(tell_first, ended))


async def _runs_of_job(access: Access, job_id: str) -> list[str]:
    """Only the view knows an ended run by its agent's own job id. The SDK cannot wait for it to catch up."""
    with suppress(Unavailable):
        views = access.service.views.database
        return await views.read(lambda sql: run_view.latest_with_job_id(sql, access.workspace, job_id))
    return []
