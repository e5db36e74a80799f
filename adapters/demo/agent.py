"""A small agent that speaks the Supervaizer protocol over HTTP. The SDK itself needs a newer Python."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from timekept.adapters.demo.client import Client, Json
from timekept.adapters.demo.jobs import Jobs
from timekept.adapters.supervaizer.tokens import INVOKE, TOKEN_HEADER, claims_of

SLUG = "support-bot"
_ACTIONS = ("job.start", "job.sync", "job.stop")
_NO_HANDLER, _TOKEN_REFUSED = -32010, -32030


class DemoAgent:
    def __init__(self, client: Client, jobs: Jobs) -> None:
        self._client = client
        self._jobs = jobs
        self._api_key = secrets.token_urlsafe(32)
        self._audience = self._id = ""
        self._jwks: Json = {}

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Listens on a free loopback port, and registers."""
        app = web.Application()
        app.router.add_post("/a2a", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            await self._register(f"http://127.0.0.1:{runner.addresses[0][1]}")
            yield
        finally:
            await runner.cleanup()
            await self._jobs.close()

    async def _register(self, url: str) -> None:
        v2 = {
            "capabilities": {"scheduled_start": True, "actions": [{"id": action} for action in _ACTIONS]},
            "a2a": {"controller_url": "/a2a"},
            "job_policy": {"sync": {"action": "job.sync"}},
        }
        agent = {"slug": SLUG, "name": "Support bot", "version": "1.0", "supervaizer_v2": v2}
        event = {
            "event_type": "server.register",
            "details": {"url": url, "api_key": self._api_key, "agents": [agent]},
        }
        studio = f"/w/{self._client.workspace}/api/v1"
        handshake = (await self._client.post(f"{studio}/ctrl-events/", event))["supervaizer_handshake"]
        authorization = handshake["workspace_authorization"]
        self._audience, self._id = authorization["audience"], authorization["agents"][0]["id"]
        await self._client.get(f"{studio}/agents/{self._id}")

    async def _answer(self, request: web.Request) -> web.Response:
        if not secrets.compare_digest(ascii(request.headers.get("X-API-Key")), ascii(self._api_key)):
            return web.json_response({"detail": "Invalid API key"}, status=401)
        call = await request.json()
        params = call["params"]
        outcome: Json
        if not await self._allows(request.headers.get(TOKEN_HEADER, "").removeprefix("Bearer "), params):
            outcome = {"error": {"code": _TOKEN_REFUSED, "message": "The token is refused."}}
        elif params["action"] not in _ACTIONS:
            outcome = {"error": {"code": _NO_HANDLER, "message": "The action has no handler."}}
        else:
            outcome = {"result": await self._act(params)}
        return web.json_response({"jsonrpc": "2.0", "id": call["id"], **outcome})

    async def _allows(self, token: str, params: Json) -> bool:
        self._jwks = self._jwks or await self._client.get("/.well-known/jwks.json")
        claims = claims_of(token, self._jwks, self._client.url, self._audience)
        return (
            claims is not None
            and claims["agent_id"] == self._id
            and claims["workspace_id"] == params["workspace"]["id"]
            and {INVOKE, params["action"]} <= set(claims["scopes"])
        )

    async def _act(self, params: Json) -> Json:
        id = params["job_id"]
        job = self._jobs.find(id)
        if params["action"] == "job.start":
            scenarios = params["mission"]["metadata"]["scenarios"] if "mission" in params else ()
            job = self._jobs.start(params["idempotency_key"], id, scenarios)
        elif params["action"] == "job.stop" and job:
            await self._jobs.stop(job)
        state = {"id": job.id, "status": job.status} if job else {"id": id, "status": "failed"}
        return {"status": "ok", "effects": [], "job_state": {"job": state}}
