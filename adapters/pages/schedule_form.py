"""Converts between a schedule and the text in its form's fields."""

import re
from datetime import datetime, timedelta
from typing import Any

from timekept.adapters.pages import fields, wording
from timekept.adapters.pages.fields import Form, instant_text, seconds_text
from timekept.adapters.parsing import scalars, times
from timekept.application.use_cases.schedule_schemas import ScheduleBody, ScheduleResource
from timekept.domain.calendar.calendars import Calendar, Interval, Once


def blank(now: datetime) -> dict[str, str]:
    """Every field, with a first suggestion for each calendar."""
    empty = ("name", "suite", "input", "mission_id", "starts_at", "ends_at", "max_runs")
    return {
        "calendar.kind": "daily",
        "calendar.day": "monday",
        "calendar.hour": "6",
        "calendar.expression": "30 2 * * 1-5",
        "calendar.timezone": "UTC",
        "calendar.at": f"{now + timedelta(days=1):%Y-%m-%d}T06:00",
        **seconds_text("calendar.seconds", 15 * 60),
        **dict.fromkeys((*empty, "exclude.dates", "exclude.holidays"), ""),
        "on_failure": "continue",
        "max_failures": "1",
        **seconds_text("timeout_seconds", None),
        **seconds_text("spread_seconds", None),
    }


def values_of(schedule: ScheduleResource) -> dict[str, str]:
    exclude = schedule.exclude
    return {
        **_calendar_values(schedule.calendar),
        "name": schedule.name or "",
        "suite": fields.suite_text(schedule.suite),
        "input": wording.as_json(schedule.input) if schedule.input else "",
        "mission_id": schedule.mission_id or "",
        "starts_at": instant_text(schedule.starts_at),
        "ends_at": instant_text(schedule.ends_at),
        "max_runs": str(schedule.max_runs or ""),
        "exclude.dates": ", ".join(map(str, exclude.dates if exclude else ())),
        "exclude.holidays": (exclude and exclude.holidays) or "",
        "on_failure": schedule.on_failure,
        "max_failures": str(schedule.max_failures),
        **seconds_text("timeout_seconds", schedule.timeout_seconds),
        **seconds_text("spread_seconds", schedule.spread_seconds),
    }


def body_of(form: Form, agent: str, replacing: ScheduleResource | None = None) -> ScheduleBody | None:
    """None if a field is wrong, and then the form holds the errors."""
    exclude = {
        "dates": form.read("exclude.dates", _dates),
        "holidays": form.read("exclude.holidays", scalars.country),
    }
    if replacing and replacing.input is None and not form["input"].strip():
        form.reject("input", "the old input cannot be read; give a new one, or {} for none")
    return form.build(
        ScheduleBody,
        agent=agent,
        calendar=fields.without_blanks(_calendar(form, replacing.calendar if replacing else None)),
        name=form.read("name", str),
        **job_of(form),
        starts_at=_instant(form, "starts_at", replacing.starts_at if replacing else None),
        ends_at=_instant(form, "ends_at", replacing.ends_at if replacing else None),
        max_runs=form.read("max_runs", scalars.whole_number),
        exclude=fields.without_blanks(exclude) or None,
        on_failure=form.read("on_failure", str),
        max_failures=form.read("max_failures", scalars.whole_number)
        if form["on_failure"] == "pause"
        else None,
        timeout_seconds=form.seconds("timeout_seconds"),
        spread_seconds=form.seconds("spread_seconds"),
    )


def job_of(form: Form) -> dict[str, Any]:
    """The fields that Start now has too."""
    return {
        "suite": form.read("suite", fields.suite),
        "input": form.read("input", fields.json_object),
        "mission_id": form.read("mission_id", str),
    }


def _calendar(form: Form, before: Calendar | None) -> dict[str, Any]:
    match kind := form["calendar.kind"]:
        case "daily":
            return {"kind": kind, "hour": form.read("calendar.hour", scalars.whole_number)}
        case "weekly":
            return {
                "kind": kind,
                "day": form["calendar.day"],
                "hour": form.read("calendar.hour", scalars.whole_number),
            }
        case "cron":
            expression, zone = form.read("calendar.expression", str), form.read("calendar.timezone", str)
            return {"kind": kind, "expression": expression, "timezone": zone}
        case "interval":
            return {"kind": kind, "seconds": form.seconds("calendar.seconds")}
        case "once":
            return {
                "kind": kind,
                "at": _instant(form, "calendar.at", before.at if isinstance(before, Once) else None),
            }
    form.reject("calendar.kind", "choose a calendar")
    return {}


def _calendar_values(calendar: Calendar) -> dict[str, str]:
    values = {f"calendar.{name}": str(value) for name, value in calendar}
    if isinstance(calendar, Interval):
        values |= seconds_text("calendar.seconds", calendar.seconds)
    if isinstance(calendar, Once):
        values["calendar.at"] = instant_text(calendar.at)
    return values


def _instant(form: Form, name: str, before: datetime | None) -> datetime | None:
    """The field shows whole seconds. If unchanged, it keeps the old fraction, so that an interval does not shift."""
    typed = form.read(name, fields.instant)
    return before if before and typed == before.replace(microsecond=0) else typed


def _dates(text: str) -> list[str]:
    return [times.day(word) for word in re.findall(r"[^\s,;]+", text)]
