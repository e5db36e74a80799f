"""The steps of the demo. Each waits for an event rather than a delay, so it also works on a slow machine."""

from contextlib import aclosing
from datetime import UTC, datetime, timedelta

from timekept.adapters.demo import support_bot
from timekept.adapters.demo.agent import SLUG
from timekept.adapters.demo.client import Client, Json
from timekept.adapters.demo.environment import Environment
from timekept.adapters.demo.event_printer import EventPrinter, heading

NIGHTLY = "nightly"
_NIGHT_SECONDS = 2
_SUITE = {"name": "support", "version": "1"}


async def run(env: Environment) -> None:
    manager, jobs = env.manager, env.jobs
    async with aclosing(manager.events()) as events:
        printer = EventPrinter(manager, events)

        heading(f"A shop re-tests its support bot every night. Here a night is {_NIGHT_SECONDS} seconds.")
        nightly = await _schedule_the_suite(manager)
        await printer.until("run.reported")

        heading("The next run is slow. Two runs of one schedule never overlap.")
        run = (await printer.until("run.declared", 2))["run_id"]
        await printer.until("schedule.skipped", blocking_run_id=run)
        await manager.post(f"schedules/{nightly}/pause")
        await printer.until("schedule.paused")
        jobs.unblocked.set()
        await printer.until("run.reported", 2)

        heading("Somebody edits the bot's knowledge base, and the manager resumes.")
        jobs.bot.articles |= support_bot.EDIT
        await manager.post(f"schedules/{nightly}/resume")
        await printer.until("run.reported", 3)

        heading("The trial is spent, so the schedule pauses itself and says why.")
        await printer.until("schedule.paused", reason="no_runs_left")


async def _schedule_the_suite(manager: Client) -> str:
    """Returns the nightly schedule's id."""

    async def schedule(name: str, calendar: Json) -> str:
        body = {"agent": SLUG, "name": name, "calendar": calendar, "suite": _SUITE}
        return str((await manager.post("schedules", body))["id"])

    await manager.post("suites", {**_SUITE, "scenarios": list(support_bot.SUITE)})
    await manager.call("PUT", f"agents/{SLUG}/policy", {"version": "1"})
    far_day = datetime.now(UTC) + timedelta(days=3)  # So that it cannot fall due during the demo.
    await schedule("weekly", {"kind": "weekly", "day": f"{far_day:%A}".lower(), "hour": 6})
    return await schedule(NIGHTLY, {"kind": "interval", "seconds": _NIGHT_SECONDS})
