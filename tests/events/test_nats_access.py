import ssl

import pytest
import uvloop

from tests.events.live import Space, message_ids, published
from tests.events.nats_credentials import certificate, operator_mode
from tests.support.node import Node
from tests.support.servers import NatsServer, free_port, wait_until
from timekept.adapters.nats.jetstream import JetStream
from timekept.adapters.settings import Settings
from timekept.application.errors import BrokerAway

PASSWORD_ONLY = 'authorization {user: timekept, password: "hush-p@ss/word"}'


def with_password(broker, password):
    return broker.url.replace("//", f"//timekept:{password}@")


def assert_publishes(broker, settings, **client):
    with Node(**settings, log_level="debug") as node:
        space = Space(node, "acme")
        assert message_ids(published(broker.url, space, **client)) == space.ids()
        assert "hush" not in node.output


def problem_with(**settings):
    """What the status says of the relay. The node's log and status hold no password."""
    with Node(**settings, log_level="debug") as node:

        def problem():
            loops = node.admin.get("/v1/status").json()["loops"]
            return next(loop["problem"] for loop in loops if loop["name"] == "relay")

        found = wait_until(problem)
        assert "hush" not in found + node.output
        return found


def test_a_user_and_password_go_in_the_url_percent_encoded():
    with NatsServer(PASSWORD_ONLY) as broker:
        settings = {"nats": with_password(broker, "hush-p%40ss%2Fword")}
        assert_publishes(broker, settings, user="timekept", password="hush-p@ss/word")


def test_a_wrong_password_is_named_as_the_cause():
    with NatsServer(PASSWORD_ONLY) as broker:
        assert "authorization" in problem_with(nats=with_password(broker, "hush-wrong")).lower()


@pytest.mark.parametrize("another_is_down", [False, True])
def test_a_wrong_password_is_named_at_every_try(another_is_down):
    async def problems(urls):
        bus, found = JetStream(Settings(nats=urls)), set()
        for _ in range(15):
            with pytest.raises(BrokerAway) as raised:
                await bus.stream()
            found.add(str(raised.value))
        await bus.close()
        return found

    with NatsServer(PASSWORD_ONLY) as broker:
        urls = with_password(broker, "wrong") + another_is_down * f",nats://127.0.0.1:{free_port()}"
        (problem,) = uvloop.run(problems(urls))
    assert "Authorization Violation" in problem


def test_a_credentials_file_signs_in(tmp_path):
    file = tmp_path / "user.creds"
    with NatsServer(operator_mode(file)) as broker:
        assert_publishes(broker, {"nats": broker.url, "nats_credentials": file}, user_credentials=str(file))


def test_tls_checks_both_sides(tmp_path):
    (server, server_key), (client, client_key) = (
        certificate(tmp_path, "server"),
        certificate(tmp_path, "client"),
    )
    context = ssl.create_default_context(cafile=server)
    context.load_cert_chain(client, client_key)
    config = f'tls {{cert_file: "{server}", key_file: "{server_key}", ca_file: "{client}", verify: true}}'
    with NatsServer(config) as broker:
        settings = {"nats": broker.url.replace("nats:", "tls:"), "nats_cert": client, "nats_key": client_key}
        assert_publishes(broker, {**settings, "nats_ca": server}, tls=context)
        assert "certificate" in problem_with(**settings, nats_ca=client).lower()


def test_a_node_told_to_use_tls_sends_nothing_in_clear():
    with NatsServer() as broker:
        assert "secure connection" in problem_with(nats=broker.url.replace("nats:", "tls:"))
        assert broker.monitor("/jsz")["streams"] == 0
