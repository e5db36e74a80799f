"""Runs of an agent whose key is revoked. Nobody is called about them until a live key registers its slug."""

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import ending, following, reports, workspaces
from timekept.domain.news import Examination
from timekept.domain.run import EndChecked, Run


def affects(changes: Changes, agent: Agent) -> bool:
    """Given the agent as it was when a call left, this says whether the reply must be ignored."""
    return workspaces.get(changes, agent.workspace).has_revoked(agent)


def settle(changes: Changes, run: Run) -> None:
    """Do without the calls that the run is waiting for. Its timeout is no failure, since the agent was not asked."""
    following.examined(changes, run, Examination())
    if run.is_open and changes.now >= run.deadline_at:
        ending.finish(changes, run, "unconfirmed", "agent_key_revoked", confirmed=False)
    reports.close(changes, run)
    if (
        run.stop_owed
        and run.finished_at
        and abs(changes.now - run.finished_at).total_seconds() >= run.timeout_seconds
    ):
        changes.record(run, EndChecked, confirmed=False)  # Until then, the stop waits for a live key.
