"""A workspace's life, in which every kind of event happens. Whatever must stay private holds the word `hush`."""

from datetime import timedelta

from tests.support import wire
from tests.support.fake_agent import captured_reply, reply
from tests.support.world import HOURLY, every

PRIVATE = "hush"
INPUT = {"hush-field": "hush-value"}
SUITE = {"name": "checkout", "version": "1"}


def tell(world):
    team = world.team(metered=True, schedule_limit=20)
    team.register(api_key="hush-agent-key")
    for chapter in (_administration, _suite_runs, _troubled_runs, _schedules, _a_wrong_clock):
        chapter(world, team)
    world.wait(2)
    return team


def _start(team, **body):
    return team.manager.post("runs", {"agent": "reporter", "input": INPUT, **body})["id"]


def _administration(world, team):
    team.admin.ok("PATCH", "", {"own_model_key": True})
    team.admin.post("grants", {"runs": 100})
    team.admin.ok("DELETE", f"keys/{team.key('viewer', person='operator').id}")
    webhook = {"url": "http://127.0.0.1:9/hush-token"}
    team.manager.ok("DELETE", f"webhooks/{team.manager.post('webhooks', webhook)['id']}")
    team.webhook_secret = team.manager.post("webhooks", webhook)["secret"]
    team.manager.post("suites", {**SUITE, "scenarios": ["a", "b"]})
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "1"})


def _suite_runs(world, team):
    for verdict in ("pass", "fail", None):
        verdicts = [{"scenario": "a", "verdict": verdict, "detail": "hush-detail"}] if verdict else []
        run = _start(team, suite=SUITE)
        world.wait()
        team.agent_key.post(f"runs/{run}/results", {"verdicts": verdicts, "status": "completed"})
        world.wait(2)


def _troubled_runs(world, team):
    agent = team.agent
    declined = {"result": {"status": "error", "effects": [{"type": "error", "message": "hush-declined"}]}}
    for answer in (
        captured_reply("error.rpc-32010"),
        reply(declined),
        reply({"error": {"code": -32602, "message": "hush-error", "data": INPUT}}),
        reply("hush-not-the-protocol"),
        reply({"detail": "hush-page"}, 404),
        reply(wire.job_reply("hush-job-id", "hush-status")),
        captured_reply("job.start.ok-bare"),
    ):
        agent.scripted["job.start"].append(answer)
        run = _start(team)
        world.wait()
    agent.jobs[run] = "in_progress"
    world.wait(4)
    team.manager.post(f"runs/{run}/cancel")

    agent.delays["job.start"] = 1  # The end is heard before the start reply.
    failure = wire.job_event(_start(team), "failed")
    failure["details"]["error"] = "hush-failure"
    world.wait()
    team.agent_key.post(team.sdk_events, failure)
    world.wait(2)
    agent.delays.clear()


def _schedules(world, team):
    team.agent.obeys_stop = False
    overdue = team.schedule(every(3), input=INPUT, timeout_seconds=1, exclude={"dates": ["2027-12-27"]})
    world.wait(10)
    for command in ("pause", "resume"):
        team.manager.post(f"schedules/{overdue}/{command}")
    successor = team.manager.post(f"schedules/{overdue}/replace", {"name": "successor"})["id"]
    team.manager.post(f"schedules/{successor}/cancel")

    team.agent.starts_as = "failed"
    team.schedule(HOURLY, input=INPUT, on_failure="pause")
    team.schedule(HOURLY, input=INPUT, max_runs=1)
    world.go_to("2027-03-01T04:00:00Z")


def _a_wrong_clock(world, team):
    team.agent.starts_as, now = "in_progress", world.clock()
    schedule = team.schedule(HOURLY, input=INPUT)
    world.go_to("2027-03-05T00:00:00Z")
    world.clock.set(now + timedelta(minutes=1))
    for command in ("pause", "resume"):
        team.manager.post(f"schedules/{schedule}/{command}")
    world.go_to("2027-03-01T05:00:00Z")
    world.go_to("2027-03-05T00:00:10Z")
