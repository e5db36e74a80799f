from tests.pages.stories import AGENT, HOME, SUITE, graded_run, publish
from tests.pages.visitor import Visitor
from tests.support.world import HOURLY, every


def test_a_schedule_shows_its_next_run_its_last_skip_and_its_recent_occurrences(team):
    schedule = team.schedule(HOURLY, name="Hourly check", timeout_seconds=86400)
    team.world.go_to("2027-03-01T01:00Z")
    team.world.go_to("2027-03-01T02:00Z")
    page = Visitor(team.world, team.viewer.key).open(AGENT)
    card = page.one(id=f"schedule-{schedule}")
    assert "Mon 1 Mar, 03:00 UTC" in card.text
    assert "Last skip Mon 1 Mar, 02:00 UTC The previous run was still going." in card.text
    assert [each.attributes["title"] for each in card.one("ol").all("a")] == [
        "Mon 1 Mar, 01:00 UTC: Running",
        "Mon 1 Mar, 02:00 UTC: Skipped",
    ]
    assert "Schedule Hourly check" in page.one(id="runs").text


def test_a_pause_shows_its_cause_and_its_fix_and_resume_is_refused_until_then(acme, manager):
    acme.manager.post("suites", {**SUITE, "scenarios": ["refund"]})
    acme.schedule(suite=SUITE)
    acme.world.go_to("2027-03-01T06:00Z")
    page = manager.open(AGENT)
    assert "the agent has none. Save a policy version, then resume." in page.text
    assert "needs a policy" in manager.press(page, "Resume").notice
    page = manager.press(manager.open(f"{AGENT}/policy"), "Save policy", {"version": "p1"})
    assert "Tue 2 Mar, 06:00 UTC" in manager.press(page, "Resume").notice
    assert not manager.open(AGENT).all(id="notice")


def test_an_agent_that_cannot_be_scheduled_says_how_to_allow_it(acme, manager):
    acme.register(scheduled_start=False)
    page = manager.open(AGENT)
    assert "scheduled_start=True" in page.text and "New schedule" not in page.text


def test_pausing_an_agent_for_maintenance_leaves_other_agents_and_other_pauses_alone(acme, manager):
    acme.add_agent("other")
    ids = [acme.schedule(), acme.schedule(), acme.schedule(agent="other")]
    acme.manager.post(f"schedules/{ids[1]}/pause")

    def reasons():
        return [acme.show(each)["pause_reason"] for each in ids]

    manager.press(manager.open(AGENT), "Pause for maintenance")
    assert reasons() == ["maintenance", "manual", None]
    manager.press(manager.open(HOME), "Pause for maintenance")
    manager.press(manager.open(AGENT), "Resume all")
    assert reasons() == [None, "manual", "maintenance"]


def test_a_report_puts_regressions_first_and_the_chart_marks_them(team):
    publish(team, ["fixed", "steady", "broken", "regressed", "ungraded"])
    graded_run(team, {"fixed": "fail", "steady": "pass", "broken": "fail", "regressed": "pass"})
    run = graded_run(team, {"fixed": "pass", "steady": "pass", "broken": "fail", "regressed": "error"})
    visitor = Visitor(team.world, team.manager.key)
    page = visitor.open(f"{HOME}/runs/{run}")
    listed = [each.text for each in page.all("span", **{"class": "name"})]
    assert listed == ["regressed", "broken", "fixed", "steady"]
    assert "ungraded" in page.one(id="missing").text
    assert [each.text.partition("UTC: ")[2] for each in visitor.open(AGENT).one("figure").all("title")] == [
        "40%, 2 of 5 in version 1",
        "40%, 2 of 5 in version 1, 1 regression",
    ]
    download = visitor.request("GET", f"{HOME}/runs/{run}/report.json")
    assert download.json() == team.manager.get(f"runs/{run}/report")


def test_a_run_that_failed_to_start_says_why_and_that_it_was_given_back(acme, manager):
    acme.admin.ok("PATCH", "", {"metered": True})
    acme.agent.online = False
    path = f"{HOME}/runs/{acme.manager.post('runs', {'agent': 'reporter'})['id']}"
    acme.world.wait(3)
    assert "could not be reached" in manager.open(path).text
    acme.world.go_to("2027-03-01T00:50Z")
    titles = [each.text for each in manager.open(path).one(id="timeline").all("strong")]
    assert titles == ["Declared", "Failed to start", "Given back"]


def test_the_history_page_says_why_a_time_did_not_run_and_who_caused_it(acme):
    schedule = acme.schedule({"kind": "cron", "expression": "0 6 * * *", "timezone": "Europe/Berlin"})
    acme.key("manager", person="night-shift").post(f"schedules/{schedule}/pause")
    acme.world.go_to("2027-03-02T07:00Z")
    viewer, path = Visitor(acme.world, acme.viewer.key), f"{HOME}/schedules/{schedule}"
    answer = viewer.open(path, at="Tuesday 06:00").one(id="answer").text
    assert answer.startswith(
        acme.manager.get(f"schedules/{schedule}/why", at="2027-03-02T05:00:00Z")["answer"]
    )
    assert "Schedule paused" in answer and "by night-shift" in answer
    assert "not a time" in viewer.open(path, at="teatime").errors["at"]


def test_each_line_of_a_history_links_to_its_own_explanation(acme, manager):
    schedule = acme.schedule(every(7))
    acme.world.wait(15)
    acme.world.go_to("2027-03-01T00:40Z")
    rows = manager.open(f"{HOME}/schedules/{schedule}").one("tbody").all("tr")
    outcomes = [row.all("td")[1].text for row in rows]
    assert set(outcomes) == {"Fired", "Skipped", "Missed"}
    for row, outcome in zip(rows, outcomes, strict=True):
        answer = manager.open(row.all("a")[0].attributes["href"]).one(id="answer")
        assert f"Schedule {outcome.lower()}" in answer.text


def test_the_run_list_keeps_its_filter_from_page_to_page(acme, manager):
    acme.add_agent("other")
    for agent in ["other", *["reporter"] * 26]:
        acme.manager.post("runs", {"agent": agent})
    first = manager.open(f"{HOME}/runs", agent="reporter")
    second = manager.open(first.one(rel="next").attributes["href"])
    assert [len(page.one("tbody").all("tr")) for page in (first, second)] == [25, 1]


def test_a_schedule_with_a_limit_shows_how_many_runs_it_has_used(team):
    limited = team.schedule(HOURLY, name="Trial", max_runs=3, timeout_seconds=86400)
    endless = team.schedule(HOURLY)
    team.world.go_to("2027-03-01T01:00Z")
    team.world.go_to("2027-03-01T02:00Z")  # A skip, which does not count.
    page = Visitor(team.world, team.viewer.key).open(AGENT)
    assert "1 of 3 runs used" in page.one(id=f"schedule-{limited}").text
    assert "runs used" not in page.one(id=f"schedule-{endless}").text
    assert [team.show(each)["runs_used"] for each in (limited, endless)] == [1, None]


def test_an_agent_with_many_schedules_shows_the_paused_and_the_newest_and_links_to_all(acme, manager):
    acme.admin.ok("PATCH", "", {"schedule_limit": 12})
    ids = [acme.schedule() for _ in range(10)]
    assert "See all of this agent" not in manager.open(AGENT).text
    ids += [acme.schedule(), acme.schedule()]
    acme.manager.post(f"schedules/{ids[0]}/pause")
    page = manager.open(AGENT)
    shown = [card.attributes["id"].removeprefix("schedule-") for card in page.all("article")]
    assert shown == [ids[0], *ids[3:]]
    assert "See all of this agent" in page.text
