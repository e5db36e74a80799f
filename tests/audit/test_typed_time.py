import pytest

from tests.support.virtual_time import at
from timekept.adapters.parsing.times import relative_to

NOW = at("2027-03-04T12:00Z")  # A Thursday.


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2027-03-02 06:00", "03-02T05:00"),
        ("2027-03-02T06:00:00Z", "03-02T06:00"),
        ("2027-03-02t06:00:07.25+02:00", "03-02T04:00:07.25"),
        (" 2027/3/2\u00a06:00 utc ", "03-02T06:00"),
        ("2027-03-02 06:00 America/New_York", "03-02T11:00"),
        ("tuesday 06:00", "03-02T05:00"),
        ("on Tue at 6pm", "03-02T17:00"),
        ("Sat, 6:30 AM", "02-27T05:30"),
        ("thursday 06:00", "03-04T05:00"),
        ("thursday 18:00", "02-25T17:00"),
        ("last thursday 06:00", "02-25T05:00"),
        ("next tuesday 06:00", "03-09T05:00"),
        ("yesterday 06:00", "03-03T05:00"),
        ("06:00", "03-04T05:00"),
        ("18:00", "03-03T17:00"),
        ("Tuesday 2 March 2027 at 06:00 UTC", "03-02T06:00"),
        ("Tue, 02 Mar 2027 06:00:00 +0000", "03-02T06:00"),
        ("March 2, 2027 at 6 a.m.", "03-02T05:00"),
        ("on mar 2 2027 6:00 GMT", "03-02T06:00"),
        ("2027-03-02 06:00 UTC+2", "03-02T04:00"),
        ("2027-03-02 06:00 -0330", "03-02T09:30"),
        ("now", "03-04T12:00"),
        ("2027-03-28 02:30", "03-28T01:00"),
        ("2027-10-31 02:30", "10-31T00:30"),
    ],
)
def test_a_typed_time_is_read_in_the_given_zone_unless_it_names_one(text, moment):
    assert relative_to(text, NOW, "Europe/Berlin") == at(f"2027-{moment}Z")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2027-03-02", "time of day"),
        ("tuesday", "time of day"),
        ("02/03/2027 06:00", "year first"),
        ("2027-02-30 06:00", "year first"),
        ("Monday 2 March 2027 06:00", "is a Tuesday"),
        ("30 February 2027 06:00", "not a date"),
        ("06:00+25", "14 hours"),
        ("2027-03-02 06:00-07:00pm", "time of day"),
        ("tuesday 25:00", "hour"),
        ("someday 06:00", "day of the week"),
        ("06:00 Europe/Berlim", "did you mean"),
        ("06:00 CET", "zone"),
        ("0001-01-01 00:00", "1970"),
        ("1" * 100_000, "is not a time"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unclear_time_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        relative_to(text, NOW)
