"""The faults. Each strikes, lasts as long as it needs to bite, and is then repaired."""

import signal
import time
from contextlib import suppress
from datetime import datetime

import httpx

from tests.faults.rig import CONSUMER, STREAM
from tests.support.deployment import PATIENCE
from tests.support.postgres_proxy import FIRING, Trap
from tests.support.processes import wait_until

_COMMITS = (FIRING, FIRING, b'"run.started"', b'"workspace.runs_granted"', b'"run.declared"')


class Scene:
    """What a fault may use. Faults of nodes and of the database return the seconds until a clock decided again."""

    def __init__(self, rig, workspace, chance):
        self.rig, self.chance = rig, chance
        self._occurrences = f"{workspace.path}/occurrences"

    def nodes_up(self):
        """Two at least: a killed node starts again while the next fault is already under way."""
        return wait_until(
            lambda: len(up := [node for node in self.rig.nodes if node.is_ready()]) >= 2 and up,
            PATIENCE,
            "two nodes",
        )

    def all_up(self):
        """Before a fault that would end a node which is starting: it exits, for its supervisor to retry."""
        for node in self.rig.nodes:
            node.process.wait_for(node.is_ready)

    def caught(self, moment, marker=FIRING, signal_number=None):
        """Sets a trap, and returns the node that it caught and when."""
        deployment, times = self.rig.deployment, []

        def strike(proxy):
            if signal_number:
                deployment.behind(proxy).process.send(signal_number)
            times.append(time.time())

        self.nodes_up()
        return deployment.caught_by(deployment.set_trap(Trap(moment, marker, strike))), times[0]

    def seconds_to_next_decision(self, since, without=None):
        """By the time that the decision itself records, so a slow reading of it does not count."""

        def decided():
            for node in self.rig.nodes:
                with suppress(httpx.TransportError):
                    if node is not without and (page := node.admin.get(self._occurrences)).is_success:
                        times = (datetime.fromisoformat(each["decided_at"]) for each in page.json()["items"])
                        return [time.timestamp() - since for time in times if time.timestamp() > since]
            return None

        return min(wait_until(lambda: decided() or time.sleep(0.1), PATIENCE, "a clock to decide again"))

    def linger(self, most):
        time.sleep(self.chance.uniform(0.2, most))


def kill_node(scene):
    node = scene.chance.choice(scene.nodes_up())
    node.kill()
    return _restart(scene, node, time.time())


def kill_node_holding_lock(scene):
    return _restart(scene, *scene.caught("write", signal_number=signal.SIGKILL))


def drain_node(scene):
    node = scene.chance.choice(scene.nodes_up())
    since = time.time()
    assert (code := node.process.stop(timeout=PATIENCE)) == 0, f"a drain ended with {code}"
    return _restart(scene, node, since)


def _restart(scene, node, since):
    seconds = scene.seconds_to_next_decision(since, node)
    node.kill()
    node.launch()
    return seconds


def freeze_node(scene):
    node = scene.chance.choice(scene.nodes_up())
    node.freeze()
    since = time.time()
    # Now and then for longer than a lease, so that another node repeats the calls that it has open.
    time.sleep(17 if scene.chance.random() < 0.1 else 1)
    return _thaw(scene, node, since)


def freeze_node_holding_lock(scene):
    scene.all_up()
    moment = scene.chance.choice(["write", "mid_statement"])
    return _thaw(scene, *scene.caught(moment, signal_number=signal.SIGSTOP))


def _thaw(scene, node, since):
    seconds = scene.seconds_to_next_decision(since, node)
    node.thaw()
    return seconds


def restart_postgres(scene):
    postgres = scene.rig.postgres
    scene.all_up()
    scene.chance.choice([postgres.stop, postgres.kill])()
    scene.linger(1)
    postgres.start()
    return scene.seconds_to_next_decision(time.time())


def cut_before_commit(scene):
    return scene.seconds_to_next_decision(scene.caught("before_commit", scene.chance.choice(_COMMITS))[1])


def cut_after_commit(scene):
    return scene.seconds_to_next_decision(scene.caught("after_commit", scene.chance.choice(_COMMITS))[1])


def fill_disk(scene):
    scene.rig.set_disk(full=True)
    time.sleep(1)  # Across a due time.
    scene.linger(1)
    scene.rig.set_disk(full=False)
    return scene.seconds_to_next_decision(time.time())


def kill_nats_server(scene):
    cluster = scene.rig.nats
    scene.chance.choice([cluster.leader() or cluster.nodes[0], *cluster.nodes]).kill()
    scene.linger(3)
    cluster.start()


def empty_nats(scene):
    for server in scene.rig.nats.nodes:
        server.wipe()
    scene.rig.nats.start()


def delete_consumer(scene):
    def deleted():
        return scene.rig.with_jetstream(lambda jetstream: jetstream.delete_consumer(STREAM, CONSUMER))

    wait_until(lambda: deleted() or time.sleep(0.2), PATIENCE, "a consumer to delete")


OF_NODES = (kill_node, kill_node_holding_lock, drain_node, freeze_node, freeze_node_holding_lock)
OF_THE_DATABASE = (restart_postgres, cut_before_commit, cut_after_commit, fill_disk)
OF_NATS = (kill_nats_server, empty_nats, delete_consumer)
KINDS = (*OF_NODES, *OF_THE_DATABASE, *OF_NATS)
