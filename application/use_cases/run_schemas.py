"""Runs as callers see them."""

from datetime import datetime
from typing import Any, TypeVar

from pydantic import Field

from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import Resource
from timekept.domain.reasons import RUNS
from timekept.domain.run.events import Feed, StartedBy
from timekept.domain.run.run import Run, RunStatus
from timekept.domain.values import SuiteRef
from timekept.domain.workspace.events import ChargedTo, ModelKey

_JOB_GOES_ON = "The agent was told to stop, but says that the job goes on."


class Progress(Resource):
    done: int
    total: int
    passed: int


class RunResource(Resource):
    id: str
    agent: str
    status: RunStatus
    started_by: StartedBy
    started_by_id: str
    schedule_id: str | None
    due_at: datetime | None
    job_id: str | None = Field(description="Null for a viewer, if the agent chose its own.")
    mission_id: str
    suite: SuiteRef | None
    policy_version: str | None
    charged_to: ChargedTo
    given_back: bool
    model_key: ModelKey
    progress: Progress | None = Field(description="Null without a suite.")
    start_at: datetime = Field(description="When it was meant to start.")
    declared_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    deadline_at: datetime
    overdue: bool
    job_goes_on: bool = Field(description="The run has ended, but the agent reports its job running.")
    via: Feed | None = Field(description="What fed the run to the dispatcher.")
    reason: str | None = Field(description="Why it ended.")
    problem: str | None = Field(description="What went wrong with the last call of job.start.")
    message: str | None = Field(description="The reason and the problem in words.")
    has_report: bool
    regressions: int | None


class RunDetail(RunResource):
    input: dict[str, Any] | None = Field(description="Null for all but managers.")
    agent_message: str | None = Field(
        description="What the agent said of a failure. Null for all but managers."
    )
    attempts: int | None = Field(description="Calls of job.start so far, while it is still being retried.")


R = TypeVar("R", bound=RunResource)


def shown_to(access: Access, run: R) -> R:
    """A job id of the agent's choosing is free text, which can echo the input."""
    return run if access.caller.manages or run.job_id == run.id else run.model_copy(update={"job_id": None})


def fields_of(state: dict[str, Any]) -> dict[str, Any]:
    """From a row of the runs view, or from the aggregate, which names its fields alike."""
    total = state["scenario_count"]
    sentences = [RUNS[code] for code in (state["reason"], state["problem"]) if code]
    if state["job_goes_on"]:
        sentences.append(_JOB_GOES_ON)
    return {
        **state,
        "progress": total and Progress(done=state["verdict_count"], total=total, passed=state["pass_count"]),
        "message": " ".join(sentences) or None,
    }


def state_of(run: Run) -> dict[str, Any]:
    counts = {"verdict_count": len(run.grading.verdicts), "pass_count": run.grading.pass_count}
    return {**run.state(), **run.grading._asdict(), **counts}


def of_aggregate(run: Run) -> RunResource:
    return RunResource.model_validate(fields_of(state_of(run)))


def of_row(row: dict[str, Any]) -> RunResource:
    suite = row["suite"] and SuiteRef.model_validate_json(row["suite"])
    return RunResource.model_validate(fields_of({**row, "suite": suite}))
