"""APScheduler 3.11 with its SQLAlchemy job store, on SQLite or PostgreSQL.

It commits once for each job that it fires, and that is its limit. What finished soonest:

- `AsyncIOScheduler` on uvloop with aiohttp. It makes every commit before the first job runs, so its
  first start is late, but its last is earlier than with a pool of threads or of processes, with jobs
  run inline, or with a background scheduler that hands jobs to an event loop.
- SQLite in WAL mode with `synchronous=FULL`, about twice as fast as its default journal.
- psycopg2, which beat psycopg 3 here, and autocommit, which saves a BEGIN and a COMMIT for each job.
- No misfire limit. With the default of one second, the late jobs of a burst would be dropped.
"""

from datetime import datetime
from functools import partial
from typing import Any

import sqlalchemy
import uvloop
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.asyncio import AsyncIOScheduler
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.base import BaseScheduler

from benchmarks.peers import calls, program


def settings(url: str) -> dict[str, Any]:
    url = url.replace("postgresql://", "postgresql+psycopg2://")
    engine = sqlalchemy.create_engine(url, isolation_level="AUTOCOMMIT")
    if engine.name == "sqlite":
        sqlalchemy.event.listen(engine, "connect", use_synced_wal)
    return {
        "jobstores": {"default": SQLAlchemyJobStore(engine=engine)},
        "job_defaults": {"misfire_grace_time": None},
        "timezone": "UTC",
    }


def use_synced_wal(connection: Any, _record: Any) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=FULL")


def store(scheduler: BaseScheduler, agent_url: str, numbers: range, due_at: datetime) -> None:
    daily = {"hour": due_at.hour, "minute": due_at.minute, "second": due_at.second}
    for number in numbers:
        arguments = [agent_url, number]
        scheduler.add_job(calls.start_job, "cron", arguments, id=str(number), replace_existing=True, **daily)


async def serve(url: str) -> None:
    AsyncIOScheduler(**settings(url)).start()
    await program.stay_ready()


if __name__ == "__main__":
    args = program.begin()
    if args.step == "load":
        loader = BackgroundScheduler(**settings(args.store))
        loader.start(paused=True)
        program.load(partial(store, loader, args.agent), args, start_seconds=2)
    else:
        uvloop.run(serve(args.store))
