"""`timekept events`."""

import json
import time
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any

import typer

from timekept.adapters.cli.client import Client, Failure, Refused, Unreachable
from timekept.adapters.cli.options import Group, Json, ServiceClient, WorkspaceClient
from timekept.adapters.cli.output import counted, done, note, print_json, say, when

app = Group(name="events", help="Follow a workspace's events, or send all to NATS again.")

_PREFIX = "timekept."
_RETRY_SECONDS = 0.5


@app.command()
def tail(
    client: WorkspaceClient,
    after: Annotated[str | None, typer.Option(metavar="ID", help="Begin after this event.")] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the first event.")] = False,
    follow: Annotated[bool, typer.Option(help="Wait for new events, or print the past ones and end.")] = True,
    types: Annotated[
        list[str] | None, typer.Option("--type", metavar="TYPE", help="Such as run or schedule.paused.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="End after so many.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one CloudEvent on each line.")] = False,
) -> None:
    """Print events as they happen. After a lost connection it goes on without a gap."""
    if after and from_start:
        raise typer.BadParameter("Give either --after or --from-start.")
    events = (
        _live(client, after or ("0" if from_start else "now"))
        if follow
        else client.items("W/events", after=after)
    )
    wanted = _prefixes(client, types) if types else _PREFIX
    for event in islice((each for each in events if f"{each['type']}.".startswith(wanted)), count):
        if as_json:
            print_json(event, indent=None)
        else:
            say(_line(event))


@app.command()
def republish(client: ServiceClient, as_json: Json = False) -> None:
    """Send the whole log to NATS again, for a stream that was lost."""
    status = client.post("/v1/events/republish")
    sending = (
        f"Sending {counted(status['head'], 'event')} again. `timekept status` shows how far the relay is."
    )
    done(status, as_json, sending)


def _prefixes(client: Client, types: list[str]) -> tuple[str, ...]:
    """A type that the service never publishes would leave the command waiting for ever."""
    known = list(client.get("/schemas/asyncapi.json")["channels"])
    names = [each.removeprefix(_PREFIX) for each in types]
    for name in names:
        if not any(f"{each}.".startswith(f"{name}.") for each in known):
            siblings = [each for each in known if each.partition(".")[0] == name.partition(".")[0]]
            choices = siblings or sorted({each.partition(".")[0] for each in known})
            raise Failure(f"No event has the type {name!r}. Choose from {', '.join(choices)}.")
    return tuple(f"{_PREFIX}{name}." for name in names)


def _live(client: Client, after: str) -> Iterator[dict[str, Any]]:
    """Only the first connection has to succeed. A refusal, as of a revoked key, ends it at any time."""
    was_connected = is_connected = False
    while True:
        try:
            id, data = after, None
            for line in client.lines("W/events", "text/event-stream", after=after):
                if not is_connected:
                    note("Connected again." if was_connected else f"Following workspace {client.workspace}.")
                    was_connected = is_connected = True
                if line.startswith(b"id:"):
                    id = line[3:].strip().decode()
                elif line.startswith(b"data:"):
                    data = line[5:]
                elif not line:  # Only a complete frame advances the position.
                    if data:
                        yield json.loads(data)
                    after, data = id, None
        except (Unreachable, Refused) as failure:
            if was_connected and isinstance(failure, Refused) and failure.status == 422:
                raise Failure(
                    "The store was restored from a backup, which forgot the last event shown. "
                    "Begin again with --from-start, or with --after an earlier event."
                ) from None
            if not was_connected or (isinstance(failure, Refused) and failure.status < 500):
                raise
        if is_connected:
            note("The connection was lost. Trying again.")
            is_connected = False
        time.sleep(_RETRY_SECONDS)


def _line(event: dict[str, Any]) -> str:
    facts = event.get("data", {})
    outcome = "  ".join(str(facts[name]) for name in ("status", "reason") if facts.get(name))
    kind = event["type"].removeprefix(_PREFIX)
    return f"{when(event['time'])}  {kind:<22}  {event.get('subject', event['id'])}  {outcome}".rstrip()
