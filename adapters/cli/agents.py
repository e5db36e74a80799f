"""`timekept agent`."""

import json
import os
import secrets
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated, Any, TextIO
from urllib.parse import urlsplit

import typer

from timekept.adapters.cli import runs, schedules
from timekept.adapters.cli.client import Client, Failure, segment
from timekept.adapters.cli.options import Agent, Group, Json, Pager, WorkspaceClient, read_as
from timekept.adapters.cli.output import Columns, done, fields, note, print_json, say, table
from timekept.adapters.terminal import safe

app = Group(name="agent", help="Connect agents, and see what they can do.")

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def _agent_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or parts.hostname in (None, "0.0.0.0", "::") or parts.port == 0:
        raise ValueError("must be an address that the service can call, such as https://agent.example.com")
    return text.rstrip("/")


@app.command()
def env(
    client: WorkspaceClient,
    agent_url: Annotated[
        str | None, read_as(_agent_url, "URL", "Where the service reaches the agent, if not on this machine.")
    ] = None,
    export: Annotated[bool, typer.Option(help="Lines for a shell, or plain ones for an env file.")] = True,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new file, which only you can read.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Issue an agent key, and print the variables that a Supervaizer agent needs.

    An agent needs the same ones at each start, so keep them: timekept agent env --out agent.env
    """
    with _secret_file(out) if out else nullcontext() as file:
        variables = _issue_variables(client, agent_url)
        lines = (
            safe(f"export {name}={shlex.quote(value)}" if export else f"{name}={value}")
            for name, value in variables.items()
        )
        typer.echo(json.dumps(variables, indent=2) if as_json else "\n".join(lines), file)


@app.command("list")
def list_(pager: Pager, client: WorkspaceClient) -> None:
    """List the agents that have registered."""
    columns: Columns = {
        "slug": "slug",
        "version": "version",
        "schedulable": lambda each: "key revoked" if each["key_revoked"] else each["scheduled_start"],
        "policy": "policy_version",
        "url": "url",
    }
    pager.show(
        client, "W/agents", columns, "No agents. `timekept agent env` prints what one needs to register."
    )


@app.command()
def show(client: WorkspaceClient, agent: Agent, as_json: Json = False) -> None:
    """Show an agent, its schedules and its latest runs."""
    page = client.get(f"W/agents/{segment(agent)}")
    if as_json:
        print_json(page)
        return
    fields(_describe(page))
    for name, columns in (("schedules", schedules.COLUMNS), ("runs", runs.COLUMNS)):
        say()
        say(name.title() if page[name] else f"No {name}.")
        if page[name]:
            table(page[name], {heading: each for heading, each in columns.items() if heading != "agent"})
    if page["more_schedules"]:
        note(f"There are more schedules: timekept schedule list --agent {agent}")
    if page["runs"]:
        note(f"For all its runs: timekept run list --agent {agent}")


@app.command()
def policy(
    client: WorkspaceClient,
    agent: Agent,
    version: Annotated[str, typer.Argument(metavar="VERSION")],
    as_json: Json = False,
) -> None:
    """Save the policy version that an agent's next suite runs use."""
    page = client.call("PUT", f"W/agents/{segment(agent)}/policy", {"version": version})
    done(page, as_json, f"The policy of {agent} is now version {version}.")


@contextmanager
def _secret_file(path: Path) -> Iterator[TextIO]:
    """Never overwrite a file, since the agent can register only with the key that it already holds."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise Failure(f"{path} exists, so no key was issued. Go on using it, or name a new file.") from None
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            yield file
    except BaseException:
        path.unlink()
        raise


def _issue_variables(client: Client, agent_url: str | None) -> dict[str, str]:
    service = client.me["public_url"]
    issued = client.post("W/keys", {"role": "agent"})
    address = _address(agent_url, service)
    note(f"Issued {issued['id']}. Keep it: an agent belongs to the key that registers it.")
    if not address:
        note("Also set SUPERVAIZER_PUBLIC_URL to the URL at which the service reaches the agent.")
    if _is_local(service) and agent_url and not _is_local(agent_url):
        note(f"Warning: no other machine reaches {service}. Start the service with --public-url.")
    return {
        "SUPERVAIZE_API_URL": service,
        "SUPERVAIZE_WORKSPACE_ID": client.workspace,
        "SUPERVAIZE_API_KEY": issued["key"],
        # Without it each process makes up a key and registers it, which locks the agent's other processes out.
        "SUPERVAIZER_API_KEY": secrets.token_hex(32),
        "SUPERVAIZER_WORKSPACE_AUTH_REQUIRED": "true",
        "SUPERVAIZER_WORKSPACE_AUTH_ISSUER": service,
        "SUPERVAIZER_WORKSPACE_AUTH_JWKS_URL": f"{service}/.well-known/jwks.json",
        **address,
    }


def _address(agent_url: str | None, service: str) -> dict[str, str]:
    """By default the SDK registers itself as 0.0.0.0, which cannot be called."""
    if agent_url is None:
        return {"SUPERVAIZER_HOST": "127.0.0.1"} if _is_local(service) else {}
    parts = urlsplit(agent_url)
    if _is_local(agent_url) and parts.port:
        listening = {"SUPERVAIZER_HOST": str(parts.hostname), "SUPERVAIZER_PORT": str(parts.port)}
        return {**listening, "SUPERVAIZER_PUBLIC_URL": agent_url}
    return {"SUPERVAIZER_PUBLIC_URL": agent_url}


def _is_local(url: str) -> bool:
    return urlsplit(url).hostname in _LOOPBACK


def _describe(page: dict[str, Any]) -> dict[str, object]:
    return {
        "Slug": page["slug"],
        "Name": page["name"],
        "Version": page["version"],
        "URL": page["url"],
        "Schedulable": page["scheduled_start"],
        "Why not": page["why_not_schedulable"],
        "Not called": "Its key is revoked. Start it with a new one from `timekept agent env`."
        if page["key_revoked"]
        else None,
        "Policy": page["policy_version"],
    }
