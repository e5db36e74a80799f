import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from timekept.domain.calendar.cron import check, describe, next_after
from timekept.domain.calendar.cron_fields import BadExpression
from timekept.domain.calendar.zones import zone

CASES = json.loads((Path(__file__).parents[2] / "data" / "calendar-cases.json").read_text())
at = datetime.fromisoformat
NEW_YEAR = at("2027-01-01T00:00Z")


def firings(expression, zone_name="UTC", after=NEW_YEAR, count=12):
    return [after := next_after(expression, zone_name, after) for _ in range(count)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['kind']} {case['cron']} {case['timezone']}")
def test_known_calendars_fire_at_their_known_times(case):
    found = firings(case["cron"], case["timezone"], at(case["after"]), len(case["next"]))
    assert found == [at(time) for time in case["next"]]
    assert all(time.tzinfo is UTC for time in found)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        ("@Midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * 0"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        (" 05\t06  * * *\r\n", "5 6 * * *"),
        ("0\N{NO-BREAK SPACE}6 * * *", "0 6 * * *"),
        ("0 6 * JAN-Mar Monday", "0 6 * 1,2,3 1"),
        ("0 6 * * fri-sun", "0 6 * * 0,5,6"),
        ("0 6 * * sun-sun", "0 6 * * 0"),
        ("0 6 * * 7#1", "0 6 1-7 * */7"),
        ("0 9-9/2 * * *", "0 9 * * *"),
        ("*/60 */24 * * *", "0 0 * * *"),
    ],
)
def test_spellings_of_one_calendar_fire_alike(typed, plain):
    assert firings(typed) == firings(plain)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "five fields .* not 0"),
        ("0 6 * *", "five fields .* not 4"),
        ("0 0 12 * * *", "five fields .* not 6"),
        ("@reboot", "@daily"),
        ("@every 5m", "@hourly"),
        ("60 * * * *", "minute field: '60' .* 0-59"),
        ("R * * * *", "minute field"),
        ("H * * * *", "minute field"),
        ("-1 * * * *", "minute field"),
        ("1,,2 * * * *", "minute field"),
        ("\N{ARABIC-INDIC DIGIT FIVE} * * * *", "minute field"),
        ("1_0 * * * *", "minute field"),
        ("*/0 * * * *", "minute field: .* 1-60"),
        ("*/90 * * * *", "minute field: .* use an interval"),
        ("5/15 * * * *", "minute field: .* 5-59/15"),
        ("0 24 * * *", "hour field: '24' .* 0-23"),
        ("0 22-2 * * *", "hour field: .* 22-23,0-2"),
        ("0 0 0 * *", "day-of-month field: '0'"),
        ("0 0 ? * 2", "day-of-month field"),
        ("0 0 15W * *", "day-of-month field"),
        ("0 0 L-2 * *", "day-of-month field"),
        ("0 0 1,* * 1", "day-of-month field: . cannot be part"),
        ("0 0 13 * 5#2", "day-of-month field: must be . beside d#n"),
        ("0 0 30 2 *", "day-of-month field: .* never fires"),
        ("0 0 31 4,6 */2", "day-of-month field: .* never fires"),
        ("0 0 * 13 *", "month field: '13'"),
        ("0 0 * mon *", "month field: 'mon'"),
        ("0 0 * * 8", "day-of-week field: '8'"),
        ("0 0 * * 1/2", "day-of-week field"),
        ("0 0 * * L5", "day-of-week field"),
        ("0 0 * * 5#6", "day-of-week field: .* 1-5"),
        ("0 0 * * 1-5#2", "day-of-week field"),
        pytest.param("1," * 500_000 + "1 * * * *", "at most 500 characters", id="huge"),
    ],
)
def test_what_never_fires_or_might_be_misread_is_refused_by_field(expression, message):
    with pytest.raises(BadExpression, match=message):
        check(expression)


def test_a_refusal_shows_control_characters_escaped():
    with pytest.raises(BadExpression) as refusal:
        check("\x1b[2J * * * *")
    assert str(refusal.value).isprintable()


def test_the_rarest_date_is_found_across_a_century_without_a_leap_day():
    assert next_after("0 0 * 2 0#5", "UTC", at("2088-03-01T00:00Z")) == at("2128-02-29T00:00Z")


@pytest.mark.parametrize("zone_name", ["UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago"])
@pytest.mark.parametrize("expression", ["* * * * *", "59 23 * * *", "0 0 29 2 *"])
def test_no_time_is_left_at_the_end_of_the_calendar(expression, zone_name):
    assert next_after(expression, zone_name, at("9999-12-31T23:59:30Z")) is None


def test_the_start_of_the_calendar_is_not_mistaken_for_its_end():
    assert next_after("0 0 1 6 *", "Etc/GMT+5", at("0001-01-01T00:00Z")) == at("0001-06-01T05:00Z")


def test_a_wildcard_that_only_matches_skipped_hours_has_no_next_time():
    assert next_after("* 2 * 3 0#2", "America/New_York", NEW_YEAR) is None


def test_an_offset_with_seconds_still_gives_a_later_time():
    assert next_after("* * * * *", "Africa/Monrovia", at("1970-01-01T00:00:45Z")) == at(
        "1970-01-01T00:01:30Z"
    )


def test_the_two_passes_of_a_repeated_hour_are_told_apart_in_local_time():
    first = datetime(2027, 10, 31, 2, 10, tzinfo=zone("Europe/Berlin"))
    assert next_after("*/30 * * * *", "Europe/Berlin", first) == at("2027-10-31T00:30Z")
    assert next_after("*/30 * * * *", "Europe/Berlin", first.replace(fold=1)) == at("2027-10-31T01:30Z")


def test_a_time_without_a_zone_is_refused():
    with pytest.raises(ValueError, match="needs a time zone"):
        next_after("* * * * *", "UTC", at("2027-01-01T00:00"))


def test_threads_that_share_an_expression_get_their_own_answers():
    starts = [NEW_YEAR + timedelta(hours=hours) for hours in range(4000)]
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda start: next_after("17 * * * *", "UTC", start), starts))
    assert found == [start + timedelta(minutes=17) for start in starts]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("@daily", "At 00:00, every day"),
        ("0,30 14 * * *", "At 14:00 and 14:30, every day"),
        ("* * * * *", "Every minute, every day"),
        ("0 */2 * * *", "Every 2 hours, every day"),
        ("0 */5 * * *", "At 00:00, 05:00, 10:00, 15:00 and 20:00, every day"),
        ("*/45 * * * *", "At 0 and 45 minutes past the hour, every day"),
        ("*/15 9-17 * * 1-5", "Every 15 minutes from 09:00 to 17:45, on Monday through Friday"),
        ("*/15 9,17 * * *", "Every 15 minutes from 09:00 to 09:45 and 17:00 to 17:45, every day"),
        ("0 9-17 * * 6,7", "Every hour from 09:00 to 17:00, on Saturday and Sunday"),
        ("0 9-9 * * 1-1", "At 09:00, on Monday"),
        ("0 0 13 * 5", "At 00:00, on day 13 of the month and also on every Friday"),
        ("0 0 1-31 * 1", "At 00:00, every day"),
        (
            "0 0 */15 * 1,3",
            "At 00:00, on days 1, 16 and 31 of the month, but only if it falls on Monday or Wednesday",
        ),
        ("0 0 L * *", "At 00:00, on the last day of the month"),
        ("0 0 1,L 2 *", "At 00:00, on day 1 and the last day of the month, only in February"),
        ("0 9 * * 5#3", "At 09:00, on the third Friday of the month"),
    ],
)
def test_a_description_says_what_really_happens(expression, words):
    assert describe(expression) == words
