"""A workspace's life through the real service, with every type of event in it."""

from tests.support import wire
from tests.support.fake_agent import captured_reply
from tests.support.world import HOURLY, every

SUITE = {"name": "smoke", "version": "1.0"}
INPUT = {"topic": "quarterly sales"}


def tell(world):
    """Returns the team. It leaves the schedule `nightly` active, and the clock on 2 March at 07:30."""
    team = world.team(metered=True)
    team.manager = team.key("manager", person="operator")
    team.admin.ok("PATCH", "", {"schedule_limit": 10})
    _housekeeping(team)
    _the_trial_runs_out(world, team)
    _suite_runs(world, team)
    world.admin.post("/v1/audit-keys")
    _troubled_runs(world, team)
    _limits_and_exclusions(world, team)
    _a_wrong_clock(world, team)
    return team


def _housekeeping(team):
    team.admin.ok("DELETE", f"keys/{team.key('viewer').id}")
    webhook = team.manager.post("webhooks", {"url": "http://127.0.0.1:10999/hook"})
    team.manager.ok("DELETE", f"webhooks/{webhook['id']}")


def _the_trial_runs_out(world, team):
    hourly = team.schedule(HOURLY, name="hourly", timeout_seconds=86400)
    world.go_to("2027-03-01T01:00Z")
    world.go_to("2027-03-01T02:00Z")  # Skipped, since the first run is still going.
    team.agent.finish(team.runs()[0]["id"])
    team.agent.starts_as = "completed"
    world.clock.set(world.clock().replace(hour=5, minute=10))  # Two are missed, and the third fires.
    world.wait(10)
    world.go_to("2027-03-01T06:00Z")
    world.go_to("2027-03-01T07:00Z")  # No run is left.
    team.admin.post("grants", {"runs": 100, "source": "grant"})
    team.manager.post(f"schedules/{hourly}/resume")
    team.manager.post("schedules/pause")
    team.manager.post("schedules/resume")
    successor = team.manager.post(f"schedules/{hourly}/replace", {"calendar": every(7200)})["id"]
    team.manager.post(f"schedules/{successor}/cancel")


def _suite_runs(world, team):
    team.manager.post("suites", {**SUITE, "scenarios": ["greets", "refuses"]})
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "7"})
    team.agent.starts_as = "in_progress"
    for verdict in ("pass", "fail", None):
        run = team.manager.post("runs", {"agent": "reporter", "suite": SUITE, "input": INPUT})["id"]
        world.wait()
        verdicts = [{"scenario": "greets", "verdict": verdict, "detail": "Said grüezi."}] if verdict else []
        team.agent_key.post(f"runs/{run}/results", {"verdicts": verdicts, "status": "completed"})
        world.wait(2)


def _troubled_runs(world, team):
    agent = team.agent
    agent.online = False
    unsent = team.manager.post("runs", {"agent": "reporter"})["id"]
    world.wait(0.2)
    team.manager.post(f"runs/{unsent}/cancel")
    agent.online = True

    agent.delays["job.start"], agent.starts_as = 2, "not_started"
    slow = team.manager.post("runs", {"agent": "reporter"})["id"]
    world.wait()
    team.agent_key.post(team.sdk_events, wire.job_event(slow, "completed"))
    world.wait(3)
    agent.delays.clear()

    agent.scripted["job.start"].append(captured_reply("job.start.ok-bare"))
    agent.starts_as = "in_progress"
    quiet = team.manager.post("runs", {"agent": "reporter"})["id"]
    agent.jobs[quiet] = "in_progress"
    world.wait(5)
    team.manager.post(f"runs/{quiet}/cancel")

    agent.obeys_stop = False
    stuck = team.schedule(HOURLY, name="stuck", timeout_seconds=5, on_failure="pause")
    world.go_to("2027-03-01T08:00Z")
    world.wait(10)
    agent.finish(team.runs(schedule=stuck)[0]["id"], "failed")
    world.wait(40)
    team.manager.post(f"schedules/{stuck}/cancel")
    agent.obeys_stop = True


def _limits_and_exclusions(world, team):
    team.agent.starts_as = "completed"
    team.schedule(HOURLY, name="twice", max_runs=2, spread_seconds=20)
    team.schedule(HOURLY, name="ending", ends_at="2027-03-01T09:30:00Z")
    berlin = {"kind": "cron", "expression": "0 10 * * *", "timezone": "Europe/Berlin"}
    team.schedule(berlin, name="nightly", input=INPUT, exclude={"dates": ["2027-03-01"], "holidays": "DE"})
    for hour in ("09", "10"):
        world.go_to(f"2027-03-01T{hour}:00Z")
        world.wait(25)


def _a_wrong_clock(world, team):
    team.agent.starts_as = "in_progress"
    wrong = team.schedule(HOURLY, name="corrected", timeout_seconds=600)
    world.go_to("2027-03-01T13:00Z")
    world.wait(5)
    world.go_to("2027-03-01T10:30Z")
    team.manager.post(f"schedules/{wrong}/pause")
    team.manager.post(f"schedules/{wrong}/resume")
    world.go_to("2027-03-01T11:00Z")
    world.wait(10)
    world.go_to("2027-03-01T13:10Z")  # Back to where it was, which undoes the correction.
    team.manager.post(f"schedules/{wrong}/cancel")
    world.go_to("2027-03-02T07:30Z")
    world.wait(10)
