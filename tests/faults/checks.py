"""What must hold at the end. It is judged from outside, with none of the product's code."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

_DECISIONS = ("schedule.fired", "schedule.skipped", "schedule.missed")
_COMMANDED = ("schedule.created", "schedule.paused", "schedule.resumed", "schedule.cancelled")


@dataclass
class Evidence:
    events: list  # The workspace's, in order, from the API.
    runs: list  # From the run list, which is a view.
    calls: list  # As the agent noted them.
    acknowledged: list  # As the customer noted them.
    published: list  # The ids of the events in the NATS stream.

    def of(self, *kinds):
        return [event for event in self.events if kind_of(event) in kinds]


def kind_of(event):
    return event["type"].removeprefix("timekept.")


def findings(evidence):
    """A sentence for each thing lost or doubled."""
    return [
        finding for check in (_occurrences, _runs, _jobs, _commands, _stream) for finding in check(evidence)
    ]


def _compare(what, expected, found):
    expected, found = Counter(expected), Counter(found)
    yield from (f"lost {what}: {each}" for each in expected - found)
    yield from (
        f"{'doubled' if each in expected else 'unexpected'} {what}: {each}" for each in found - expected
    )


def _occurrences(evidence):
    histories = defaultdict(list)
    for event in evidence.of(*_COMMANDED, *_DECISIONS):
        histories[event["subject"]].append(event)
    for schedule, history in histories.items():
        yield from _compare(f"decision of {schedule}", map(str, _due(history)), map(str, _decided(history)))


def _interval(history):
    return timedelta(seconds=history[0]["data"]["terms"]["calendar"]["seconds"])


def _due(history):
    """Every time of the calendar that came while the schedule was active."""
    due_at, is_active = datetime.fromisoformat(history[0]["data"]["next_due_at"]), True
    for event in history[1:]:
        if kind_of(event) in _COMMANDED:
            while due_at <= datetime.fromisoformat(event["time"]):
                if is_active:
                    yield due_at
                due_at += _interval(history)
            is_active = kind_of(event) == "schedule.resumed"


def _decided(history):
    for event in history:
        if kind_of(event) in _DECISIONS:
            due_at = datetime.fromisoformat(event["data"]["due_at"])
            until = datetime.fromisoformat(event["data"].get("until", event["data"]["due_at"]))
            while due_at <= until:
                yield due_at
                due_at += _interval(history)


def _runs(evidence):
    declared = evidence.of("run.declared")
    ids = [event["subject"] for event in declared]
    fired = [event["data"]["run_id"] for event in evidence.of("schedule.fired")]
    yield from _compare("run", fired, (each["subject"] for each in declared if "schedule_id" in each["data"]))
    yield from _compare("end of run", ids, (event["subject"] for event in evidence.of("run.finished")))
    # The agent never fails, so no other end is right.
    yield from _compare(
        "completed run", ids, (run["id"] for run in evidence.runs if run["status"] == "completed")
    )


def _jobs(evidence):
    declared = {event["subject"]: event["data"] for event in evidence.of("run.declared")}
    yield from _compare(
        "job", list(declared), (job_id for job_id, _ in {(c.job_id, c.key) for c in evidence.calls})
    )
    for call in evidence.calls:
        due_at = declared.get(call.job_id, {}).get("due_at")
        if due_at and call.at < datetime.fromisoformat(due_at).timestamp():
            yield f"early job: {call.job_id}"


def _commands(evidence):
    recorded = [(kind_of(event), event["subject"]) for event in evidence.of(*_COMMANDED)]
    recorded += [
        (kind_of(e), e["subject"]) for e in evidence.of("run.declared") if "schedule_id" not in e["data"]
    ]
    recorded += [(kind_of(event), event["data"]["runs"]) for event in evidence.of("workspace.runs_granted")]
    return _compare("command", map(tuple, evidence.acknowledged), recorded)


def _stream(evidence):
    """Delivery is at least once, so a repeat is no finding."""
    published = set(evidence.published)
    return (f"lost message: {event['id']}" for event in evidence.events if event["id"] not in published)
