"""`pg_dump` holds a lock on every table for as long as it runs."""

import psycopg

from tests.support.world import every


def test_a_rebuild_waits_for_a_dump_while_schedules_fire(postgres_url, make_world):
    world = make_world(database=postgres_url)
    team = world.team()
    team.agent.starts_as = "completed"
    team.schedule(every(2))

    def being_rebuilt():
        return {each["name"] for each in world.admin.get("/v1/status")["readers"] if each["rebuilt_to"]}

    with psycopg.connect(postgres_url) as dump:
        dump.execute("LOCK TABLE due_times, pauses IN ACCESS SHARE MODE")
        world.admin.post("/v1/projections/rebuild")
        world.wait(2.5)

        assert [each for each in world.admin.get("/v1/status")["loops"] if each["problem"]] == []
        assert being_rebuilt() == {"due_times", "pauses"}
        assert len(team.runs()) == 1

    world.wait(2)
    assert (being_rebuilt(), len(team.runs())) == (set(), 2)
