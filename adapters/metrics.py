"""Prometheus metrics and log lines, from the events that this node commits. Labels hold only fixed codes."""

from collections.abc import Sequence

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from timekept.application.store.timekept import Timekept
from timekept.application.use_cases.status import Status
from timekept.domain.aggregate import AnyEvent
from timekept.domain.run.answers import Answer, Failure
from timekept.domain.run.events import FAILURES, RunFinished, RunOverdue
from timekept.domain.run.run import Run
from timekept.domain.schedule.events import (
    PAUSES_BY_PEOPLE,
    ScheduleCorrected,
    ScheduleFired,
    ScheduleMissed,
    SchedulePaused,
    ScheduleSkipped,
)

_LATENESS_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_RECORDED = {ScheduleCorrected, ScheduleSkipped, ScheduleMissed, SchedulePaused, RunFinished, RunOverdue}
log = structlog.get_logger()


class PrometheusMetrics:
    def __init__(self, app: Timekept, *, log_each_run: bool) -> None:
        app.subscribe(self._on_commit)
        self._log_each_run = log_each_run
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._lateness = Histogram(
            "timekept_start_lateness_seconds",
            "From a scheduled run's start time to its first call.",
            buckets=_LATENESS_BUCKETS,
            registry=self._registry,
        )
        self._occurrences = self._counter("occurrences", "Decisions about occurrences.", "outcome", "reason")
        self._pauses = self._counter("pauses", "Schedules paused.", "reason")
        self._missed_at = self._gauge(
            "last_missed_timestamp_seconds", "When this node last recorded a missed span.", "reason"
        )
        self._paused_at = self._gauge(
            "last_pause_timestamp_seconds", "When this node last paused a schedule.", "reason"
        )
        self._finished = self._counter("runs_finished", "Runs ended.", "status", "reason")
        self._overdue = self._counter("runs_overdue", "Runs that went on past their timeout.")
        calls = self._counter("start_calls", "Calls of job.start, by what fed the dispatcher.", "via")
        self._calls = {via: calls.labels(via) for via in ("consumer", "sweep")}
        self._retries = self._counter("start_retries", "Calls of job.start after a run's first.")
        self._failures = self._counter("start_failures", "Calls of job.start that failed.", "reason")
        self._lag = self._gauge("lag_events", "Events that a reader of the log has yet to take.", "reader")
        self._silence = self._gauge("loop_silent_seconds", "Since a loop last completed a step.", "loop")
        self._tickets = self._gauge("tickets", "Runs that await a start, a poll or a close.", "phase")
        self._due = self._gauge(
            "oldest_due_seconds", "How long the oldest undecided occurrence has been due."
        )
        self._set_aside = self._gauge("set_aside", "Schedules and runs that cannot be processed.")
        self._behind = self._gauge("clock_behind_seconds", "How far the clock is behind the log.")
        self._unstarted = self._gauge("oldest_start_seconds", "How long a run has waited for a dispatcher.")
        self._ready = self._gauge("ready", "1 while this node is ready, else 0.")
        self._unconfirmed = self._gauge("restore_unconfirmed", "1 while a served backup awaits confirmation.")

    def on_call(self, run: Run, via: str, attempt: int, late_seconds: float) -> None:
        self._calls[via].inc()
        if attempt > 1:
            self._retries.inc()
        elif run.schedule_id:
            self._lateness.observe(late_seconds)

    def on_answer(self, run: Run, attempt: int, answer: Answer) -> None:
        if isinstance(answer, Failure):
            self._failures.labels(answer.reason).inc()
            log.warning("job.start failed", **_ids_of(run), reason=answer.reason, attempt=attempt)
        elif self._log_each_run:
            log.debug("job started", **_ids_of(run), attempt=attempt)

    def _on_commit(self, events: Sequence[AnyEvent]) -> None:
        if fired := list(map(type, events)).count(ScheduleFired):
            self._occurrences.labels("fired", "due").inc(fired)
        for event in events:
            if type(event) in _RECORDED:
                self._record(event)

    def render(self, status: Status) -> bytes:
        for reader in status.readers:
            self._lag.labels(reader.name).set(reader.behind)
        for loop in status.loops:
            self._silence.labels(loop.name).set(loop.silent_seconds)
        for phase, count in status.tickets.items():
            self._tickets.labels(phase).set(count)
        self._due.set(status.oldest_due_seconds)
        self._set_aside.set(len(status.set_aside))
        self._behind.set(status.clock_behind_seconds)
        self._unstarted.set(status.oldest_start_seconds)
        self._ready.set(status.ready)
        self._unconfirmed.set(status.unconfirmed_backup_at is not None)
        return generate_latest(self._registry)

    def _record(self, event: AnyEvent) -> None:
        ids = {"workspace": event.workspace, f"{event.TOPIC.partition('.')[0]}_id": event.aggregate_id}
        match event:
            case RunFinished():
                self._finished.labels(event.status, event.reason).inc()
                if event.status in FAILURES:
                    log.warning("run failed", **ids, status=event.status, reason=event.reason)
                elif self._log_each_run:
                    log.debug("run finished", **ids, status=event.status, reason=event.reason)
            case ScheduleSkipped():
                self._occurrences.labels("skipped", event.reason).inc()
            case ScheduleMissed():
                self._occurrences.labels("missed", "clock_away").inc()
                self._missed_at.labels("clock_away").set(event.at.timestamp())
                log.warning("occurrences missed", **ids, since=str(event.due_at), until=str(event.until))
            case SchedulePaused():
                self._pauses.labels(event.reason).inc()
                self._paused_at.labels(event.reason).set(event.at.timestamp())
                if event.due_at:
                    self._occurrences.labels("paused", event.reason).inc()
                if event.reason not in PAUSES_BY_PEOPLE:
                    log.warning("schedule paused itself", **ids, reason=event.reason)
            case ScheduleCorrected():
                log.warning(
                    "schedule corrected after a wrong clock",
                    **ids,
                    was_decided_until=str(event.was_decided_until),
                )
            case RunOverdue():
                self._overdue.inc()
                log.warning("run overdue", **ids)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"timekept_{name}", meaning, labels, registry=self._registry)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"timekept_{name}", meaning, labels, registry=self._registry)


def _ids_of(run: Run) -> dict[str, str]:
    return {"run_id": run.id, "workspace": run.workspace, "agent": run.agent}
