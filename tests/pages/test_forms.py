import pytest

from tests.pages.stories import AGENT, HOME, NEW, SUITE, publish
from tests.support.world import every

TERMS = {
    "name": "Nightly",
    "suite": SUITE,
    "input": {"text": "two\nlines, ünïcode", "large": 2**70, "ratio": 0.1},
    "mission_id": "quality",
    "on_failure": "pause",
    "max_failures": 3,
    "timeout_seconds": 5400,
    "starts_at": "2027-03-02T00:00:07.250000Z",
    "ends_at": "2028-01-01T00:00:00Z",
    "max_runs": 40,
    "exclude": {"dates": ["2027-12-27", "2027-12-28"], "holidays": "DE-BY"},
    "spread_seconds": 45,
}


def create(manager, typed):
    return manager.press(manager.open(NEW), "Create schedule", typed)


def test_the_form_first_shows_a_daily_schedule_with_its_first_run_and_its_cost(acme, manager):
    acme.admin.ok("PATCH", "", {"metered": True, "own_model_key": True})
    preview = manager.open(NEW).one(id="preview").text
    for words in ("Mon 1 Mar, 06:00 UTC", "The trial 3 runs left", "workspace’s own key", "Slots left 5"):
        assert words in preview


def test_the_preview_saves_nothing_and_heeds_exclusions_the_end_and_the_spread(acme, manager):
    typed = {"exclude.dates": "2027-03-01; 2027-3-3", "ends_at": "2027-03-05T06:00", "spread_seconds": "30"}
    preview = create(manager, {**typed, "preview": "1"}).one(id="preview")
    times = list(dict.fromkeys(each.attributes["datetime"] for each in preview.all("time")))
    assert [time[:13] for time in times] == ["2027-03-02T06", "2027-03-04T06", "2027-03-05T06"]
    assert acme.manager.items("schedules") == []
    create(manager, typed)
    [schedule] = acme.manager.items("schedules")
    assert schedule["next_due_at"] != schedule["next_start_at"] == times[0].replace("+00:00", "Z")


def test_the_preview_warns_of_a_suite_run_without_a_policy(acme, manager):
    acme.manager.post("suites", {**SUITE, "scenarios": ["refund"]})
    suite = manager.open(NEW).one("select", name="suite").all("option")[1].attributes["value"]
    assert "needs a policy" in create(manager, {"suite": suite, "preview": "1"}).one(id="preview").text


@pytest.mark.parametrize(
    "calendar",
    [
        {"kind": "daily", "hour": 0},
        {"kind": "weekly", "day": "friday", "hour": 23},
        {"kind": "cron", "expression": "30 2 * * *", "timezone": "Europe/Berlin"},
        every(90),
        {"kind": "once", "at": "2027-04-01T10:30:15.500000Z"},
    ],
    ids=lambda calendar: calendar["kind"],
)
def test_replacing_through_an_untouched_form_changes_no_term(acme, manager, calendar):
    publish(acme)
    old = acme.show(acme.schedule(calendar, **TERMS))
    page = manager.press(manager.open(f"{HOME}/schedules/{old['id']}/replace"), "Replace schedule")
    assert page.notice == "Schedule replaced."
    new = acme.show(acme.show(old["id"])["replaced_by"])
    for name in (*TERMS, "calendar", "next_start_at"):
        assert new[name] == old[name]


def test_a_field_left_blank_in_a_replacement_is_cleared(acme, manager):
    old = acme.schedule(name="Nightly", max_runs=3, input={"a": 1})
    blanks = {"name": "", "max_runs": "", "input": ""}
    manager.press(manager.open(f"{HOME}/schedules/{old}/replace"), "Replace schedule", blanks)
    new = acme.show(acme.show(old)["replaced_by"])
    assert (new["name"], new["max_runs"], new["input"]) == (None, None, {})


def test_an_error_stands_by_its_field_and_keeps_what_was_typed(acme, manager):
    wrong = [
        ("cron", "calendar.expression", "61 * * * *", "61"),
        ("cron", "calendar.expression", "", "needed"),
        ("cron", "calendar.timezone", "Europe/Berln", "Europe/Berlin"),
        ("interval", "calendar.seconds", "1.5", "whole number"),
        ("interval", "calendar.seconds", "0", "1"),
        ("once", "calendar.at", "2020-01-01T06:00", "in the past"),
        ("daily", "input", "{'a': 1}", "not JSON"),
        ("daily", "input", "\n[1]", "JSON object"),
        ("daily", "input", '{"a": "' + "x" * 270_000 + '"}', "256 KiB"),
        ("daily", "name", "x" * 201, "200"),
        ("daily", "ends_at", "2027-03-01T01:00", "before the first"),
        ("daily", "starts_at", "0001-01-01T00:00", "1970"),
        ("daily", "max_runs", "0", "1"),
        ("daily", "exclude.dates", "2027-12-27, 03/04/2027", "03/04/2027"),
        ("daily", "exclude.holidays", "Germany", "country code"),
        ("daily", "exclude.holidays", "xx", "No holidays are known"),
        ("daily", "spread_seconds", "999999", "7 days"),
    ]
    for kind, field, text, words in wrong:
        typed = {"calendar.kind": kind, "mission_id": "kept", field: text}
        page = create(manager, typed)
        assert (page.status, list(page.errors)) == (422, [field])
        assert words in page.errors[field]
        assert page.one(name=field).attributes["aria-invalid"] == "true"
        assert typed.items() <= page.form("Create schedule").values.items()
        assert all("open" in fold.attributes for fold in page.all("details") if fold.all(name=field))
    assert acme.manager.items("schedules") == []


def test_a_wrong_calendar_is_marked_together_with_other_wrong_fields(manager):
    typed = {"calendar.kind": "cron", "calendar.expression": "61 * * * *", "input": "{", "max_runs": "0"}
    assert set(create(manager, typed).errors) == {"calendar.expression", "input", "max_runs"}


def test_a_form_with_one_wrong_field_is_not_saved_without_it(acme, manager):
    page = create(manager, {"max_runs": "0"})
    assert list(page.errors) == ["max_runs"] and "No preview" in page.one(id="preview").text
    assert acme.manager.items("schedules") == []


def test_at_the_limit_the_form_says_how_to_raise_it_and_keeps_what_was_typed(acme, manager):
    acme.admin.ok("PATCH", "", {"schedule_limit": 0})
    page = create(manager, {"name": "One too many"})
    assert page.status == 409 and "schedule-limit" in page.one(id="refusal").text
    assert page.form("Create schedule").values["name"] == "One too many"


@pytest.mark.parametrize(
    ("path", "button", "made"),
    [
        (NEW, "Create schedule", "schedules"),
        (f"{HOME}/schedules/{{}}/replace", "Replace schedule", "schedules"),
        (f"{AGENT}/start", "Start now", "runs"),
        (AGENT, "Start now", "runs"),
    ],
)
def test_a_form_sent_twice_makes_one_thing(acme, manager, path, button, made):
    page = manager.open(path.format(acme.schedule()))
    before = len(acme.manager.items(made))
    first, second = manager.press(page, button), manager.press(page, button)
    assert second.status == 200 and second.response.url == first.response.url
    assert len(acme.manager.items(made)) == before + 1


def test_the_same_form_opened_anew_makes_another(acme, manager):
    create(manager, {})
    create(manager, {})
    assert len(acme.manager.items("schedules")) == 2


def test_a_newer_suite_version_is_offered_as_a_second_schedule_with_the_same_terms(acme, manager):
    publish(acme)
    acme.schedule(every(7200), suite=SUITE, input={"a": 1})
    assert "is published" not in manager.open(AGENT).text
    publish(acme, suite={**SUITE, "version": "2 & more"})
    [offer] = [each for each in manager.open(AGENT).all("a") if each.text.startswith("Set up a schedule for")]
    manager.press(manager.open(offer.attributes["href"]), "Create schedule")
    new, old = acme.manager.items("schedules", status="active")
    assert (old["suite"]["version"], new["suite"]["version"]) == ("1", "2 & more")
    assert (new["calendar"], new["input"]) == (old["calendar"], old["input"])


def test_a_run_started_from_the_form_gets_its_input_and_can_be_ended(acme, manager):
    page = manager.press(manager.open(f"{AGENT}/start"), "Start now", {"input": '{"topic":\r\n"refunds"}'})
    acme.world.wait()
    assert acme.agent.calls()[0]["input"] == {"topic": "refunds"}
    assert "A manager ended it" in manager.press(page, "End the run").text
