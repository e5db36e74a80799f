"""A node leaves alone what a newer release wrote, and says so."""

import json

import pytest

from tests.behaviour.steps import SMOKE, advance_to, fired, outage, results, start_now, statuses, t
from tests.support.world import HOURLY
from timekept.adapters.store.schema import FORMAT

WHERE = "WHERE originator_id = ? AND originator_version = ?"
NOVELTIES = {
    "a field": lambda topic, facts: (topic, facts | {"labels": {"team": "a"}}),
    "a value": lambda topic, facts: (topic, facts | {"actor": {"kind": "studio", "id": "a"}}),
    "a shape": lambda topic, facts: (topic, facts | {"class_version": 2}),
    "a type": lambda topic, facts: (f"{topic}_anew", facts),
}


def make_newer(team, stream, version=1, novelty="a field"):
    """Returns a function that puts the event back, as if the node had been upgraded to understand it."""
    [(topic, state)] = team.world.sql(f"SELECT topic, state FROM stored_events {WHERE}", stream, version)

    def store(topic, state):
        team.world.sql(
            f"UPDATE stored_events SET topic = ?, state = ? {WHERE}", topic, state, stream, version
        )

    team.world.was_tampered_with = True
    new_topic, facts = NOVELTIES[novelty](topic, json.loads(state))
    store(new_topic, json.dumps(facts, separators=(",", ":")).encode())
    return lambda: store(topic, state)


def restart(team, **settings):
    outage(team, team.world.clock().isoformat(), **settings)


def waiting_loops(team):
    loops = team.admin.get("/v1/status")["loops"]
    return {loop["name"] for loop in loops if "newer Timekept" in (loop["problem"] or "")}


@pytest.mark.parametrize("novelty", NOVELTIES)
def test_the_views_wait_at_a_newer_event_and_lack_nothing_afterwards(team, novelty):
    team.world.wait()
    first, second, third = (team.schedule() for _ in range(3))
    understand = make_newer(team, f"acme/schedule/{second}", novelty=novelty)
    restart(team)
    assert "newer Timekept" in team.manager.refused("schedules", method="GET", status=503)["detail"]
    assert "views" in waiting_loops(team)
    team.world.wait(16)
    assert team.admin.request("GET", "/readyz").status_code == 503
    understand()
    team.world.wait(2)
    assert [each["id"] for each in team.manager.items("schedules")] == [third, second, first]
    assert team.admin.request("GET", "/readyz").status_code == 200


@pytest.mark.parametrize("kind", ["schedule", "run"])
def test_the_clock_leaves_a_schedule_with_a_newer_event_due_and_decides_the_others(quick, kind):
    newer, other = quick.schedule(HOURLY), quick.schedule(HOURLY)
    advance_to(quick, "01:00")
    id = newer if kind == "schedule" else quick.show(newer)["last_run_id"]
    quick.world.wait()
    understand = make_newer(quick, f"acme/{kind}/{id}", 2)
    restart(quick)
    advance_to(quick, "02:00")
    assert (len(quick.agent.calls()), fired(quick, other)) == (3, [t("01:00"), t("02:00")])
    assert (waiting_loops(quick), quick.admin.get("/v1/status")["set_aside"]) == ({"clock"}, [])
    understand()
    quick.world.wait(2)
    assert fired(quick, newer) == [t("01:00"), t("02:00")]


def test_commands_neither_change_nor_pass_over_a_schedule_with_a_newer_event(team):
    newer, other = team.schedule(), team.schedule()
    team.world.wait()
    make_newer(team, f"acme/schedule/{newer}")
    restart(team)
    for path in (f"schedules/{newer}/cancel", "schedules/pause"):
        assert "newer Timekept" in team.manager.refused(path, status=503)["detail"]
    assert team.show(other)["status"] == "active"
    assert team.manager.post(f"schedules/{other}/pause")["status"] == "paused"


def test_the_dispatcher_leaves_a_newer_run_and_starts_the_others(quick):
    restart(quick, roles="api")
    newer, other = start_now(quick), start_now(quick)
    understand = make_newer(quick, f"acme/run/{newer}")
    restart(quick, roles="api,dispatcher")
    assert (list(quick.agent.jobs), waiting_loops(quick)) == ([other], {"starts"})
    understand()
    quick.world.wait(2)
    assert statuses(quick) == ["completed"] * 2


def test_a_run_whose_ending_this_node_cannot_record_is_handed_back_and_not_called_again(quick):
    restart(quick, roles="api,clock")
    schedule = quick.schedule(HOURLY)
    advance_to(quick, "01:00")
    make_newer(quick, f"acme/schedule/{schedule}", 2)
    restart(quick, roles="api,dispatcher")
    quick.world.wait(40)
    assert (len(quick.agent.calls()), waiting_loops(quick)) == (1, {"starts"})
    assert quick.world.sql("SELECT holder, job_may_exist FROM tickets") == [(None, 1)]


def test_webhooks_wait_at_a_newer_event(team):
    webhook = team.manager.post("webhooks", {"url": "http://127.0.0.1:10999/hook"})["id"]
    restart(team, roles="api")
    run = start_now(team)
    team.manager.post(f"runs/{run}/results", {"status": "failed"})
    team.world.wait()
    understand = make_newer(team, f"acme/run/{run}", 3)
    restart(team, roles="api,relay")
    team.world.wait(2)
    assert waiting_loops(team) == {"webhooks"}
    understand()
    team.world.wait(2)
    assert [each["topic"] for each in team.manager.items(f"webhooks/{webhook}/deliveries")] == ["run.failed"]


def test_a_report_is_not_sealed_from_a_run_that_is_half_understood(graded):
    run = start_now(graded, suite=SMOKE)
    understand = make_newer(graded, f"acme/run/{run}")
    graded.manager.post(f"runs/{run}/results", results("completed", greet="pass"))
    graded.world.wait(3)
    assert ("seals" in waiting_loops(graded), graded.world.sql("SELECT * FROM report_seals")) == (True, [])
    understand()
    assert graded.manager.get(f"runs/{run}/report")["seal"]


def test_a_view_of_a_newer_release_is_not_dropped_at_a_restart(team):
    views, query = (
        team.world.service.app.storage.views.database,
        "SELECT version FROM views WHERE name = 'runs'",
    )
    with views.writing() as sql:
        sql.execute("UPDATE views SET version = '99 newer' WHERE name = 'runs'")
    restart(team)
    assert "newer Timekept" in team.manager.refused("runs", method="GET", status=503)["detail"]
    with team.world.service.app.storage.views.database.reading() as sql:
        assert sql.all(query) == [("99 newer",)]


def test_a_running_node_stands_down_once_a_newer_one_has_migrated_the_store(quick):
    quick.schedule(HOURLY)
    quick.world.sql("UPDATE meta SET value = ? WHERE name = 'format'", str(FORMAT + 1))
    assert "newer Timekept" in quick.manager.refused("runs", {"agent": "reporter"}, status=503)["detail"]
    advance_to(quick, "01:00")
    assert quick.admin.refused("/readyz", method="GET", status=503)["code"] == "node_unfit"
    assert quick.agent.requests == []
