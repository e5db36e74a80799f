"""Follows the workspace's events, and prints a line for each."""

from collections import defaultdict
from collections.abc import AsyncIterator
from datetime import datetime

import typer

from timekept.adapters.demo.client import Client, DemoFailed, Json
from timekept.adapters.terminal import safe
from timekept.domain.reasons import OCCURRENCES, PAUSES

_COLOURS = {
    "fired": "green",
    "resumed": "green",
    "fixed": "green",
    "skipped": "yellow",
    "missed": "yellow",
    "paused": "yellow",
    "regressed": "red",
    "ended": "red",
}


def heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


class EventPrinter:
    def __init__(self, client: Client, events: AsyncIterator[Json]) -> None:
        self._client = client
        self._events = events
        self._printed: defaultdict[str, list[Json]] = defaultdict(list)
        self._names: dict[str, str] = {}
        self._run_count = self._scenario_count = self._trial_left = 0

    async def until(self, topic: str, number: int = 1, **fields: str) -> Json:
        """Print events until `number` of them have this topic and these fields, and return the last one's data.

        Events that were already printed count, since a report may be sealed before or after the next due time.
        """
        while (
            len(found := [data for data in self._printed[topic] if fields.items() <= data.items()]) < number
        ):
            if (event := await anext(self._events, None)) is None:
                raise DemoFailed(f"The events ended before a {topic}.")
            await self._print(event)
        return found[number - 1]

    async def _print(self, event: Json) -> None:
        topic, data = event["type"].removeprefix("timekept."), event["data"]
        time = typer.style(f"{datetime.fromisoformat(event['time']).astimezone():%H:%M:%S}", dim=True)
        for label, text in await self._lines(topic, data):
            typer.echo(f"  {time}  {typer.style(f'{label:<9}', fg=_COLOURS.get(label))}  {safe(text)}")
        self._printed[topic].append(data)

    async def _lines(self, topic: str, data: Json) -> list[tuple[str, str]]:
        """The label and the text of each line that describes an event."""
        schedule, run = self._names.get(data.get("schedule_id", "")), self._names.get(data.get("run_id", ""))
        match topic:
            case "workspace.created":
                self._trial_left = data["trial_runs"]
                return [("workspace", f"{data['workspace_id']} has a trial of {self._trial_left} runs.")]
            case "agent.registered" if data["capabilities"]["scheduled_start"]:
                return [("agent", f"{data['agent_id']} registered, and allows scheduling.")]
            case "suite.published":
                self._scenario_count = len(data["scenarios"])
                return [("suite", f"{data['suite']['name']} has {self._scenario_count} scenarios.")]
            case "schedule.created":
                created = await self._client.get(f"schedules/{data['schedule_id']}")
                self._names[created["id"]] = created["name"]
                return [("schedule", f"{created['name']}: {created['description']}.")]
            case "schedule.skipped" if "blocking_run_id" in data:
                return [("skipped", f"{schedule}: {self._names[data['blocking_run_id']]} is still going.")]
            case "schedule.missed":
                return [("missed", f"{schedule}: {OCCURRENCES['clock_away']}")]
            case "schedule.paused":
                return [("paused", f"{schedule}: {PAUSES[data['reason']][0]}")]
            case "schedule.resumed":
                return [("resumed", f"{schedule} goes on from its next time.")]
            case "run.declared":
                self._run_count += 1
                self._trial_left -= data["charged_to"] == "trial"
                run = self._names[data["run_id"]] = f"run {self._run_count}"
                return [("fired", f"{schedule} started {run}. Trial runs left: {self._trial_left}.")]
            case "run.verdicts_received":
                return [("progress", f"{run}: {data['verdict_count']} of {self._scenario_count} graded.")]
            case "run.finished" if data["status"] != "completed":
                return [("ended", f"{run}: {data['status']}.")]
            case "run.reported":
                return self._report_lines(data)
        return []

    def _report_lines(self, data: Json) -> list[tuple[str, str]]:
        passed = sum(each["verdict"] == "pass" for each in data["verdicts"])
        score = f"{self._names[data['run_id']]}: {passed} of {len(data['verdicts'])} pass"
        if not (comparison := data.get("comparison")):
            return [("report", f"{score}.")]
        previous = self._names[comparison["previous_run_id"]]
        changed = [(change, scenario) for change in ("regressed", "fixed") for scenario in comparison[change]]
        summary = f"{score}. Since {previous}:" if changed else f"{score}, as in {previous}."
        return [("report", summary), *changed]
