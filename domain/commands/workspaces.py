"""Commands on a workspace, its allowance and its suites."""

from collections import Counter
from collections.abc import Sequence

from timekept.domain.changes import Changes
from timekept.domain.errors import Invalid, Refusal
from timekept.domain.suite import Suite, SuitePublished, suite_id
from timekept.domain.values import SuiteRef
from timekept.domain.workspace import (
    TRIAL_RUNS,
    Allowance,
    RunsGranted,
    Workspace,
    WorkspaceConfigured,
    WorkspaceCreated,
)


def get(changes: Changes, id: str) -> Workspace:
    return changes.get(Workspace, id, id)


def create(
    changes: Changes, id: str, *, metered: bool = True, schedule_limit: int = 5, own_model_key: bool = False
) -> Workspace:
    if changes.find(Workspace, id, id):
        raise Refusal("workspace_exists", f"The workspace {id} exists already.")
    return changes.create(
        Workspace,
        id,
        id,
        WorkspaceCreated,
        metered=metered,
        schedule_limit=schedule_limit,
        own_model_key=own_model_key,
        trial_runs=TRIAL_RUNS,
    )


def configure(changes: Changes, id: str, **wanted: bool | int) -> Workspace:
    workspace = get(changes, id)
    current = {name: getattr(workspace, name) for name in ("metered", "schedule_limit", "own_model_key")}
    if current | wanted != current:
        changes.record(workspace, WorkspaceConfigured, **(current | wanted))
    return workspace


def grant(changes: Changes, id: str, runs: int, source: Allowance) -> Workspace:
    workspace = get(changes, id)
    changes.record(workspace, RunsGranted, runs=runs, source=source)
    return workspace


def publish_suite(changes: Changes, workspace: str, ref: SuiteRef, scenarios: Sequence[str]) -> Suite:
    get(changes, workspace)
    if repeated := [scenario for scenario, count in Counter(scenarios).items() if count > 1]:
        raise Invalid("scenarios", f"{repeated[0]!r} is listed more than once")
    if changes.find(Suite, workspace, suite_id(ref)):
        message = (
            f"Version {ref.version!r} of {ref.name!r} is published and cannot change. Use a new version."
        )
        raise Refusal("suite_version_exists", message)
    return changes.create(Suite, workspace, suite_id(ref), SuitePublished, suite=ref, scenarios=scenarios)


def named_suite(changes: Changes, workspace: str, ref: SuiteRef) -> Suite:
    suite = changes.find(Suite, workspace, suite_id(ref))
    if suite is None:
        raise Invalid("suite", f"version {ref.version!r} of {ref.name!r} is not published", "unknown_suite")
    return suite
