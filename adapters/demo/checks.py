"""What `--once` checks afterwards. It asks the service and the agent, and does not rely on what was printed."""

import aiohttp

from timekept.adapters.demo.client import Client
from timekept.adapters.demo.environment import AGENT_PAGE, Environment
from timekept.adapters.demo.walkthrough import NIGHTLY
from timekept.application.audit.verify import verify_export
from timekept.domain.workspace.workspace import TRIAL_RUNS


async def run_checks(env: Environment) -> dict[str, bool]:
    """Each claim, and whether it holds."""
    manager = env.manager
    runs, occurrences = await manager.oldest_first("runs"), await manager.oldest_first("occurrences")
    [nightly] = (each for each in await manager.oldest_first("schedules") if each["name"] == NIGHTLY)
    fired = [each["run_id"] for each in occurrences if each["outcome"] == "fired"]
    reports = [await manager.get(f"runs/{run['id']}/report") for run in runs if run["has_report"]]
    regressed = [sorted(report["comparison"]["regressed"]) for report in reports if report["comparison"]]
    return {
        f"{TRIAL_RUNS} scheduled runs completed on the trial": (
            [(run["started_by"], run["status"], run["charged_to"]) for run in runs]
            == [("schedule", "completed", "trial")] * TRIAL_RUNS
        ),
        "each firing made exactly one job on the agent": fired == env.jobs.ids,
        "an occurrence was skipped for overlap": any(
            each["reason"] == "previous_run_active" for each in occurrences
        ),
        "only the run after the edit regressed, on what the edit broke": (
            regressed == [[], ["refund-method", "return-window"]]
        ),
        "the schedule is paused, since no runs are left": nightly["pause_reason"] == "no_runs_left",
        "the link opens the agent's page, signed in": await _link_signs_in(env.link()),
        "the audit export verifies": await _audit_verifies(manager),
    }


async def _link_signs_in(link: str) -> bool:
    # The usual jar drops the cookies of a host that is an IP address.
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        page = await browser.get(link)
        return page.ok and page.url.path == AGENT_PAGE and NIGHTLY in await page.text()


async def _audit_verifies(client: Client) -> bool:
    async with await client.open("GET", "audit/export") as response:
        export = await response.read()
    return verify_export(export.splitlines(), await client.get("/.well-known/audit-keys.json")).ok
