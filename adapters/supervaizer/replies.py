"""Interprets an agent's reply. Anything in it that is not part of the protocol is discarded."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from timekept.adapters.outbound.transport import Reply
from timekept.adapters.supervaizer.repair import repaired_json
from timekept.application.ports.secrets import Vault
from timekept.application.use_cases.schemas import encrypted
from timekept.domain.grading.grading import Graded
from timekept.domain.run.answers import Answer, Failure, StatusUpdate

JobId = Annotated[str, Field(max_length=500, pattern=r"^[^\x00-\x1f]*$")]

_FAIL_FAST = Field(max_length=50_000, fail_fast=True)  # Otherwise a long list makes millions of objects.
_MALFORMED = Failure("malformed_reply", "maybe", "no")
_BY_HTTP_STATUS = {
    401: Failure("api_key_refused", "no", "yes"),
    403: Failure("api_key_refused", "no", "no"),
    408: Failure("gateway_error", "no", "yes"),
    422: Failure("request_refused", "no", "no"),
    429: Failure("gateway_error", "no", "yes"),
    500: Failure("agent_error", "no", "a_few_times"),
    503: Failure("gateway_error", "no", "yes"),
}
_BY_RPC_CODE = {
    -32601: Failure("wrong_endpoint", "no", "no"),
    -32602: Failure("request_refused", "no", "no"),
    -32010: Failure("no_handler", "no", "no"),
}
_PART_OF_A_JOB = re.compile("case|step|artifact|resource|dataset", re.IGNORECASE)
_AN_ACTION = re.compile("(start|sync|stop)(?!p?ed)", re.IGNORECASE)
_STATUS_BY_EFFECT = {f"job.{status}": status for status in ("completed", "failed", "cancelled", "stopped")}
_UNENDED_STATUSES = ("in_progress", "awaiting", "cancelling", "active", "pending", "running", "stopped")
_TOKEN_REFUSED = -32030
_TRANSIENT_TOKEN_FAULTS = tuple(
    f"workspace_authorization_{reason}"
    for reason in (
        "jwks_unavailable",
        "unknown_kid",
        "expired",
        "not_yet_valid",
        "wrong_audience",
        "wrong_server",
    )
)


class _Effect(BaseModel):
    type: str = ""
    job_id: JobId | None = None
    status: str | None = None
    message: Any = None
    case_id: Any = None
    step_id: Any = None
    artifact_id: Any = None
    resource: Any = None
    dataset: Any = None

    @property
    def is_about_the_job(self) -> bool:
        """Effect names are only a convention, and a step's status must not end the job."""
        if self.case_id or self.step_id or self.artifact_id or self.resource or self.dataset:
            return False
        names_the_job = "job" in self.type.lower() or ("." not in self.type and bool(self.job_id))
        return names_the_job and not _PART_OF_A_JOB.search(self.type)

    def job_status(self, *, in_an_error: bool) -> str | None:
        """In an error, an effect such as `job.stop.failed` tells how the call went, not how the job did."""
        if not self.is_about_the_job or (in_an_error and _AN_ACTION.search(self.type)):
            return None
        return self.status or _STATUS_BY_EFFECT.get(self.type.lower())


class _Job(BaseModel):
    id: JobId | None = None
    status: str | None = None


class _Case(BaseModel):
    """Agents keep cases of their own beside the scenarios', so one without a verdict is ignored."""

    id: Any = None
    metadata: Any = None

    @property
    def is_a_verdict(self) -> bool:
        graded = isinstance(self.metadata, dict) and self.metadata.get("verdict") in ("pass", "fail", "error")
        return graded and isinstance(self.id, str)


class _JobState(BaseModel):
    job: _Job | None = None
    cases: Annotated[tuple[_Case, ...], _FAIL_FAST] | None = None


class _Result(BaseModel):
    status: Literal["ok", "error"]
    effects: Annotated[tuple[_Effect, ...], _FAIL_FAST] | None = None
    job_state: _JobState | None = None


class _Error(BaseModel):
    code: int
    data: Any = None


class _Envelope(BaseModel):
    result: _Result | None = None
    error: _Error | None = None


def interpret(reply: Reply, vault: Vault) -> Answer:
    if reply.status != 200:
        return _BY_HTTP_STATUS.get(reply.status) or _unlisted_status(reply.status)
    try:
        envelope = _Envelope.model_validate_json(repaired_json(reply.body))
    except ValidationError:
        return _MALFORMED
    if envelope.error:
        return _rpc_failure(envelope.error)
    if envelope.result is None:
        return _MALFORMED
    update = _status_update(envelope.result, vault)
    if envelope.result.status == "ok" or update.ending(stopped_is_final=False):
        return update
    # In an error, a status that we do not know, such as `not_found`, is no sign of a running job.
    known = update if update.status in _UNENDED_STATUSES else None
    return Failure("declined", "yes", "no", _message(envelope.result.effects or (), vault), known)


def _unlisted_status(status: int) -> Failure:
    if status >= 500:
        return Failure("gateway_error", "maybe", "yes")
    return Failure("wrong_endpoint", "no", "no") if status >= 300 else _MALFORMED


def _rpc_failure(error: _Error) -> Failure:
    if error.code == _TOKEN_REFUSED:
        transient = isinstance(error.data, dict) and error.data.get("code") in _TRANSIENT_TOKEN_FAULTS
        return Failure("token_refused", "no", "yes" if transient else "no")
    return _BY_RPC_CODE.get(error.code) or Failure("handler_error", "yes", "a_few_times")


def _status_update(result: _Result, vault: Vault) -> StatusUpdate:
    state, effects = result.job_state, result.effects or ()
    job_id, status = (state.job.id, state.job.status) if state and state.job else (None, None)
    job_id = job_id or next((effect.job_id for effect in effects if effect.job_id), None)
    statuses = (each.job_status(in_an_error=result.status == "error") for each in reversed(effects))
    status = status or next(filter(None, statuses), None)
    verdicts = tuple(
        Graded(case.id, case.metadata["verdict"], encrypted(case.metadata.get("detail"), vault))
        for case in (state and state.cases) or ()
        if case.is_a_verdict
    )
    status = status.lower() if status else None
    return StatusUpdate(status, job_id, verdicts, _message(effects, vault) if status == "failed" else None)


def _message(effects: tuple[_Effect, ...], vault: Vault) -> str | None:
    return encrypted(next((effect.message for effect in effects if effect.message), None), vault)
