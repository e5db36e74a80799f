"""The SDK's `server.register` event, and our handshake."""

from hashlib import sha256
from typing import Annotated, Any

from pydantic import BaseModel, Field
from yarl import URL

from timekept.adapters.outbound.addresses import web_url
from timekept.application.use_cases.schemas import API_KEY_PATTERN, URL_PATTERN, VERSION_PATTERN
from timekept.domain.agent.events import Capabilities, Contact
from timekept.domain.agent.registering import Registration
from timekept.domain.errors import Invalid
from timekept.domain.schedule.spec import MAX_TIMEOUT_SECONDS
from timekept.domain.values import Slug, Text

_Url = Annotated[str, Field(max_length=2000, pattern=URL_PATTERN)]


class _Action(BaseModel):
    id: str


class _Capabilities(BaseModel):
    scheduled_start: Any = None
    actions: Annotated[list[_Action | str], Field(max_length=10_000, fail_fast=True)] | None = None


class _Sync(BaseModel):
    action: Text | None = "job.sync"


class _JobPolicy(BaseModel):
    default_timeout_seconds: float | None = None
    sync: _Sync | None = None


class _A2A(BaseModel):
    controller_url: _Url | None = None


class _V2(BaseModel):
    capabilities: _Capabilities = _Capabilities()
    job_policy: _JobPolicy | None = None
    a2a: _A2A | None = None


class _Agent(BaseModel):
    slug: Slug
    name: Annotated[str, Field(max_length=1000)] | None = None
    version: Annotated[str, Field(max_length=200, pattern=VERSION_PATTERN)] | None = None
    max_execution_time: float | None = None
    supervaizer_v2: _V2 | None = None


class Server(BaseModel):
    """The `details` of a registration."""

    url: _Url
    api_key: Annotated[str, Field(max_length=1000, pattern=API_KEY_PATTERN)]
    agents: Annotated[list[_Agent], Field(max_length=1000, fail_fast=True)]

    def base_url(self) -> URL:
        url = web_url("details.url", self.url)
        if url.host in ("0.0.0.0", "::"):
            problem = f"{url.host} cannot be called. Set SUPERVAIZER_PUBLIC_URL to the agent's own URL"
            raise Invalid("details.url", problem, "address_refused")
        return url

    def registrations(self) -> list[Registration]:
        if len({agent.slug for agent in self.agents}) < len(self.agents):
            raise Invalid("details.agents", "a slug is listed more than once")
        return [
            Registration(
                agent.slug,
                _capabilities(agent),
                agent.version,
                Contact(name=agent.name or agent.slug, endpoint=str(self._endpoint(agent))),
            )
            for agent in self.agents
        ]

    def handshake(self, workspace: str) -> dict[str, Any]:
        authorization = {
            "audience": audience(server_id(workspace, self.base_url())),
            "agents": [{"slug": agent.slug, "id": agent_id(workspace, agent.slug)} for agent in self.agents],
        }
        return {
            "supervaizer_handshake": {
                "controller_api_key_match": True,
                "workspace_authorization": authorization,
            }
        }

    def _endpoint(self, agent: _Agent) -> URL:
        a2a = agent.supervaizer_v2 and agent.supervaizer_v2.a2a
        path, base, field = (a2a and a2a.controller_url) or "/a2a", self.base_url(), "a2a.controller_url"
        is_absolute = "://" in path or path.startswith("//")
        endpoint = web_url(field, path if is_absolute else f"{str(base).rstrip('/')}/{path.lstrip('/')}")
        if _origin(endpoint) != _origin(base):
            raise Invalid(field, f"must stay on the registered origin, {base.origin()}")
        return endpoint


def server_id(workspace: str, url: URL) -> str:
    """We derive the id, since the SDK's own changes at each restart and another workspace could claim it."""
    return sha256(f"{workspace} {_origin(url)}".encode()).hexdigest()[:32]


def audience(server_id: str) -> str:
    return f"supervaizer-server:{server_id}"


def agent_id(workspace: str, slug: str) -> str:
    return f"{workspace}.{slug}"


def _origin(url: URL) -> str:
    return f"{url.scheme}://{url.raw_host}:{url.port}"


def _capabilities(agent: _Agent) -> Capabilities:
    v2 = agent.supervaizer_v2
    if v2 is None:
        return Capabilities(protocol=1)
    actions = {action if isinstance(action, str) else action.id for action in v2.capabilities.actions or ()}
    policy = v2.job_policy or _JobPolicy()
    timeout = policy.default_timeout_seconds or agent.max_execution_time
    return Capabilities(
        protocol=2,
        scheduled_start=v2.capabilities.scheduled_start is True,
        can_start="job.start" in actions,
        can_stop="job.stop" in actions,
        sync_action=policy.sync.action if policy.sync else None,
        timeout_seconds=int(min(timeout, MAX_TIMEOUT_SECONDS)) if timeout and timeout >= 1 else None,
    )
