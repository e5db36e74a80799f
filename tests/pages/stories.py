"""Addresses and histories that several tests need."""

HOME = "/workspaces/acme"
AGENT = f"{HOME}/agents/reporter"
NEW = f"{AGENT}/new-schedule"
SUITE = {"name": "support", "version": "1"}


def publish(team, scenarios=("refund", "greeting", "invoice"), suite=SUITE):
    team.manager.post("suites", {**suite, "scenarios": list(scenarios)})
    team.manager.ok("PUT", "agents/reporter/policy", {"version": "p1"})


def graded_run(team, verdicts, detail=None, status="completed", suite=SUITE, **order):
    run = team.manager.post("runs", {"agent": "reporter", "suite": suite, **order})["id"]
    team.world.wait()
    graded = [{"scenario": name, "verdict": verdict, "detail": detail} for name, verdict in verdicts.items()]
    team.agent_key.post(f"runs/{run}/results", {"verdicts": graded, "status": status})
    team.world.wait()
    return run
