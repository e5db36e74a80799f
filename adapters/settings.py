"""The service's settings. Each is an option of `timekept serve`, or a TIMEKEPT_<NAME> variable."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, FilePath, IPvAnyNetwork, SecretStr, field_validator
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from timekept.adapters.data_folder import DEFAULT_FOLDER, DEFAULT_PORT

NodeRole = Literal["api", "clock", "relay", "dispatcher"]
_MIN_KEY = 32
ESCAPE_THE_PASSWORD = "In a password, write @ as %40, / as %2F, ? as %3F and # as %23"


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _split(value: object) -> object:
    return _parts(value) if isinstance(value, str) else value


def misplaces_password(url: str) -> bool:
    """Whether a client would take part of the password for the host or the port, and show it in an error."""
    authority, _, path = url.partition("://")[2].partition("/")
    return authority.count("@") > 1 or "@" in path.partition("?")[0]


def _is_nats_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        whole = parts.path in ("", "/") and not (parts.query or parts.fragment)
        return parts.scheme in ("nats", "tls") and bool(parts.hostname) and parts.port != 0 and whole
    except ValueError:
        return False


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TIMEKEPT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    data: Path = DEFAULT_FOLDER
    database: Annotated[str, Field(pattern=r"^postgres(ql)?://")] | None = None
    nats: str | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = DEFAULT_PORT
    public_url: Annotated[str, Field(pattern=r"^https?://[^\s/]+(/\S*)?$")] | None = None
    roles: Annotated[frozenset[NodeRole], NoDecode, BeforeValidator(_split), Field(min_length=1)] = frozenset(
        get_args(NodeRole)
    )
    allow_networks: Annotated[tuple[IPvAnyNetwork, ...], NoDecode, BeforeValidator(_split)] = ()
    admin_key: SecretStr | None = None
    secret_key: SecretStr | None = None
    previous_secret_key: SecretStr | None = None
    starts_per_agent: Annotated[int, Field(ge=1)] = 100
    drain_seconds: Annotated[float, Field(ge=0)] = 20
    nats_credentials: FilePath | None = None
    nats_ca: FilePath | None = None
    nats_cert: FilePath | None = None
    nats_key: FilePath | None = None
    nats_replicas: Annotated[int, Field(ge=1, le=5)] | None = None
    nats_max_age_days: Annotated[int, Field(ge=1)] = 7
    nats_max_bytes: Annotated[int, Field(ge=1 << 20)] = 1 << 30
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @field_validator("admin_key", "secret_key", "previous_secret_key")
    @classmethod
    def _long_enough(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and len(key) < _MIN_KEY:
            raise PydanticCustomError("too_short", f"Must have {_MIN_KEY} characters or more")
        return key

    @field_validator("database")
    @classmethod
    def _with_a_whole_password(cls, url: str | None) -> str | None:
        if url and misplaces_password(url):
            raise PydanticCustomError("url", ESCAPE_THE_PASSWORD)
        return url

    @field_validator("nats")
    @classmethod
    def _of_nats_urls(cls, text: str | None) -> str | None:
        if text is not None and not all(map(_is_nats_url, _parts(text) or [""])):
            raise PydanticCustomError(
                "url", f"Each URL should be like nats://host:4222 or tls://host:4222. {ESCAPE_THE_PASSWORD}"
            )
        return text

    @field_validator("public_url")
    @classmethod
    def _without_final_slash(cls, url: str | None) -> str | None:
        return url and url.rstrip("/")

    @property
    def issuer(self) -> str:
        return self.public_url or f"http://127.0.0.1:{self.port}"

    @property
    def nats_servers(self) -> list[str]:
        return _parts(self.nats or "")

    @property
    def listens_on_loopback_only(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"
