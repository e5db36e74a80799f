"""Which workspaces, agents and suite versions exist, in the order in which they first appeared."""

from timekept.domain.agent.events import AgentRegistered
from timekept.domain.aggregate import AnyEvent
from timekept.domain.grading.suite import SuitePublished
from timekept.domain.streams import split_stream
from timekept.domain.workspace.events import WorkspaceCreated
from timekept.projections.paging import Page, newest_first
from timekept.projections.tables import Rows, Sql, Table, one
from timekept.projections.view import View

VIEW = View(
    Table(
        "directory",
        {
            "stream": "text",
            "position": "int",
            "kind": "text",
            "workspace": "text",
            "name": "text",
            "version": "text",
            "scenario_count": "int",
            "created_at": "time",
        },
        indexes=("(kind, position)", "(workspace, kind, position)", "(workspace, kind, name, position)"),
    ),
    revision=2,
)


@VIEW.on(WorkspaceCreated, AgentRegistered)
def _appeared(rows: Rows, event: AnyEvent, position: int) -> None:
    if event.originator_version == 1:
        workspace, kind, name = split_stream(event.originator_id)
        created_at = event.at.timestamp()
        rows.put(
            event.originator_id,
            position=position,
            kind=kind,
            workspace=workspace,
            name=name,
            created_at=created_at,
        )


@VIEW.on(SuitePublished)
def _published(rows: Rows, event: SuitePublished, position: int) -> None:
    _appeared(rows, event, position)
    suite = event.suite
    rows.update(
        event.originator_id, name=suite.name, version=suite.version, scenario_count=len(event.scenarios)
    )


def page(sql: Sql, kind: str, workspace: str | None, *, limit: int, cursor: str | None = None) -> Page:
    return newest_first(sql, VIEW.table, {"kind = ?": kind, "workspace = ?": workspace}, limit, cursor)


def newest_version(sql: Sql, workspace: str, suite: str) -> str | None:
    """The version that was published last."""
    query = (
        "SELECT version FROM directory WHERE workspace = ? AND kind = 'suite' AND name = ? "
        "ORDER BY position DESC LIMIT 1"
    )
    version: str | None = one(sql, query, (workspace, suite))
    return version
