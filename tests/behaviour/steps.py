"""Small steps that the stories share. A story begins on Monday 1 March 2027 at 00:30 UTC."""

import asyncio
import json
from datetime import timedelta

from tests.support import wire
from tests.support.virtual_time import at

SMOKE = {"name": "smoke", "version": "1"}
SCENARIOS = ["greet", "refund", "escalate", "close"]


def t(time, day=1):
    """A time in March 2027 as the API writes it: t("06:00"), t("06:00:30", day=2)."""
    return f"2027-03-{day:02}T{time}{':00' * (len(time) == 5)}Z"


def cron(expression, timezone="UTC"):
    return {"kind": "cron", "expression": expression, "timezone": timezone}


def once(moment):
    return {"kind": "once", "at": moment}


def advance_to(team, *times, day=1):
    """Move the clock to each of these times in turn, and let the service do what is then due."""
    for time in times:
        team.world.go_to(time if "T" in time else t(time, day))


def jump(team, time, day=1):
    """Set the clock, and give the loops time to notice."""
    team.world.clock.set(at(time if "T" in time else t(time, day)))
    team.world.wait(1.5)


def fast_forward(team, minutes):
    """Let minutes pass in steps that are longer than any backoff or poll."""
    for _ in range(minutes):
        team.world.clock.set(team.world.clock() + timedelta(seconds=58.5))
        team.world.wait(1.5)


def outage(team, until, **settings):
    team.world.crash()
    team.world.clock.set(at(until))
    team.world.start(**settings)
    team.world.wait()


def without_a_clock(team, time):
    """Restart at a time as a node that takes commands but decides nothing."""
    outage(team, time, roles="api,dispatcher")


def with_every_role(team):
    outage(team, team.world.clock().isoformat(), roles="api,clock,dispatcher,relay")


def at_once(world, *requests):
    async def gather():
        return await asyncio.gather(*requests)

    return world.run(gather())


def act(team, schedule, command, body=None):
    return team.manager.post(f"schedules/{schedule}/{command}", body)


def state(team, schedule):
    shown = team.show(schedule)
    return shown["status"], shown["pause_reason"]


def decisions(team, schedule):
    return [(each["due_at"], each["outcome"], each["reason"]) for each in team.occurrences(schedule)]


def outcomes(team, schedule):
    return [each["outcome"] for each in team.occurrences(schedule)]


def fired(team, schedule):
    return [each["due_at"] for each in team.occurrences(schedule) if each["outcome"] == "fired"]


def start_now(team, **body):
    """Returns the run's id, once the agent has been called."""
    id = team.manager.post("runs", {"agent": "reporter", **body})["id"]
    team.world.wait()
    return id


def run_of(team, id):
    return team.manager.get(f"runs/{id}")


def last_run(team):
    return run_of(team, team.runs()[-1]["id"])


def ending(team, id):
    run = run_of(team, id)
    return run["status"], run["reason"]


def statuses(team, **filters):
    return [run["status"] for run in team.runs(**filters)]


def runs_left(team):
    return team.manager.get("")["runs_left"]


def send_job_event(team, job_id, status="completed"):
    """The agent sends the SDK's event for the end of a job."""
    return team.agent_key.post(team.sdk_events, wire.job_event(job_id, status))


def publish(team, version="1", scenarios=SCENARIOS):
    team.manager.post("suites", {"name": "smoke", "version": version, "scenarios": scenarios})


def save_policy(team, version="p1"):
    team.manager.ok("PUT", "agents/reporter/policy", {"version": version})


def results(status=None, **verdicts):
    listed = [{"scenario": scenario, "verdict": verdict} for scenario, verdict in verdicts.items()]
    return {"verdicts": listed, "status": status}


def rewrite_first_event(team, stream, change):
    """Alter a stored event while the service is down, as a bad disk or a hand edit would."""
    where = "WHERE originator_id = ? AND originator_version = 1"
    [(stored,)] = team.world.sql(f"SELECT state FROM stored_events {where}", stream)
    facts = json.loads(bytes(stored))
    change(facts)
    team.world.was_tampered_with = True
    team.world.sql(
        f"UPDATE stored_events SET state = ? {where} RETURNING 1", json.dumps(facts).encode(), stream
    )
    outage(team, team.world.clock().isoformat())
