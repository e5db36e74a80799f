"""Starting, syncing and stopping jobs. An agent protocol is an implementation of `Connect`."""

from collections.abc import Callable, Sequence
from typing import Protocol

from timekept.domain.agent.agent import Agent
from timekept.domain.run.answers import Answer
from timekept.domain.run.run import Run


class AgentClient(Protocol):
    """Speaks to an agent as of one registration. A call waits until it is answered or cancelled."""

    agent: Agent

    def prepare(self) -> None:
        """Do ahead what a start within the next minute would have to do. It sends nothing."""

    async def start(self, run: Run, input: bytes, scenarios: Sequence[str]) -> Answer:
        """Starting the same run again must not make a second job."""

    async def sync(self, run: Run) -> Answer: ...

    async def stop(self, run: Run) -> Answer: ...


Connect = Callable[[Agent, str, str], AgentClient]  # Given the agent, its endpoint and its API key.
