"""`timekept apply` and `timekept schedule export`: schedules kept in a file."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from timekept.adapters.cli import files, lookup
from timekept.adapters.cli.client import MAX_PAGE, Failure, Refused, connect
from timekept.adapters.cli.options import Data, Json, Workspace, WorkspaceClient
from timekept.adapters.cli.output import counted, note, print_json, say, utc

if TYPE_CHECKING:
    from timekept.adapters.cli.schedule_file import ScheduleFile

_DONE = {"create": "created", "replace": "replaced", "cancel": "cancelled", "unchanged": "unchanged"}
_TOO_MANY = f"One apply takes {MAX_PAGE:,} schedules. Split the file, and apply each part without --prune."


def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="YAML, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and stop.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Cancel the schedules that the file lacks.")] = False,
    as_json: Json = False,
    workspace: Workspace = None,
    data: Data = None,
) -> None:
    """Make a workspace's schedules match a file.

    Schedules are matched by name. A file with any error changes nothing.
    """
    from timekept.adapters.cli.schedule_file import ScheduleFile
    from timekept.adapters.cli.yaml_nodes import InvalidFile

    try:
        wanted = ScheduleFile(files.read(file))
    except InvalidFile as error:
        raise Failure(f"{file}, line {error.line}: {error}") from None
    if workspace is not None and wanted.workspace not in (None, workspace):
        cause = f"the file is for workspace {wanted.workspace}, but --workspace says {workspace}"
        raise Failure(f"{file}, line {wanted.line('workspace')}: {cause}")
    if len(wanted.schedules) > MAX_PAGE:
        raise Failure(f"{file} holds {len(wanted.schedules):,} schedules. {_TOO_MANY}")
    client = connect(data, wanted.workspace if workspace is None else workspace)
    try:
        applied = client.post(
            "W/schedules/apply", {"schedules": wanted.schedules, "prune": prune, "dry_run": dry_run}
        )
    except Refused as refusal:
        *earlier, last = [f"{file}, line {line}: {cause}" for line, cause in _errors_by_line(refusal, wanted)]
        for each in earlier:
            note(f"Error: {each}")
        raise Failure(last) from None
    if as_json:
        print_json(applied)
    else:
        _show(applied["steps"], client.workspace, dry_run)


def export(
    client: WorkspaceClient,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: standard output.")] = None,
) -> None:
    """Write the live schedules as a file for `timekept apply`."""
    from timekept.adapters.cli.schedule_file import dump

    # All are listed at once, since a schedule could be paused or resumed between two filtered lists.
    live = lookup.live(client.items("W/schedules"))
    if any(each["input"] is None for each in live):
        raise Failure("This key cannot read every job input, so the file would erase them. Use a manager's.")
    for name, count in Counter(each["name"] for each in live).items():
        if name and count > 1:
            raise Failure(
                f"{count} schedules are named {name!r}, and a file matches by name. "
                "Rename them with `timekept schedule replace ID --name NAME`."
            )
    content = dump(client.workspace, sorted(live, key=lambda each: each["name"] or each["id"])).encode()
    if len(live) > MAX_PAGE:
        note(f"Warning: {_TOO_MANY}")
    if out:
        out.write_bytes(content)
        note(f"Wrote {counted(len(live), 'schedule')} to {out}.")
    else:
        typer.echo(content, nl=False)


def _errors_by_line(refusal: Refused, wanted: "ScheduleFile") -> list[tuple[int, str]]:
    """The service's errors with their lines in the file. A refusal that is not about the file is raised again."""
    from timekept.adapters.cli.schedule_file import label

    if refusal.errors:
        return sorted(
            (wanted.line(each["field"]), f"{label(each['field'])}: {each['message']}")
            for each in refusal.errors
        )
    for index, schedule in enumerate(wanted.schedules):
        if str(refusal).startswith(f"Schedule {schedule.get('name')!r}:"):
            return [(wanted.line(f"schedules.{index}"), str(refusal))]
    if refusal.status == 404 and wanted.workspace:
        return [(wanted.line("workspace"), str(refusal))]
    raise refusal


def _show(steps: list[dict[str, Any]], workspace: str, dry_run: bool) -> None:
    for step in steps:
        details = [f"changes {', '.join(step['changed'])}"] if step["changed"] else []
        details += [step["status"]] if step["status"] in ("paused", "completed") else []
        say(f"{step['action']:<9}  {step['name']}" + (f"  ({'; '.join(details)})" if details else ""))
        if dry_run:
            times = [(time, "+") for time in step["appear"]] + [(time, "-") for time in step["vanish"]]
            for time, sign in sorted(times):
                say(f"  {sign} {utc(time)}")
    counts = Counter(step["action"] for step in steps)
    summary = ", ".join(f"{counts[action]} {done}" for action, done in _DONE.items() if counts[action])
    if dry_run:
        say(f"Dry run in workspace {workspace}, so nothing was saved: {summary or 'no schedules'}.")
    else:
        say(f"Applied to workspace {workspace}: {summary or 'no schedules'}.")
