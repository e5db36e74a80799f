import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.events.live import on_jetstream
from tests.support.node import clean_environment
from tests.support.servers import Process, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def watcher(broker, log):
    process = Process([sys.executable, EXAMPLES / "watch_pauses.py", broker.url], log)
    try:
        yield process
    finally:
        process.stop()


def test_the_pause_watcher_hears_of_what_happened_while_it_was_away_and_of_nothing_twice(
    broker, space, tmp_path
):
    async def all_acknowledged(jetstream):
        consumer = await jetstream.consumer_info("TIMEKEPT", "watch-pauses")
        return consumer.num_ack_pending == consumer.num_pending == 0

    manual, schedule = space.schedule(), space.schedule()
    space.post(f"schedules/{manual}/pause")
    space.post(f"schedules/{manual}/cancel")
    for log in ("first", "second"):
        space.register(scheduled_start=False)
        with watcher(broker, tmp_path / log) as process:
            process.wait_for(lambda: space.id in process.output)
            wait_until(lambda: on_jetstream(broker.url, all_acknowledged))
        assert process.output == f"{space.id}: schedule {schedule} paused: capability_withdrawn\n"
        space.register()
        space.post(f"schedules/{schedule}/cancel")
        schedule = space.schedule()


def test_the_own_projection_counts_each_ending_once_however_often_it_runs(node, space, tmp_path):
    key = space.post("keys", {"role": "viewer"})["key"]

    def count_after(*statuses):
        for status in statuses:
            space.post(f"runs/{space.post('runs', {'agent': 'reporter'})['id']}/results", {"status": status})
        command = [sys.executable, EXAMPLES / "count_endings.py", space.id, tmp_path / "view.db"]
        environment = clean_environment(TIMEKEPT_URL=node.url, TIMEKEPT_KEY=key, no_proxy="*")
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    assert count_after("completed", "failed") == ["reporter completed 1", "reporter failed 1"]
    assert count_after("completed") == count_after() == ["reporter completed 2", "reporter failed 1"]
