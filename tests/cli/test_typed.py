import pytest

from timekept.adapters.parsing import scalars, times

READ = {
    scalars.hour: {"6": 6, "06": 6, "6:00": 6, "06:00:00": 6, "6 AM": 6, "12am": 0, "12pm": 12, "18h": 18},
    scalars.weekday: {"Monday": "monday", "MON": "monday", "tues": "tuesday", "Thu.": "thursday"},
    scalars.seconds: {"900": 900, "15m": 900, "15 minutes": 900, "1h 30m": 5400, "1.5h": 5400, "2d": 172800},
    times.day: {"2027-12-27": "2027-12-27", "2027/1/2": "2027-01-02"},
    times.instant: dict.fromkeys(
        [
            "2027-03-01T06:00:00Z",
            "2027-03-01 6:00 UTC",
            "2027-03-01T21:00+15:00",
            "2027-03-01 7am Europe/Berlin",
            "2027-03-01t07:00+01:00",
            "2027-03-01 01:00:00 -0500",
        ],
        "2027-03-01T06:00:00Z",
    ),
    times.range_start: {"2027/3/1": "2027-03-01T00:00:00Z"},
    times.range_end: {
        "2027-03-01": "2027-03-01T23:59:59.999999Z",
        "2027-03-01 06:00": "2027-03-01T06:00:00Z",
    },
    scalars.country: {"no": "NO", "de-by": "DE-BY"},
}
REFUSED = {
    scalars.hour: ["", "24", "-1", "06:30", "6:00:30", "13pm", "0am", "6.5", "600", "06:00+01:00"],
    scalars.weekday: ["", "s", "1", "mon,tue", "month"],
    scalars.seconds: ["", "1M", "1mo", "0.5s", "1,000", "1.000", "1:30", "1h30", "-5m", "500ms"],
    times.day: ["01/02/2027", "2027-02-30", "27-12-27", "2027-12-27T00:00Z"],
    times.instant: [
        "2027",
        "2027-03-01",
        "2027-03-01T06:00",
        "2027-03-01T25:00Z",
        "06:00Z",
        "tomorrow 06:00Z",
        "0001-01-01T00:00+05",
    ],
}


@pytest.mark.parametrize("reader", READ)
def test_the_usual_ways_to_type_a_value_are_read(reader):
    assert {text: reader(text) for text in READ[reader]} == READ[reader]


@pytest.mark.parametrize(
    ("reader", "text"), [(reader, text) for reader in REFUSED for text in REFUSED[reader]]
)
def test_a_wrong_or_ambiguous_value_is_refused_by_name(reader, text):
    with pytest.raises(ValueError) as refusal:
        reader(text)
    assert repr(text) in str(refusal.value)
