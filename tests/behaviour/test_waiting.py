"""Work that waits is neither lost nor mistaken for a fault."""

from tests.behaviour.steps import outage, start_now, t


def oldest_start(team):
    return team.admin.get("/v1/status")["oldest_start_seconds"]


def test_a_run_waits_for_a_dispatcher_only_until_its_call_is_open(team):
    team.agent.delays["job.start"] = 3000
    outage(team, t("00:31"), roles="api")
    start_now(team)
    team.world.wait(60)
    assert round(oldest_start(team)) == 60
    outage(team, t("00:33"), roles="api,dispatcher")
    team.world.wait(60)
    assert oldest_start(team) == 0


def test_a_pending_delivery_outlasts_an_outage_of_months(team):
    webhook = team.manager.post("webhooks", {"url": "http://127.0.0.1:10999/hook"})["id"]
    team.manager.post(f"runs/{start_now(team)}/results", {"status": "failed"})
    team.world.wait(2)
    outage(team, "2027-06-01T00:00:00Z")
    assert [each["status"] for each in team.manager.items(f"webhooks/{webhook}/deliveries")] == ["pending"]
