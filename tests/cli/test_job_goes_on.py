import json

from tests.support import wire
from tests.support.processes import wait_until
from tests.support.prompt_agent import Listener


def test_cancelling_a_run_whose_agent_will_not_stop_says_that_the_job_goes_on(cli, node, workspace):
    still_running = json.dumps(wire.job_reply(None, "in_progress")).encode()
    with Listener(lambda _: (200, {}, still_running)) as agent:
        event = wire.registration(agent.url, "stubborn")
        node.admin.post(f"/w/{workspace}/api/v1/ctrl-events/", json=event).raise_for_status()
        id = cli.json("run start stubborn")["id"]
        wait_until(lambda: cli.json("run show", id)["status"] == "running")
        for shown in (cli("run cancel", id), cli("run show", id), cli("run list")):
            assert "cancelled, job goes on" in shown
