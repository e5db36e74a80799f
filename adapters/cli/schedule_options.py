"""The options that make up the body of a schedule or of a run."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import typer

from timekept.adapters.cli import job_input
from timekept.adapters.cli.options import Options, given, read_as
from timekept.adapters.parsing import scalars, times

CALENDARS = "--daily, --weekly, --cron, --every or --once"
Body = dict[str, Any]


def _text(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help)


def _job(
    input: Annotated[Any, read_as(job_input.from_option, "JSON", "The job's input, or @FILE.")] = None,
    suite: Annotated[Any, read_as(scalars.suite, "NAME@VERSION", "Run this published suite.")] = None,
    mission: Annotated[str | None, _text("ID", "The job's mission id.", "--mission-id")] = None,
) -> Body:
    return given(input=input, suite=suite, mission_id=mission)


def _spec(
    daily: Annotated[int | None, read_as(scalars.hour, "HOUR", "Every day at this hour, in UTC.")] = None,
    weekly: Annotated[tuple[str, str] | None, _text("DAY HOUR", "Every week, in UTC: mon 6.")] = None,
    cron: Annotated[str | None, _text("EXPRESSION", "Five fields: '30 6 * * 1-5'.")] = None,
    timezone: Annotated[str | None, _text("ZONE", "The zone of --cron. Default: UTC.")] = None,
    every: Annotated[int | None, read_as(scalars.seconds, "DURATION", "An interval: 90s, 15m, 2d.")] = None,
    once: Annotated[str | None, read_as(times.instant, "TIME", "One time: 2027-03-01T06:00Z.")] = None,
    name: Annotated[str | None, _text("TEXT", "Commands accept it in place of the id.")] = None,
    starts_at: Annotated[str | None, read_as(times.instant, "TIME", "Nothing is due before this.")] = None,
    ends_at: Annotated[str | None, read_as(times.instant, "TIME", "Nothing is due after this.")] = None,
    max_runs: Annotated[int | None, _text("N", "Complete after so many runs.")] = None,
    exclude_date: Annotated[list[str] | None, read_as(times.day, "DATE", "Skip a day. Repeatable.")] = None,
    exclude_holidays: Annotated[
        str | None, read_as(scalars.country, "COUNTRY", "Skip public holidays: DE, DE-BY.")
    ] = None,
    spread: Annotated[
        int | None, read_as(scalars.seconds, "DURATION", "Start up to this long after the due time.")
    ] = None,
    timeout: Annotated[int | None, read_as(scalars.seconds, "DURATION", "How long a run may take.")] = None,
    on_failure: Annotated[
        Literal["continue", "pause"] | None, typer.Option(help="Default: continue.")
    ] = None,
    max_failures: Annotated[int | None, _text("N", "Failures in a row before that pause.")] = None,
) -> Body:
    """The body holds only the options that were given, so its calendar or exclusions may be incomplete."""
    calendars = [
        daily is not None and {"kind": "daily", "hour": daily},
        weekly and _weekly(*weekly),
        (cron, timezone) != (None, None) and given(kind="cron", expression=cron, timezone=timezone),
        every is not None and {"kind": "interval", "seconds": every},
        once and {"kind": "once", "at": once},
    ]
    chosen = [each for each in calendars if each]
    if len(chosen) > 1 and cron is None and timezone is not None:
        raise typer.BadParameter("--timezone goes with --cron. For a local hour, use --cron '0 6 * * *'.")
    if len(chosen) > 1:
        raise typer.BadParameter(f"Give only one of {CALENDARS}.")
    return given(
        calendar=chosen[0] if chosen else None,
        name=name,
        starts_at=starts_at,
        ends_at=ends_at,
        max_runs=max_runs,
        exclude=given(dates=exclude_date or None, holidays=exclude_holidays) or None,
        spread_seconds=spread,
        timeout_seconds=timeout,
        on_failure=on_failure,
        max_failures=max_failures,
    )


JobOptions = Annotated[Body, Options(_job)]
SpecOptions = Annotated[Body, Options(_spec)]


def check_complete(body: Body) -> Body:
    calendar = body.get("calendar")
    if calendar is None or (calendar["kind"] == "cron" and "expression" not in calendar):
        raise typer.BadParameter(f"Say when it runs, with {CALENDARS}.")
    _check_failure_policy(body)
    return body


def merged(change: Body, old: Mapping[str, Any]) -> Body:
    """A new cron expression keeps the old zone, and new dates keep the old holidays."""
    parts = {
        name: {**old[name], **change[name]}
        for name in ("calendar", "exclude")
        if change.get(name) and old[name] and old[name].get("kind") == change[name].get("kind")
    }
    with_policy = {"on_failure": old["on_failure"]} | change | parts
    if "calendar" in change:
        check_complete(with_policy)
    else:
        _check_failure_policy(with_policy)
    return change | parts


def _check_failure_policy(body: Body) -> None:
    if "max_failures" in body and body.get("on_failure") != "pause":
        raise typer.BadParameter("--max-failures has no effect without --on-failure pause.")


def _weekly(day: str, hour: str) -> Body:
    try:
        return {"kind": "weekly", "day": scalars.weekday(day), "hour": scalars.hour(hour)}
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="'--weekly'") from None
