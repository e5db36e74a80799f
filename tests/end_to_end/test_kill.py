"""kill -9 on either side of the call of job.start, with the example agent, which honours idempotency keys."""

from contextlib import closing

from tests.end_to_end.reply_holder import ReplyHolder
from tests.end_to_end.workspace import PATIENCE, ExampleAgent, Workspace, start_calls
from tests.support.processes import wait_until


def fired(workspace):
    return [each["run_id"] for each in workspace.get("occurrences", outcome="fired")["items"]]


def test_a_kill_between_the_commit_and_the_call_gives_one_job(node_that_cannot_call):
    node = node_that_cannot_call
    workspace = Workspace(node)
    with ExampleAgent(workspace) as agent:
        run = workspace.first_run(workspace.schedule(input={"seconds": 0}))
        node.kill()
        assert agent.jobs_begun() == []

        del node.settings["roles"]
        node.start()

        assert workspace.ended(run)["status"] == "completed"
        assert agent.jobs_begun() == [run]
        assert sum(start_calls(node).values()) == 1
        assert fired(workspace) == [run]


def test_a_kill_between_the_call_and_its_record_gives_one_job(node):
    workspace = Workspace(node)
    with closing(ExampleAgent(workspace)) as agent, ReplyHolder(agent.url) as proxy:
        agent.environment["SUPERVAIZER_PUBLIC_URL"] = proxy.url
        agent.start()
        run = workspace.first_run(workspace.schedule(input={"seconds": 0}))
        wait_until(lambda: proxy.answered_starts and agent.jobs_begun(), PATIENCE, "the job")
        assert workspace.get(f"runs/{run}")["status"] == "declared"
        node.kill()

        proxy.released.set()
        node.start()

        assert workspace.ended(run)["status"] == "completed"
        first, again = proxy.answered_starts
        assert first == again
        assert agent.jobs_begun() == [run]
        assert fired(workspace) == [run]
