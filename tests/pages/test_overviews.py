from datetime import timedelta

import pytest

from tests.behaviour.steps import outage, rewrite_first_event, start_now, t, with_every_role
from tests.pages.stories import AGENT, HOME
from tests.pages.visitor import Visitor
from tests.support.world import ADMIN_KEY, DAILY, HOURLY, every
from timekept.adapters.pages import wording
from timekept.application.use_cases import forecast
from timekept.domain.reasons import PAUSES


def due(page):
    """The hours in which something is due."""
    bars = (each.attributes["title"].split(" UTC: ") for each in page.one(**{"class": "hours"}).all("li"))
    return {hour: int(count.replace(",", "")) for hour, count in bars if count != "0"}


def figures(page):
    stats = page.one("dl", **{"class": "stats"}).all("div")
    return {each.one("dt").text: each.one("dd").children[0] for each in stats}


@pytest.mark.parametrize(
    ("calendar", "terms", "total"),
    [
        (DAILY, {}, 1),
        (HOURLY, {}, 24),
        (HOURLY, {"max_runs": 5}, 5),
        (HOURLY, {"exclude": {"dates": ["2027-03-01"]}}, 1),
        (every(1), {"starts_at": "2027-03-01T01:00:00Z", "ends_at": "2027-03-01T03:00:00Z"}, 7201),
        (every(7), {"starts_at": "2027-03-01T01:00:00Z", "max_runs": 1000}, 1000),
    ],
)
def test_the_forecast_counts_every_time_that_will_run(acme, manager, calendar, terms, total):
    acme.schedule(calendar, **terms)
    acme.manager.post(f"schedules/{acme.schedule(HOURLY)}/pause")
    assert sum(due(manager.open(HOME)).values()) == total


def test_with_too_many_schedules_the_forecast_counts_next_times_and_says_so(team, monkeypatch):
    monkeypatch.setattr(forecast, "_MAX_CALENDARS", 2)
    for calendar in (HOURLY, HOURLY, DAILY, {"kind": "weekly", "day": "friday", "hour": 6}):
        team.schedule(calendar)
    admin = Visitor(team.world, ADMIN_KEY)
    for page in (admin.open(HOME), admin.open("/admin")):
        assert due(page) == {"Mon 1 Mar, 01:00": 2, "Mon 1 Mar, 06:00": 1}
        assert "each schedule counts once" in page.text


def test_members_see_their_own_troubles_and_the_admin_everybodys(team):
    world, other = team.world, team.world.team("globex")
    team.agent.starts_as, other.agent.obeys_stop = "failed", False
    team.schedule(HOURLY, on_failure="pause")
    other.schedule(HOURLY, timeout_seconds=60)
    other.manager.post(f"schedules/{other.schedule(name='Of globex')}/pause")
    world.go_to("2027-03-01T01:00:04Z")
    world.go_to("2027-03-01T01:01:05Z")
    world.wait(30)
    ours, every_one = Visitor(world, team.viewer.key).open(HOME), Visitor(world, ADMIN_KEY).open("/admin")
    assert {"Due": "0", "Paused": "1", "Overdue": "0", "Failed": "1"}.items() <= figures(ours).items()
    assert {"Due": "24", "Paused": "2", "Overdue": "1", "Failed": "1"}.items() <= figures(every_one).items()
    for page in (ours, every_one):
        assert 2.5 <= float(figures(page)["Lateness"].removesuffix(" s")) <= 4.5
        assert "Mend the agent" in page.one(id="paused-too_many_failures").text
        assert "Runs view Up to date" in page.text
    assert "globex" not in ours.text and "Of globex" in every_one.one(id="paused-manual").text


def test_every_reason_for_a_pause_has_a_heading():
    assert wording.PAUSE_HEADINGS.keys() == PAUSES.keys()


def test_a_schedule_that_is_set_aside_shows_to_the_admin_and_to_its_own_workspace_alone(team):
    world, other = team.world, team.world.team("globex")
    broken, sound = team.schedule(HOURLY, name="Broken"), team.schedule(HOURLY)
    world.wait()  # The views learn its name before it is damaged.
    rewrite_first_event(team, f"acme/schedule/{broken}", dict.clear)
    world.go_to("2027-03-01T01:00Z")
    manager = Visitor(world, team.manager.key)
    for page in (Visitor(world, ADMIN_KEY).open("/admin"), manager.open(HOME)):
        assert page.one(id="set-aside").text == f"Schedule “Broken” of acme / reporter {broken}"
    assert not Visitor(world, other.viewer.key).open("/workspaces/globex").all(id="set-aside")

    agent = manager.open(AGENT)
    card = agent.one(id=f"schedule-{broken}")
    assert "Set aside" in card.text and "Next run" not in card.text and not card.all("button")
    assert "Active" in agent.one(id=f"schedule-{sound}").text
    assert f"{broken} cannot be read" in manager.open(f"{HOME}/schedules/{broken}").text


def test_a_run_that_is_set_aside_shows_to_the_admin(acme):
    outage(acme, t("00:31"), roles="api")
    broken = start_now(acme)
    rewrite_first_event(acme, f"acme/run/{broken}", dict.clear)
    with_every_role(acme)
    listed = Visitor(acme.world, ADMIN_KEY).open("/admin").one(id="set-aside").text
    assert listed.startswith("Run of acme") and broken in listed


def test_the_admin_is_told_of_a_clock_that_is_behind_the_log(acme):
    world = acme.world
    acme.schedule()
    world.go_to("2027-03-01T06:00Z")
    admin = Visitor(world, ADMIN_KEY)
    assert "The clock is" not in admin.open("/admin").text
    world.clock.set(world.clock() - timedelta(days=3650))
    world.wait(10)
    assert "behind the log. 1 schedule will not fire" in admin.open("/admin").text


def test_the_admin_is_told_of_a_stalled_loop(acme):
    admin = Visitor(acme.world, ADMIN_KEY)
    assert "stalled" not in admin.open("/admin").text
    node = acme.world.service.node
    node._tasks[node.loops["clock"]].cancel()
    acme.world.wait(60)
    assert "The clock loop has stalled." in admin.open("/admin").text


def test_the_admin_sees_how_far_a_rebuild_has_come(acme, monkeypatch):
    views, admin = acme.world.service.app.storage.views, Visitor(acme.world, ADMIN_KEY)
    acme.world.wait()
    assert "Rebuilding" not in admin.open("/admin").text
    with views.database.reading():
        live = views.positions()
    first, *others = live
    just_begun = live | {f"{name}_next": 0 if name == first else at for name, at in live.items()}

    monkeypatch.setattr(views, "positions", lambda strict=True: live if strict else just_begun)
    text = admin.open("/admin").text
    assert (text.count("Rebuilding, 0%"), text.count("Rebuilding, 100%")) == (1, len(others))


def test_an_empty_workspace_says_how_to_connect_an_agent(sqlite_world):
    assert "timekept agent env" in Visitor(sqlite_world, ADMIN_KEY).open("/workspaces/default").text
