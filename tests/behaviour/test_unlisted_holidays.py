"""An exclusion of holidays excludes nothing in a year for which none is listed, and says so."""

import pytest

from tests.behaviour.steps import act
from tests.support.world import DAILY


def all_warnings(team, exclude, **spec):
    body = {"agent": "reporter", "calendar": DAILY, "exclude": exclude, **spec}
    created = team.manager.post("schedules", body)
    shown = (
        team.manager.post("schedules/preview", body),
        created,
        team.show(created["id"]),
        team.manager.items("schedules")[0],
        team.manager.get("agents/reporter")["schedules"][0],
        act(team, created["id"], "pause"),
    )
    assert all(each["warnings"] == created["warnings"] for each in shown)
    assert act(team, created["id"], "cancel")["warnings"] == []
    return created["warnings"]


@pytest.mark.parametrize(("country", "years"), [("UA", "2027 or 2028"), ("LK", "2028")])
def test_the_previews_and_the_schedule_name_the_years(sqlite_team, country, years):
    exclude = {"holidays": country}
    [warning] = all_warnings(sqlite_team, exclude)
    assert f"for {country} in {years}," in warning
    preview = sqlite_team.manager.post("/v1/calendars/preview", {"calendar": DAILY, "exclude": exclude})
    assert preview["warnings"] == [warning]


def test_nothing_is_said_of_years_with_holidays_or_without_a_due_time(sqlite_team):
    assert all_warnings(sqlite_team, {"holidays": "DE"}) == []
    assert all_warnings(sqlite_team, {"holidays": "LK"}, ends_at="2027-12-01T00:00:00Z") == []
