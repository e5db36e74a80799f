"""Finding a schedule by its id or its name."""

import re
from collections.abc import Iterable
from typing import Any

from timekept.adapters.cli.client import Client, Failure, Refused

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def schedule(client: Client, id_or_name: str) -> dict[str, Any]:
    """A name means the one active or paused schedule that has it, or else the newest that had it."""
    by_id = None
    if _ID.fullmatch(id_or_name):
        try:
            by_id = dict(client.get(f"W/schedules/{id_or_name}"))
        except Refused as refusal:
            if refusal.status != 404:
                raise
    return by_id or _by_name(client, id_or_name)


def schedule_id(client: Client, id_or_name: str) -> str:
    return str(schedule(client, id_or_name)["id"])


def named(client: Client, name: str) -> list[dict[str, Any]]:
    return [each for each in client.items("W/schedules", name=name) if each["name"] == name]


def live(schedules: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return [each for each in schedules if each["status"] in ("active", "paused")]


def _by_name(client: Client, name: str) -> dict[str, Any]:
    matches = named(client, name)
    if not matches:
        raise Failure(f"Workspace {client.workspace} has no schedule with the id or name {name!r}.")
    if len(current := live(matches)) > 1:
        ids = ", ".join(each["id"] for each in current[:5])
        raise Failure(f"{len(current)} schedules are named {name!r}. Give an id: {ids}")
    return (current or matches)[0]
