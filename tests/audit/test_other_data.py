"""Histories recorded with other zone or holiday data than the verifier has."""

from itertools import pairwise

import pytest

from tests.audit.auditor import first_problem
from tests.audit.signed import History, t


def cron(expression, timezone="Europe/Berlin"):
    return {"kind": "cron", "expression": expression, "timezone": timezone}


def fired_at(calendar, *times, **terms):
    history = History(calendar, times[0], **terms)
    for due, following in pairwise(times):
        history.fire(due, following)
    return history


# By our data Berlin is one hour ahead of UTC until 28 March.
EXPLAINED = {
    "summer time came sooner": (cron("0 7 * * *"), "06:00", "03-02T05:00", "03-03T05:00", "03-04T06:00"),
    "the offset was always another": (cron("0 7 * * *"), "06:30", "03-02T06:30", "03-03T06:30"),
    "a time fell into a gap": (cron("10 2 * * *"), "01:10", "03-02T01:00", "03-03T00:10", "03-04T00:10"),
    "two times a day moved": (cron("0 7,8 * * *"), "07:00", "08:00", "03-02T07:00", "03-02T08:00"),
}
UNEXPLAINED = {
    "a day is left out": (cron("0 7 * * *"), "06:00", "03-03T06:00"),
    "a day fires twice": (cron("0 7 * * *"), "06:00", "07:00"),
    "an hour is left out": (cron("0 * * * *"), "01:00", "03:00"),
    "five minutes are left out": (cron("*/5 * * * *"), "00:35", "00:45"),
    "it is hours away": (cron("0 7 * * *"), "06:00", "03-02T11:00"),
    "it is odd minutes away": (cron("0 7 * * *"), "06:00", "03-02T06:07"),
    "a cron calendar is in UTC": (cron("0 6 * * *", "UTC"), "06:00", "03-02T05:00"),
    "UTC goes by another name": (cron("0 6 * * *", "Etc/UTC"), "06:00", "03-02T05:00"),
    "a daily calendar is always in UTC": ({"kind": "daily", "hour": 6}, "06:00", "03-02T05:00"),
}


@pytest.mark.parametrize("case", EXPLAINED)
def test_a_difference_that_zone_data_explains_is_one_warning(case):
    result = fired_at(*EXPLAINED[case]).verify()
    assert result.problems == []
    [warning] = result.warnings
    assert "Other time zone data for Europe/Berlin" in warning


@pytest.mark.parametrize("case", UNEXPLAINED)
def test_a_difference_that_no_zone_data_could_explain_is_a_failure(case):
    assert "by the calendar" in first_problem(fired_at(*UNEXPLAINED[case]).verify()).message


def test_real_daylight_saving_needs_no_warning():
    history = History(cron("30 2 * * *"), "03-27T01:30", starts_at=t("03-27T00:00"))
    result = history.fire("03-27T01:30", "03-28T01:00").fire("03-28T01:00", "03-29T00:30").verify()
    assert (result.problems, result.warnings) == ([], [])


def test_a_missed_span_may_end_on_a_moved_time():
    history = (
        History(cron("0 7 * * *"), "06:00").at("03-04T05:30").miss("06:00", "03-03T05:00", "03-04T05:00")
    )
    result = history.fire("03-04T05:00", "03-05T05:00", at="03-04T05:30").verify()
    assert (result.problems, len(result.warnings)) == ([], 1)


def test_an_unknown_zone_is_a_warning_but_excuses_no_double_firing():
    history = fired_at(cron("0 7 * * *", "Mars/Olympus"), "06:00", "03-02T06:00")
    assert "not in this machine's data" in history.verify().warnings[0]
    assert "decided already" in first_problem(history.fired("06:00", "03-02T06:00").verify()).message


def test_a_holiday_that_our_data_lacks_is_a_warning():
    history = History(exclude={"holidays": "DE"}).at("01:00").skip("01:00", "02:00", "public_holiday")
    result = history.verify()
    assert result.ok
    assert "Other holiday data for DE" in result.warnings[0]


def test_a_firing_on_a_holiday_that_only_our_data_has_is_a_warning():
    good_friday = ("03-26T06:00", "03-27T06:00")
    terms = {"exclude": {"holidays": "DE"}, "starts_at": t("03-26T00:00")}
    result = fired_at({"kind": "daily", "hour": 6}, *good_friday, **terms).verify()
    assert result.ok
    assert "Other holiday data for DE" in result.warnings[0]
