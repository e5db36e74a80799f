"""`timekept restore`."""

from timekept.adapters.cli.client import Client
from timekept.adapters.cli.options import Json, commands, connected_to_service
from timekept.adapters.cli.output import done, utc

app = commands("restore", "Put a served backup into service.")


@app.command()
@connected_to_service
def confirm(client: Client, as_json: Json = False) -> None:
    """Let a served backup call agents, webhooks and NATS.

    First stop the original, and pause, cancel or revoke again what was stopped since the backup.
    """
    found = client.post("/v1/restore/confirm")
    if found["backed_up_at"]:
        done(
            found,
            as_json,
            f"The backup of {utc(found['backed_up_at'])} is in service. Its schedules fire from now on.",
        )
    else:
        done(found, as_json, "This store is not waiting for a confirmation. Nothing was changed.")
