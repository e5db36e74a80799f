import pytest

from tests.support.counting_agent import CountingAgent
from tests.support.deployment import Deployment


@pytest.fixture
def agent():
    with CountingAgent() as agent:
        yield agent


@pytest.fixture
def deployment(postgres_url):
    with Deployment(postgres_url) as deployment:
        yield deployment
