"""What a call needs beyond its run: a client for the agent, and the job's input. For the writer's thread only."""

from collections.abc import Iterable, Sequence

from lru import LRU

from timekept.application.ports.agents import AgentClient, Connect
from timekept.application.store.inputs import read_inputs
from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.domain.agent.agent import Agent
from timekept.domain.streams import workspace_of
from timekept.domain.workspace.workspace import Workspace

_MAX_CLIENTS = 50_000
_MAX_INPUT_BYTES, _BYTES_PER_ENTRY = 128 << 20, 300


class CallCache:
    def __init__(self, app: Timekept, connect: Connect) -> None:
        self._app = app
        self._connect = connect
        self._clients: LRU[str, AgentClient] = LRU(_MAX_CLIENTS)
        self._inputs: LRU[str, bytes] = LRU(_MAX_INPUT_BYTES // _BYTES_PER_ENTRY)
        self._input_bytes = 0

    def clients(self, agents: Iterable[Agent]) -> dict[str, AgentClient]:
        """By the agent's stream. A new API key comes with a new registration, so the agent's version covers it."""
        found, stale = {}, {}
        for agent in agents:
            client = self._clients.get(agent.stream)
            if client and client.agent.version == agent.version:
                found[agent.stream] = client
            else:
                stale[agent.stream] = agent
        for stream, api_key in self._app.storage.vault.get(stale).items():
            if contact := stale[stream].contact:
                found[stream] = self._clients[stream] = self._connect(
                    stale[stream], contact.endpoint, api_key
                )
        return found

    def clients_for(self, tx: Transaction, due: Sequence[Ticket]) -> dict[str, AgentClient]:
        """It also loads the tickets' runs and workspaces, together with their agents."""
        agents = dict.fromkeys(ticket.agent for ticket in due)
        workspaces = (Workspace.stream_of(id, id) for id in dict.fromkeys(map(workspace_of, agents)))
        tx.preload([*agents, *workspaces, *(ticket.stream for ticket in due)])
        return self.clients(tx.loadable(Agent, agents))

    def inputs(self, streams: Iterable[str]) -> dict[str, bytes]:
        cached = {stream: self._inputs.get(stream) for stream in streams}
        read = read_inputs(
            self._app, [stream for stream, input in cached.items() if input is None], skip_newer=True
        )
        for stream, input in read.items():
            self._input_bytes += len(input) + _BYTES_PER_ENTRY
            while self._input_bytes > _MAX_INPUT_BYTES:
                self._input_bytes -= len(self._inputs.popitem(least_recent=True)[1]) + _BYTES_PER_ENTRY
            self._inputs[stream] = input
        return {stream: input for stream, input in cached.items() if input is not None} | read
