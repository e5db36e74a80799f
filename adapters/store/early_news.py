"""News of a job under an id that the agent has not yet told us, kept until its start reply comes."""

from datetime import datetime

from timekept.adapters.store import log
from timekept.adapters.store.schema import EARLY_NEWS
from timekept.domain.news import News
from timekept.projections.tables import Sql


def keep(sql: Sql, agent: str, job_id: str, news: News, now: datetime) -> None:
    row = (agent, job_id, news.status, news.message, now.timestamp(), log.head(sql))
    EARLY_NEWS.insert(sql, [row], "keep")


def find(sql: Sql, agent: str, job_id: str, run: str) -> News | None:
    """News from before the run was about another job with the same id. Nodes' clocks cannot tell which came first."""
    query = "SELECT status, message, position FROM early_news WHERE agent = ? AND job_id = ?"
    for status, message, position in sql.all(query, (agent, job_id)):
        if position >= log.first_entries(sql, [run])[0].position:
            return News(status, message=message)
        forget(sql, agent, job_id)
    return None


def forget(sql: Sql, agent: str, job_id: str) -> None:
    sql.execute("DELETE FROM early_news WHERE agent = ? AND job_id = ?", (agent, job_id))
