"""The demo's agent is as strict as it claims, and its checks can fail."""

import asyncio
from datetime import UTC, datetime, timedelta

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from typer.testing import CliRunner
from yarl import URL

from timekept.adapters import logs
from timekept.adapters.cli.main import app
from timekept.adapters.demo import walkthrough
from timekept.adapters.demo.agent import SLUG
from timekept.adapters.demo.environment import WORKSPACE, set_up
from timekept.adapters.demo.event_printer import EventPrinter
from timekept.adapters.supervaizer.tokens import TOKEN_HEADER, Tokens
from timekept.domain.agent.agent import Agent


class Caller:
    """Calls the demo's agent with what the service would send."""

    def __init__(self, env, agent, api_key, tokens):
        self.env, self.agent, self.api_key, self.tokens = env, agent, api_key, tokens
        self.url = URL(agent.contact.endpoint)

    def headers(self, action="job.start", hours_ago=0):
        issued_at = int((datetime.now(UTC) - timedelta(hours=hours_ago)).timestamp())
        token = self.tokens.issue(self.agent, self.url, action, issued_at)
        return {"X-API-Key": self.api_key, TOKEN_HEADER: f"Bearer {token}"}

    async def start(self, key="key-1", job_id="job-1", headers=None):
        params = {
            "action": "job.start",
            "workspace": {"id": WORKSPACE},
            "idempotency_key": key,
            "job_id": job_id,
        }
        post = self.env.admin.http.post
        async with post(
            self.url, json={"id": 1, "params": params}, headers=headers or self.headers()
        ) as reply:
            return reply.status, await reply.json()


def with_a_caller(test):
    async def run():
        async with set_up() as env:
            service = env.service
            agent = await service.app.get(Agent, WORKSPACE, SLUG)
            keys = await service.app.read(lambda: service.vault.get([agent.stream]))
            tokens = Tokens(
                env.admin.url,
                await service.app.read(lambda: service.app.storage.signing_keys.current("token")),
            )
            await test(Caller(env, agent, keys[agent.stream], tokens))

    asyncio.run(run())


def test_the_agent_makes_one_job_for_one_idempotency_key():
    async def test(caller):
        replies = [await caller.start(*call) for call in [("a", "job-1"), ("a", "job-2"), ("b", "job-3")]]

        assert [body["result"]["job_state"]["job"]["id"] for _, body in replies] == [
            "job-1",
            "job-1",
            "job-3",
        ]
        assert caller.env.jobs.ids == ["job-1", "job-3"]

    with_a_caller(test)


def test_the_agent_starts_nothing_without_its_api_key_and_a_good_token():
    name = "X-Supervaize-Workspace-Authorization"

    def signed_by_another(headers):
        token = jwt.decode_complete(
            headers[name].removeprefix("Bearer "), options={"verify_signature": False}
        )
        return jwt.encode(token["payload"], Ed25519PrivateKey.generate(), "EdDSA", token["header"])

    async def test(caller):
        good = dict(caller.headers())
        bad_tokens = [
            "",
            signed_by_another(good),
            caller.headers("job.sync")[name],
            caller.headers(hours_ago=1)[name],
        ]
        for token in bad_tokens:
            _, body = await caller.start(headers={**good, name: token})
            assert body["error"]["code"] == -32030
        status, _ = await caller.start(headers={**good, "X-API-Key": "stale"})
        assert status == 401
        assert caller.env.jobs.ids == []

    with_a_caller(test)


def test_the_printer_does_not_wait_for_an_event_that_came_before_its_turn():
    async def events():
        for topic, number in [("early", 1), ("early", 2), ("late", 3)]:
            yield {"type": f"timekept.{topic}", "time": "2027-03-01T06:00:00Z", "data": {"number": number}}

    async def listen():
        printer = EventPrinter(None, events())
        return [await printer.until("late"), await printer.until("early", 2)]

    assert asyncio.run(listen()) == [{"number": 3}, {"number": 2}]


def test_the_checks_fail_when_the_walkthrough_did_not_happen(monkeypatch):
    async def only_schedule(env):
        calendar = {"kind": "interval", "seconds": 3600}
        await env.manager.post(
            "schedules", {"agent": SLUG, "name": walkthrough.NIGHTLY, "calendar": calendar}
        )
        env.jobs.start("a key", "a job that no schedule fired", [])

    monkeypatch.setattr(walkthrough, "run", only_schedule)
    monkeypatch.setattr(logs, "configure", lambda level: None)  # It would outlast this test.

    result = CliRunner().invoke(app, ["demo", "--once"])

    assert result.exit_code == 1
    results = [line.split()[0] for line in result.stdout.partition("Checks\n")[2].splitlines()]
    assert results == ["FAILED"] * 5 + ["ok"] * 2
