"""The token with which a call proves to an agent that it comes from its workspace."""

from typing import Any, NamedTuple

import jwt
from yarl import URL

from timekept.adapters.supervaizer.registration import agent_id, audience, server_id
from timekept.application.ports.secrets import SigningKey
from timekept.domain.agent.agent import Agent

INVOKE = "supervaizer/action.invoke"
TOKEN_HEADER = "X-Supervaize-Workspace-Authorization"
_LIFE_SECONDS = 900


class Tokens(NamedTuple):
    issuer: str
    key: SigningKey

    def issue(self, agent: Agent, url: URL, action: str, issued_at: int) -> str:
        server = server_id(agent.workspace, url)
        claims = {
            "iss": self.issuer,
            "aud": audience(server),
            "server_id": server,
            "agent_id": agent_id(agent.workspace, agent.id),
            "agent_slug": agent.id,
            "workspace_id": agent.workspace,
            "grant_id": agent.owner_key_id,
            "scopes": [INVOKE, action],
            "iat": issued_at,
            "exp": issued_at + _LIFE_SECONDS,
        }
        return jwt.encode(claims, self.key.private, "EdDSA", headers={"kid": self.key.kid})


def claims_of(token: str, jwks: dict[str, Any], issuer: str, audience: str) -> dict[str, Any] | None:
    """Verify a token as an agent does. Return None unless it is valid."""
    try:
        key = jwt.PyJWKSet.from_dict(jwks)[jwt.get_unverified_header(token)["kid"]]
        return jwt.decode(token, key, ["EdDSA"], issuer=issuer, audience=audience, leeway=30)
    except (jwt.InvalidTokenError, KeyError):
        return None
