from contextlib import contextmanager

import pytest

from tests.support.node import Node
from tests.support.processes import wait_until
from tests.support.servers import NatsServer


@contextmanager
def node_fed_by(feed, **settings):
    if feed == "sweep":
        with Node(**settings) as node:
            yield node
        return
    with NatsServer() as nats, Node(nats=nats.url, **settings) as node:
        if "roles" not in settings:
            # What fires before the consumer exists is left to the sweep.
            wait_until(lambda: nats.monitor("/jsz").get("consumers"), what="the consumer")
        yield node


@pytest.fixture(scope="module", params=["consumer", "sweep"], ids=["with NATS", "without NATS"])
def feed(request):
    """What should hand a firing to the dispatcher."""
    return request.param


@pytest.fixture(scope="module")
def node(feed):
    with node_fed_by(feed) as node:
        yield node


@pytest.fixture
def node_that_cannot_call(feed):
    with node_fed_by(feed, roles="api,clock,relay") as node:
        yield node
