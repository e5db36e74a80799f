"""`timekept restore`."""

from timekept.adapters.cli.options import Group, Json, ServiceClient
from timekept.adapters.cli.output import done, utc

app = Group(name="restore", help="Put a served backup into service.")


@app.command()
def confirm(client: ServiceClient, as_json: Json = False) -> None:
    """Let a served backup call agents, webhooks and NATS.

    First stop the original, and pause, cancel or revoke again what was stopped since the backup.
    """
    found = client.post("/v1/restore/confirm")
    if found["backed_up_at"]:
        outcome = f"The backup of {utc(found['backed_up_at'])} is in service. Its schedules fire from now on."
    else:
        outcome = "This store is not waiting for a confirmation. Nothing was changed."
    done(found, as_json, outcome)
