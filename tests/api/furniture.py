"""Real ids and valid bodies for every route."""

import re
from itertools import count

from tests.support import wire
from tests.support.world import DAILY, Client

SUITE = {"name": "checkout", "version": "1"}
HOOK = {"url": "http://127.0.0.1:9/hook"}


class Furniture:
    def __init__(self, world):
        self.team = team = world.team(schedule_limit=10_000)
        self._numbers = count()
        team.manager.post("suites", {**SUITE, "scenarios": ["a", "b"]})
        team.manager.ok("PUT", "agents/reporter/policy", {"version": "1"})
        self._reported = self._run()
        verdicts = [{"scenario": "a", "verdict": "pass"}]
        team.manager.post(f"runs/{self._reported}/results", {"verdicts": verdicts, "status": "completed"})
        self._webhook = team.manager.post("webhooks", HOOK)["id"]

    def path_parameters(self, method, path):
        """Things that the call could change are made anew each time."""
        makers = {
            "/v1/keys/": lambda: self.monitor().id,
            "/v1/workspaces/{workspace}/schedules/": self.team.schedule,
            "/v1/workspaces/{workspace}/runs/": lambda: self._reported if method == "get" else self._run(),
            "/v1/workspaces/{workspace}/keys/": lambda: self.team.key("viewer").id,
            "/v1/workspaces/{workspace}/webhooks/": lambda: (
                self._webhook if method == "get" else self._hook()
            ),
            "/w/{workspace}/api/v1/agents/": lambda: "acme.reporter",
        }
        known = {
            "workspace": "acme",
            "slug": "reporter",
            "event_id": "acme/workspace/acme/1",
            "name": "asyncapi.json",
        }
        return {
            name: known.get(name) or makers[path.partition(f"{{{name}}}")[0]]()
            for name in re.findall(r"{(\w+)}", path)
        }

    def body(self, operation_id):
        schedule, fresh = {"agent": "reporter", "calendar": DAILY}, f"n{next(self._numbers)}"
        return {
            "create_workspace": {"id": fresh},
            "change_workspace": {"own_model_key": True},
            "grant_runs": {"runs": 1},
            "issue_key": {"role": "viewer"},
            "issue_monitor_key": {"role": "monitor"},
            "publish_suite": {"name": fresh, "version": "1", "scenarios": ["a"]},
            "add_webhook": HOOK,
            "save_policy": {"version": fresh},
            "create_schedule": schedule,
            "preview_schedule": schedule,
            "apply_schedules": {"schedules": [{**schedule, "name": fresh}]},
            "replace_schedule": {"name": fresh},
            "preview_calendar": {"calendar": DAILY},
            "start_run": {"agent": "reporter"},
            "report_results": {"status": "completed"},
            "receive_agent_event": wire.registration(self.team.agent.url, fresh),
        }.get(operation_id)

    def monitor(self):
        issued = self.team.admin.post("/v1/keys", {"role": "monitor"})
        return Client(self.team.world, issued["key"], self.team.id, issued["id"])

    def _run(self):
        return self.team.manager.post("runs", {"agent": "reporter", "suite": SUITE})["id"]

    def _hook(self):
        return self.team.manager.post("webhooks", HOOK)["id"]


def operations(world):
    """Method, path and description of each route in the OpenAPI document."""
    paths = world.admin.get("/openapi.json")["paths"]
    return [(method, path, each) for path, methods in paths.items() for method, each in methods.items()]


def required_query(operation):
    """Only times are ever required."""
    wanted = (each for each in operation["parameters"] if each["in"] == "query" and each.get("required"))
    return {each["name"]: "2027-03-01T00:00:00Z" for each in wanted}


def stored(world):
    """Changes whenever a command has stored something."""
    tables = ("stored_events", "keys", "webhooks", "secrets", "replies")
    return [world.sql(f"SELECT count(*) FROM {table}")[0][0] for table in tables]
