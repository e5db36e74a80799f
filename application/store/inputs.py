"""Job inputs. Each is stored once, in the first event of its schedule or manual run."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from timekept.application.errors import Outdated, Unreadable
from timekept.application.store.timekept import Timekept
from timekept.domain.run.events import RunDeclared
from timekept.domain.schedule.events import ScheduleCreated


def read_inputs(app: Timekept, streams: Collection[str], *, skip_newer: bool = False) -> dict[str, bytes]:
    """Inputs as JSON, by stream. One that cannot be read is left out."""
    found = {}
    for stored in app.recorder.select_at([(stream, 1) for stream in streams]):
        with suppress(Unreadable, *([Outdated] if skip_newer else [])):
            event = app.mapper.to_domain_event(stored)
            if isinstance(event, ScheduleCreated | RunDeclared) and event.private:
                found[event.originator_id] = app.storage.vault.decrypt_input(event.private.ciphertext)
    return found


def input_json(input: Mapping[str, Any]) -> bytes:
    return json.dumps(input, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
