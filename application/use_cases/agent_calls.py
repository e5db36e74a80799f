"""What agents tell the service by themselves: their registrations, and updates on their jobs."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from timekept.application.errors import Unavailable
from timekept.application.store.records import EarlyUpdate
from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.keys import caller_with_id
from timekept.application.use_cases.schedules import live_schedules
from timekept.domain.agent import registering
from timekept.domain.agent.agent import Agent
from timekept.domain.agent.registering import Registration
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.run import Run
from timekept.projections import runs as run_view


async def register(access: Access, registrations: Sequence[Registration], url: str, api_key: str) -> None:
    access.caller.require("agent")
    await access.service.addresses.check("details.url", url)

    def work(tx: Transaction) -> None:
        register_one = partial(
            registering.register,
            key_id=access.caller.key_id,
            key_is_live=lambda key_id: caller_with_id(access.service, key_id) is not None,
            live_schedules=partial(live_schedules, tx, access.workspace),
        )
        agents = tx.execute(
            access.actor, lambda uow: [register_one(uow, access.workspace, r) for r in registrations]
        )
        tx.storage.vault.put({agent.stream: api_key for agent in agents})

    await access.app.run(work)


async def update_job(access: Access, job_id: str, update: StatusUpdate) -> None:
    """The job id is a run's id, or one of the agent's own. An update on a job that we do not know is dropped."""
    access.caller.require("agent")

    def is_ours(tx: Transaction, agent_stream: str) -> bool:
        agent = tx.peek(Agent, agent_stream)
        return agent is not None and access.caller.may_report_for(agent)

    def tell_first(streams: list[str], tx: Transaction) -> bool:
        for stream in streams:
            run = tx.peek(Run, stream)
            if run and is_ours(tx, Agent.stream_of(run.workspace, run.agent)):
                access.change(tx, Run, run.id, Run.take_update, update, "agent_event")
                return True
        return False

    def work(tx: Transaction) -> bool:
        if tell_first(
            [Run.stream_of(access.workspace, job_id), *tx.queue().with_job_id(access.workspace, job_id)], tx
        ):
            return True
        if update.ending(stopped_is_final=False):  # Only the first is kept, so it must be one that counts.
            for agent in filter(partial(is_ours, tx), tx.queue().agents_being_called(access.workspace)):
                early = EarlyUpdate(agent, job_id, update.status, update.message, tx.now, tx.head)
                tx.storage.early_updates.add(early, on_conflict="keep")
        return False

    if not await access.app.run(work) and (ended := await _ended_runs(access, job_id)):
        await access.app.run(partial(tell_first, ended))


async def _ended_runs(access: Access, job_id: str) -> list[str]:
    """Only the view knows an ended run by its agent's own job id. An agent cannot wait for it to catch up."""
    with suppress(Unavailable):
        return await access.storage.views.database.read(
            lambda sql: run_view.latest_with_job_id(sql, access.workspace, job_id)
        )
    return []
