"""Job inputs. Each is stored once, in the first event of its schedule or manual run."""

from collections.abc import Collection
from contextlib import suppress

from cryptography.exceptions import InvalidTag

from timekept.adapters.store import log
from timekept.adapters.store.errors import Outdated
from timekept.adapters.store.vault import Vault
from timekept.domain.run import RunDeclared
from timekept.domain.schedule import ScheduleCreated
from timekept.projections.tables import Sql


def read(sql: Sql, vault: Vault, streams: Collection[str], *, skip_newer: bool = False) -> dict[str, bytes]:
    """Inputs as JSON, by stream. One that cannot be read is left out."""
    found = {}
    errors = (ValueError, InvalidTag, *([Outdated] if skip_newer else []))
    for entry in log.first_entries(sql, streams):
        with suppress(*errors):
            event = entry.event()
            if isinstance(event, ScheduleCreated | RunDeclared) and event.private:
                found[entry.stream] = vault.decrypt_input(event.private.ciphertext)
    return found
