import zoneinfo
from datetime import datetime, timedelta

import pytest

from timekept.domain.calendar.zones import UnknownZone, zone


def test_a_zone_knows_its_summer_time():
    assert datetime(2027, 7, 1, tzinfo=zone("Europe/Berlin")).utcoffset() == timedelta(hours=2)


def test_the_hosts_zone_files_are_not_read(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia" / "Thimphu").write_text("not a zone")
    zoneinfo.reset_tzpath([tmp_path])
    try:
        assert datetime(2027, 7, 1, tzinfo=zone("Asia/Thimphu")).utcoffset() == timedelta(hours=6)
    finally:
        zoneinfo.reset_tzpath()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Europe/Berln", "Europe/Berlin"),
        ("europe/berlin", "Europe/Berlin"),
        ("New York", "America/New_York"),
        ("utc", "UTC"),
    ],
)
def test_a_near_miss_is_refused_with_the_name_that_was_meant(typed, meant):
    with pytest.raises(UnknownZone, match=f"did you mean '{meant}'"):
        zone(typed)


@pytest.mark.parametrize(
    "name",
    ["", "Europe", "../zones", "localtime", "tzdata.zi", "a\0b", "\ud800", "\x1b[2J", "x" * 1_000_000],
    ids=lambda name: ascii(name[:12]),
)
def test_any_other_text_gets_a_short_printable_refusal(name):
    with pytest.raises(UnknownZone) as refusal:
        zone(name)
    assert str(refusal.value).isprintable()
    assert len(str(refusal.value)) < 200


def test_an_offset_is_not_steered_to_the_zone_with_the_opposite_sign():
    with pytest.raises(UnknownZone, match="use an IANA name"):
        zone("GMT+2")
