from uuid import uuid4

import pytest

from tests.events.live import Space
from tests.support.mock_endpoint import MockEndpoint
from tests.support.node import Node
from tests.support.servers import NatsServer


@pytest.fixture(scope="package")
def broker():
    with NatsServer() as server:
        yield server


@pytest.fixture(scope="package")
def node(broker):
    with Node(nats=broker.url) as node:
        yield node


@pytest.fixture
def space(node):
    with MockEndpoint() as agent:
        yield Space(node, uuid4().hex, agent.url)
