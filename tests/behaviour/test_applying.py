"""Making a workspace's schedules match a list."""

import pytest

from tests.behaviour.steps import advance_to, cron, once, state, t
from tests.support.world import DAILY, HOURLY


def entry(name, calendar=DAILY, **more):
    return {"name": name, "agent": "reporter", "calendar": calendar, **more}


def apply(team, *schedules, **options):
    steps = team.manager.post("schedules/apply", {"schedules": schedules, **options})["steps"]
    return {step["name"]: step for step in steps}


def actions(steps):
    return {name: step["action"] for name, step in steps.items()}


def test_new_names_are_created_changed_ones_replaced_and_unchanged_ones_untouched(team):
    first = apply(team, entry("same"), entry("hour"), entry("input", input={"a": 1}))
    second = apply(team, entry("same"), entry("hour", HOURLY), entry("input", input={"a": 2}), entry("new"))
    assert actions(second) == {"same": "unchanged", "hour": "replace", "input": "replace", "new": "create"}
    assert (second["hour"]["changed"], second["input"]["changed"]) == (["calendar"], ["input"])
    assert second["same"]["id"] == first["same"]["id"]
    assert team.show(second["hour"]["id"])["replaces"] == first["hour"]["id"]


def test_applying_the_same_list_again_records_nothing(team):
    listed = entry("a", cron("0 9 * * 1", "Europe/Berlin"), input={"x": [1]}, spread_seconds=60, max_runs=4)
    apply(team, listed)
    before = team.events()
    apply(team, listed, prune=True)
    assert team.events() == before


@pytest.mark.parametrize(
    ("one_way", "another"),
    [
        ({"input": {"a": 1, "b": 2}}, {"input": {"b": 2, "a": 1}}),
        ({}, {"on_failure": "continue", "max_failures": 1, "input": {}, "mission_id": None}),
        ({}, {"spread_seconds": 0, "exclude": {"dates": []}}),
        ({"ends_at": "2028-01-01T00:00:00Z"}, {"ends_at": "2028-01-01T01:00:00+01:00"}),
        (
            {"exclude": {"dates": ["2027-12-24", "2027-12-31"]}},
            {"exclude": {"dates": ["2027-12-31", "2027-12-24"]}},
        ),
        ({"calendar": cron("0 9 * * MON")}, {"calendar": cron("0  9  *  *  mon")}),
    ],
)
def test_the_same_schedule_written_another_way_is_unchanged(sqlite_team, one_way, another):
    apply(sqlite_team, entry("a") | one_way)
    assert actions(apply(sqlite_team, entry("a") | another)) == {"a": "unchanged"}


def test_unlisted_schedules_are_cancelled_only_with_prune_and_their_slots_are_reused(world):
    team = world.team(schedule_limit=2)
    unnamed, named = team.schedule(), team.schedule(name="old")
    assert apply(team) == {}
    steps = apply(team, entry("a"), entry("b"), prune=True)
    assert actions(steps) == {unnamed: "cancel", "old": "cancel", "a": "create", "b": "create"}
    assert state(team, named) == ("cancelled", None)


@pytest.mark.parametrize(
    ("bad", "status", "named"),
    [
        ([entry("b", cron("0 0 30 2 *"))], 422, "schedules.1.calendar.expression"),
        ([entry("b", agent="nobody")], 422, "schedules.1.agent"),
        ([entry(None)], 422, "schedules.1.name"),
        ([entry("a")], 422, "more than once"),
        ([entry(name) for name in "bcdef"], 409, "limit"),
    ],
)
def test_a_list_with_any_error_changes_nothing(team, bad, status, named):
    apply(team, entry("a"), entry("old"))
    before = team.events()
    body = {"schedules": [entry("a", HOURLY), *bad], "prune": True}
    assert named in team.manager.refused("schedules/apply", body, status=status)["detail"]
    assert team.events() == before


def test_a_dry_run_shows_which_times_appear_and_vanish_and_changes_nothing(team):
    apply(team, entry("a", cron("0 6 * * 1,2")), entry("gone", once(t("09:00"))))
    before = team.events()
    steps = apply(team, entry("a", cron("0 6 * * 1,3")), dry_run=True, prune=True)
    assert steps["a"]["appear"][:2] == [t("06:00", 3), t("06:00", 10)]
    assert steps["a"]["vanish"][:2] == [t("06:00", 2), t("06:00", 9)]
    assert steps["gone"]["vanish"] == [t("09:00")]
    assert team.events() == before


def test_a_completed_schedule_that_is_still_listed_does_not_run_again(quick):
    listed = entry("once", once(t("01:00"))), entry("limited", HOURLY, max_runs=1)
    apply(quick, *listed)
    advance_to(quick, "01:00")
    assert set(actions(apply(quick, *listed, prune=True)).values()) == {"unchanged"}
    assert actions(apply(quick, entry("limited", HOURLY, max_runs=2))) == {"limited": "create"}


def test_a_name_that_two_live_schedules_share_is_refused(team):
    team.schedule(name="twin")
    team.schedule(name="twin")
    assert (
        team.manager.refused("schedules/apply", {"schedules": [entry("twin")]})["code"] == "name_is_ambiguous"
    )
