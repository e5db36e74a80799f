"""DBOS 3.9 on PostgreSQL. Like Timekept, it records each run before the call and its outcome after.

What finished soonest:

- PostgreSQL, nearly twice as fast as its SQLite store.
- An async workflow on uvloop with aiohttp, ahead of blocking ones on 4 or 32 threads. The call is made
  in the workflow itself: a step would cost another commit.
- Two processes, as one is bound by its core. They share a queue that is polled every 50 ms, and each
  takes 500 runs at most, which was level with no limit.
- No reading of schedules during the burst. DBOS reads them all every second for its first minute,
  so the instant comes after that, and the interval from then on is an hour.
"""

import os
from datetime import datetime
from functools import partial

import uvloop
from dbos import DBOS

from benchmarks.peers import calls, program

QUEUE = "jobs"
FIRST_MINUTE_SECONDS = 65


@DBOS.workflow()
async def start_job(_due_at: datetime, job: tuple[str, int]) -> None:
    await calls.start_job(*job)


def launch(url: str) -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "executor_id": str(os.getpid()),
            "log_level": "WARNING",
            "max_executor_threads": 4,
            "scheduler_polling_interval_sec": 3600,
        }
    )
    DBOS.launch()


def store(agent_url: str, numbers: range, due_at: datetime) -> None:
    daily = f"{due_at.second} {due_at.minute} {due_at.hour} * * *"
    shared = {"workflow_fn": start_job, "schedule": daily, "queue_name": QUEUE}
    DBOS.apply_schedules([{"schedule_name": str(n), "context": (agent_url, n), **shared} for n in numbers])


async def serve(url: str) -> None:
    launch(url)
    await program.stay_ready()


if __name__ == "__main__":
    args = program.begin()
    if args.step == "load":
        launch(args.store)
        DBOS.register_queue(QUEUE, polling_interval_sec=0.05, worker_concurrency=500)
        program.load(partial(store, args.agent), args, start_seconds=FIRST_MINUTE_SECONDS)
        DBOS.destroy()
    else:
        os.fork()
        uvloop.run(serve(args.store))
