"""A URL that names a primary and its standby."""

from contextlib import ExitStack

import pytest

from tests.support.deployment import PATIENCE, Workspace, timekept
from tests.support.node import Node
from tests.support.processes import LOOPBACK, wait_until
from tests.support.servers import PgBouncer, PostgresServer
from tests.support.world import every
from timekept.application.errors import CannotStart


@pytest.fixture
def primary():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def standby(primary):
    with PostgresServer().follow(primary) as server:
        yield server


def url_of(*servers):
    return f"postgresql://postgres@{','.join(f'{LOOPBACK}:{each.port}' for each in servers)}/postgres"


def assert_fires(workspace):
    wait_until(lambda: workspace.send("runs", workspace.job()).is_success, PATIENCE, "a write")
    sent = len(workspace.ended_runs())
    workspace.schedule_once()
    assert workspace.ended_runs(sent + 1)[0]["started_by"] == "schedule"


def listeners(server):
    return server.execute("SELECT count(*) FROM pg_stat_activity WHERE query ~ '^LISTEN'")[0][0]


def test_a_node_passes_over_the_old_primary_that_came_back_as_a_standby(primary, standby, agent):
    with Node(database=url_of(primary, standby)) as node:
        workspace = Workspace(node, agent)
        node.freeze()
        standby.take_over_from(primary)
        primary.stop()
        primary.follow(standby).start()
        node.thaw()

        assert_fires(workspace)


@pytest.mark.parametrize("pooled", [False, True])
def test_an_idle_node_leaves_a_primary_that_turned_read_only(primary, standby, agent, pooled):
    with ExitStack() as stack:
        hosts = [stack.enter_context(PgBouncer(each)) if pooled else each for each in (standby, primary)]
        node = stack.enter_context(Node(database=url_of(*hosts)))
        workspace = Workspace(node, agent)

        primary.set_read_only(True)
        standby.take_over_from(primary)

        wait_until(lambda: listeners(standby), PATIENCE, "the node to listen on the new primary")
        assert_fires(workspace)


def test_an_idle_node_is_not_ready_while_no_host_takes_writes(primary, make_world, monkeypatch):
    world = make_world(database=primary.url)
    team = world.team()
    team.schedule(every(3600))
    world.wait(2)
    clock = world.service.node.loops["clock"]

    def readiness():
        world.wait(4)
        return world.admin.request("GET", "/readyz").status_code

    primary.set_read_only(True)
    with monkeypatch.context() as patch:
        patch.setattr(world.service.app.database.datastore.pool, "timeout", 0.05)  # It waits in real time.
        wait_until(lambda: readiness() == 503 and "read-only" in clock.problem, what="the node to be unready")
    primary.set_read_only(False)
    wait_until(lambda: readiness() == 200, what="the node to be ready")
    assert team.schedule()


def test_a_standby_can_be_replayed_but_not_served(primary, make_world):
    make_world(database=primary.url).crash()
    with PostgresServer().follow(primary) as standby:
        with pytest.raises(CannotStart, match="read-only"):
            make_world(database=standby.url)
        primary.stop()
        with pytest.raises(CannotStart, match=rf"port {standby.port}: the server is read-only; .*refused"):
            make_world(database=url_of(standby, primary))
        replayed = timekept("audit", "replay", "--as-of", "now", "--database", standby.url)
        assert replayed.returncode == 0, replayed.stderr
