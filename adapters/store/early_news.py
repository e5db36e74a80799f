"""News of a job under an id that the agent has not yet told us, kept until its start reply comes."""

from datetime import datetime

from timekept.adapters.store.schema import EARLY_NEWS
from timekept.domain.news import News
from timekept.projections.tables import Sql


def keep(sql: Sql, agent: str, job_id: str, news: News, now: datetime) -> None:
    EARLY_NEWS.insert(sql, [(agent, job_id, news.status, news.message, now.timestamp())], "keep")


def take(sql: Sql, agent: str, job_id: str, since: datetime) -> News | None:
    """News older than the call was about another job with the same id."""
    statement = "DELETE FROM early_news WHERE agent = ? AND job_id = ? RETURNING status, message, heard_at"
    for status, message, heard_at in sql.all(statement, (agent, job_id)):
        if heard_at >= since.timestamp():
            return News(status, message=message)
    return None
