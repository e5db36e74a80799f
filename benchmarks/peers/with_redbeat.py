"""Celery with RedBeat: one beat process and one worker, on a Redis that syncs every write.

Beat loads every due entry, then writes twice for each, and that is its limit. What finished soonest:

- A worker with 8 threads and kept-alive urllib3 connections. gevent was level with it; the prefork and
  solo pools were slower.
- hiredis, deep prefetch, no result backend, and no gossip, mingle or heartbeat.
- Tasks are acknowledged after they run, so that a worker's crash loses none.
"""

import os
from datetime import datetime
from functools import partial

import urllib3
from celery import Celery, signals
from celery.schedules import crontab
from redbeat import RedBeatSchedulerEntry

from benchmarks import wire
from benchmarks.peers import program

THREADS = 8

app = Celery("benchmark")
app.conf.update(task_ignore_result=True, task_acks_late=True, worker_prefetch_multiplier=100, timezone="UTC")
connections = urllib3.PoolManager(maxsize=THREADS)


@app.task(name="start_job")
def start_job(agent_url: str, number: int) -> None:
    connections.request("POST", agent_url, json=wire.job_start(number), headers=wire.PEER_HEADERS).json()


@signals.beat_init.connect
def announce_ready(**_: object) -> None:
    program.announce_ready()


def store(agent_url: str, numbers: range, due_at: datetime) -> None:
    daily = crontab(minute=due_at.minute, hour=due_at.hour, app=app)
    for number in numbers:
        RedBeatSchedulerEntry(str(number), "start_job", daily, args=[agent_url, number], app=app).save()


def serve() -> None:
    if os.fork():
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        app.start(["worker", "--pool=threads", f"--concurrency={THREADS}", *quiet])
    else:
        app.start(["beat", "--scheduler=redbeat.RedBeatScheduler"])


if __name__ == "__main__":
    args = program.begin()
    app.conf.update(broker_url=args.store, redbeat_redis_url=args.store)
    if args.step == "load":
        program.load(partial(store, args.agent), args, start_seconds=4, step_seconds=60)
    else:
        serve()
