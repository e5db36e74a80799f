"""Follows the workspace's events, and tells them in words."""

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
Lines = list[tuple[str, str]]


def heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


class Narrator:
    def __init__(self, client: Client, events: AsyncIterator[Json]) -> None:
        self._client = client
        self._events = events
        self._told: defaultdict[str, list[Json]] = defaultdict(list)
        self._names: dict[str, str] = {}
        self._run_count = self._scenario_count = self._trial_left = 0

    async def until(self, topic: str, number: int = 1, **facts: str) -> Json:
        """Tell events until so many of a kind with these facts are told, and return the data of the last.

        Those told already count, since a report may be sealed before or after the next due time.
        """
        while len(found := [data for data in self._told[topic] if facts.items() <= data.items()]) < number:
            if (event := await anext(self._events, None)) is None:
                raise DemoFailed(f"The events ended before a {topic}.")
            await self._tell(event)
        return found[number - 1]

    async def _tell(self, event: Json) -> None:
        topic, data = event["type"].removeprefix("timekept."), event["data"]
        time = typer.style(f"{datetime.fromisoformat(event['time']).astimezone():%H:%M:%S}", dim=True)
        for label, text in await self._lines(topic, data):
            typer.echo(f"  {time}  {typer.style(f'{label:<9}', fg=_COLOURS.get(label))}  {safe(text)}")
        self._told[topic].append(data)

    async def _lines(self, topic: str, data: Json) -> Lines:
        kind, _, change = topic.partition(".")
        if kind == "schedule":
            return await self._of_schedule(change, data)
        if kind == "run":
            return self._of_run(change, data)
        match topic:
            case "workspace.created":
                self._trial_left = data["trial_runs"]
                return [("workspace", f"{data['workspace_id']} has a trial of {self._trial_left} runs.")]
            case "agent.registered" if data["capabilities"]["scheduled_start"]:
                return [("agent", f"{data['agent_id']} registered, and allows scheduling.")]
            case "suite.published":
                self._scenario_count = len(data["scenarios"])
                return [("suite", f"{data['suite']['name']} has {self._scenario_count} scenarios.")]
        return []

    async def _of_schedule(self, change: str, data: Json) -> Lines:
        id = data["schedule_id"]
        if change == "created":
            schedule = await self._client.get(f"schedules/{id}")
            self._names[id] = schedule["name"]
            return [("schedule", f"{schedule['name']}: {schedule['description']}.")]
        name = self._names[id]
        match change:
            case "skipped" if "blocking_run_id" in data:
                return [("skipped", f"{name}: {self._names[data['blocking_run_id']]} is still going.")]
            case "missed":
                return [("missed", f"{name}: {OCCURRENCES['clock_away']}")]
            case "paused":
                return [("paused", f"{name}: {PAUSES[data['reason']][0]}")]
            case "resumed":
                return [("resumed", f"{name} goes on from its next time.")]
        return []

    def _of_run(self, change: str, data: Json) -> Lines:
        if change == "declared":
            return self._of_new_run(data)
        name = self._names[data["run_id"]]
        match change:
            case "verdicts_received":
                return [("progress", f"{name}: {data['verdict_count']} of {self._scenario_count} graded.")]
            case "finished" if data["status"] != "completed":
                return [("ended", f"{name}: {data['status']}.")]
            case "reported":
                return self._of_report(name, data)
        return []

    def _of_new_run(self, data: Json) -> Lines:
        self._run_count += 1
        self._trial_left -= data["charged_to"] == "trial"
        name = self._names[data["run_id"]] = f"run {self._run_count}"
        schedule = self._names[data["schedule_id"]]
        return [("fired", f"{schedule} started {name}. Trial runs left: {self._trial_left}.")]

    def _of_report(self, name: str, data: Json) -> Lines:
        passed = sum(each["verdict"] == "pass" for each in data["verdicts"])
        score = f"{name}: {passed} of {len(data['verdicts'])} pass"
        if not (comparison := data.get("comparison")):
            return [("report", f"{score}.")]
        previous = self._names[comparison["previous_run_id"]]
        changed = [(way, scenario) for way in ("regressed", "fixed") for scenario in comparison[way]]
        return [
            ("report", f"{score}. Since {previous}:" if changed else f"{score}, as in {previous}."),
            *changed,
        ]
