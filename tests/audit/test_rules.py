import tracemalloc
from datetime import timedelta
from itertools import pairwise

import pytest

from tests.audit.auditor import first_problem
from tests.audit.signed import JWKS, History, signed, t
from tests.support.virtual_time import at
from timekept.application.audit.verify import verify_export

H = History


def metered():
    return History(metered=True)


def clock_ahead():
    """It fired 04:00 too soon, and is paused at the real 00:40."""
    return H().at("04:00").miss("01:00", "03:00", "04:00").fire("04:00", "05:00").at("00:40").pause()


# What is wrong, the history, the event to be named, and words of the reason.
BROKEN = {
    "a time fires twice": (
        lambda: H().fire("01:00", "02:00").fired("01:00", "02:00"), "schedule.fired", "decided already"),
    "a time fires and is skipped": (
        lambda: H().fire("01:00", "02:00").skip("01:00", "02:00", "schedule_paused"),
        "schedule.skipped", "decided already"),
    "a time is passed over": (lambda: H().fire("02:00", "03:00"), "schedule.fired", "01:00:00Z has no decision"),
    "the next time leaves one out": (lambda: H().fire("01:00", "03:00"), "schedule.fired", "by the calendar"),
    "the first time leaves one out": (lambda: H(first="02:00"), "schedule.created", "by the calendar"),
    "a time off the calendar fires": (lambda: H().fire("00:45", "01:00"), "schedule.fired", "next due time is"),
    "it fires early": (lambda: H().fire("01:00", "02:00", at="00:59:59.999"), "schedule.fired", "early"),
    "it fires before its spread": (
        lambda: H(spread_seconds=60, offset_ms=30_000).fire("01:00", "02:00", at="01:00:29"),
        "schedule.fired", "before its spread start"),
    "its offset exceeds its spread": (
        lambda: H(spread_seconds=60, offset_ms=60_000), "schedule.created", "outside its spread"),
    "it catches up": (lambda: H().fire("01:00", "02:00", at="02:30"), "schedule.fired", "caught up"),
    "the latest time is missed": (
        lambda: H().at("02:30").miss("01:00", "02:00", "03:00"), "schedule.missed", "had to be decided"),
    "a span reaches into the future": (
        lambda: H().at("02:30").miss("01:00", "05:00", "06:00"), "schedule.missed", "not between"),
    "a span ends off the calendar": (
        lambda: H().at("03:30").miss("01:00", "02:30", "03:00"), "schedule.missed", "not a time of the calendar"),
    "two runs overlap": (
        lambda: H().fire("01:00", "02:00", finish=False).fire("02:00", "03:00"), "schedule.fired", "overlaps"),
    "a successor's run overlaps": (
        lambda: H().fire("01:00", "02:00", finish=False).add("schedule.cancelled", replaced_by="n")
        .create("n", first="02:00", replaces="s").fire("02:00", "03:00", id="n"),
        "schedule.fired", "overlaps"),
    "a successor fires a time again": (
        lambda: H().fire("01:00", "02:00").at("00:59:57").add("schedule.cancelled", replaced_by="n")
        .create("n", first="01:00", replaces="s").at("01:00").fired("01:00", "02:00", "n"),
        "schedule.fired", "it replaced had fired"),
    "a successor plans a time that it inherits": (
        lambda: H().fire("01:00", "02:00").at("00:59:57").add("schedule.cancelled", replaced_by="n")
        .create("n", first="01:00", replaces="s", inherits={"decided_until": t("01:00")}),
        "schedule.created", "decided already"),
    "a successor passes times off as decided": (
        lambda: H().fire("01:00", "02:00").add("schedule.cancelled", replaced_by="n")
        .create("n", first="04:00", replaces="s", inherits={"decided_until": t("03:00")}),
        "schedule.created", "not its predecessor's"),
    "a successor fires past the max_runs that it keeps": (
        lambda: H(max_runs=2).fire("01:00", "02:00").add("schedule.cancelled", replaced_by="n")
        .create("n", first="02:00", replaces="s", inherits={"runs_fired": 1}, max_runs=2)
        .fire("02:00", "03:00", id="n").fire("03:00", "04:00", id="n"),
        "schedule.fired", "max_runs"),
    "a correction leaves out a real time": (
        lambda: H().at("04:00").miss("01:00", "03:00", "04:00").fire("04:00", "05:00").at("00:40")
        .add("schedule.corrected", was_decided_until=t("04:00"), already_fired=[t("04:00")], next_due_at=t("02:00")),
        "schedule.corrected", "by the calendar"),
    "times are passed over as if a correction were undone": (
        lambda: H().at("02:30").add(
            "schedule.correction_undone", due_at=t("01:00"), decided_until=t("02:10"), next_due_at=t("03:00")),
        "schedule.correction_undone", "no correction had reopened"),
    "a skip blames a key that is live": (
        lambda: H().at("01:00").skip("01:00", "02:00", "agent_key_revoked"), "schedule.skipped", "key is live"),
    "a skip blames a run that had ended": (
        lambda: H().fire("01:00", "02:00").at("02:00")
        .skip("02:00", "03:00", "previous_run_active", blocking_run_id="01:00"),
        "schedule.skipped", "not an open run"),
    "a skip blames a command that never came": (
        lambda: H().at("01:00").skip("01:00", None, "schedule_paused").later(),
        "agent.policy_saved", "command that was not recorded"),
    "a command's skip hides a later time": (
        lambda: H().at("02:10").skip("01:00", None, "schedule_paused").pause(),
        "schedule.skipped", "02:00:00Z has no decision"),
    "a pause of its own hides a later time": (
        lambda: H().at("02:10").pause("no_runs_left", due="01:00"), "schedule.paused", "02:00:00Z has no decision"),
    "it fires while paused": (lambda: H().pause().fire("01:00", "02:00"), "schedule.fired", "paused"),
    "it fires after a cancel": (
        lambda: H().add("schedule.cancelled").fire("01:00", "02:00"), "schedule.fired", "has ended"),
    "a pause hides a due time": (lambda: H().at("01:00").pause(), "schedule.paused", "has no decision"),
    "a cancel hides a due time": (
        lambda: H().at("01:00").add("schedule.cancelled"), "schedule.cancelled", "has no decision"),
    "a resume fires at once": (
        lambda: H().pause().at("01:30").resume("01:00"), "schedule.resumed", "has passed"),
    "an active schedule is resumed past its time": (
        lambda: H().at("01:30").resume("02:00"), "schedule.resumed", "not paused"),
    "it fires for an agent that forbids it": (
        lambda: H().register(False).fire("01:00", "02:00"), "schedule.fired", "did not allow"),
    "it fires past max_runs": (
        lambda: H(max_runs=1).fire("01:00", "02:00").fire("02:00", "03:00"), "schedule.fired", "max_runs"),
    "it completes before max_runs": (
        lambda: H(max_runs=2).fire("01:00", "02:00").add("schedule.completed", reason="max_runs_reached"),
        "schedule.completed", "not its max_runs"),
    "it goes on past ends_at": (
        lambda: H(ends_at=t("01:30")).fire("01:00", "02:00"), "schedule.fired", "none by the calendar"),
    "it completes with time left": (
        lambda: H().add("schedule.completed", reason="no_time_left"), "schedule.completed", "a time left"),
    "it fires on an excluded date": (
        lambda: H(exclude={"dates": ["2027-03-01"], "holidays": "DE"}).fire("01:00", "02:00"),
        "schedule.fired", "it is an excluded date"),
    "it skips a date that is not excluded": (
        lambda: H().at("01:00").skip("01:00", "02:00", "excluded_date"), "schedule.skipped", "an ordinary day"),
    "it skips a holiday without observing any": (
        lambda: H().at("01:00").skip("01:00", "02:00", "public_holiday"), "schedule.skipped", "an ordinary day"),
    "a correction reopens a fired time": (
        lambda: clock_ahead().correct("04:00"), "schedule.corrected", "reopens"),
    "a correction hides a due time": (
        lambda: clock_ahead().correct("04:00", "02:00", "04:00"), "schedule.corrected", "off as fired"),
    "a correction has no wrong clock": (
        lambda: H().fire("01:00", "02:00").pause().correct("01:00"), "schedule.corrected", "in the future"),
    "times are reopened without a correction": (
        lambda: clock_ahead().resume("01:00"), "schedule.resumed", "has passed"),
    "a corrected schedule fires a time again": (
        lambda: clock_ahead().at("03:30").correct("04:00", "04:00").resume("04:00"),
        "schedule.resumed", "decided already"),
    "a firing declares no run": (
        lambda: H().at("01:00").fired("01:00", "02:00").later(), "agent.policy_saved", "without declaring"),
    "a scheduled run has no firing": (
        lambda: H().declare("r", schedule_id="s", due_at=t("01:00")), "run.declared", "does not match a firing"),
    "a run ends twice": (lambda: H().fire("01:00", "02:00").finish("01:00"), "run.finished", "ended already"),
    "a run is not counted": (lambda: metered().declare("r").later(), "agent.policy_saved", "was not counted"),
    "a run is counted twice": (
        lambda: metered().declare("r").count("r").count("r"), "workspace.runs_counted", "counted twice"),
    "a metered run goes free": (
        lambda: metered().declare("r", charged_to="unmetered"), "run.declared", "not to trial"),
    "a grant pays before the trial": (
        lambda: metered().add("workspace.runs_granted", "acme", runs=1, source="grant")
        .declare("r", charged_to="grant"),
        "run.declared", "not to trial"),
    "the allowance is overdrawn": (
        lambda: metered().declare("a").declare("b").declare("c").declare("d"), "run.declared", "no runs left"),
    "a run is given back twice": (
        lambda: metered().declare("r").count("r").finish("r", "failed_to_start").give_back("r").give_back("r"),
        "run.given_back", "given back twice"),
    "a run that started is given back": (
        lambda: metered().declare("r").count("r").add("run.started", "r", basis="reply", started_at=t("00:30"))
        .finish("r").give_back("r"),
        "run.given_back", "after it started"),
    "a refund has no run": (lambda: metered().refund("r"), "workspace.run_refunded", "did not give it back"),
    "the limit of schedules is passed": (
        lambda: H().create("second").create("third"), "schedule.created", "limit of 2"),
    "a successor has no predecessor": (
        lambda: H().create("n", replaces="s"), "schedule.created", "name each other"),
}  # fmt: skip


@pytest.mark.parametrize("fault", BROKEN)
def test_a_correctly_signed_history_fails_at_the_event_that_breaks_a_rule(fault):
    make, topic, words = BROKEN[fault]
    history = make()
    problem = first_problem(history.verify())
    culprit = [event for event in history.events if event["type"] == f"timekept.{topic}"][-1]
    assert (problem.event_id, problem.sequence) == (culprit["id"], history.events.index(culprit) + 1)
    assert "breaks a rule" in problem.message
    assert words in problem.message


def test_every_kind_of_decision_is_accounted_for():
    history = metered().fire("01:00", "02:00", finish=False)
    history.at("02:00").skip("02:00", "03:00", "previous_run_active", blocking_run_id="01:00").finish("01:00")
    history.at("05:10").miss("03:00", "04:00", "05:00").fire("05:00", "06:00", at="05:10")
    history.at("06:00").skip("06:00", None, "schedule_paused").pause().at("08:30").resume("09:00")
    result = history.at("09:00").pause("no_policy", due="09:00").later().verify()
    assert (result.problems, result.warnings) == ([], [])
    tally = result.tally
    assert (tally.fired, tally.skipped, tally.missed_spans, tally.paused, tally.counted) == (2, 2, 1, 1, 2)


def test_a_schedule_that_could_not_be_processed_is_paused_from_its_first_undecided_time():
    assert H().at("02:10").pause("cannot_process", due="01:00").verify().ok


def test_a_correction_reopens_all_times_but_the_fired_one():
    history = clock_ahead().at("02:30").correct("04:00", "04:00").resume("03:00")
    result = history.fire("03:00", "05:00").fire("05:00", "06:00").verify()
    assert (result.problems, result.warnings, result.tally.corrections) == ([], [], 1)


def test_an_event_dropped_before_it_was_sealed_leaves_a_gap_in_its_aggregate():
    history = H().pause().resume("01:00").pause()
    del history.events[-3:-1]
    assert "where 2 is next" in first_problem(history.verify()).message


def test_a_time_that_no_clock_has_reached_is_a_warning():
    result = H().later("01:30").verify()
    assert result.ok
    assert "01:00:00Z is due and has no decision" in result.warnings[0]


def test_a_checkpoint_within_a_commit_is_a_warning():
    result = metered().declare("r").verify()
    assert result.ok
    assert "ends within a commit" in result.warnings[0]


def test_an_event_from_a_newer_version_asks_for_an_upgrade():
    assert "Upgrade" in first_problem(H().add("schedule.teleported").verify()).message
    assert "Upgrade" in first_problem(H().add("schedule.cancelled", class_version=2).verify()).message


def test_memory_does_not_grow_with_the_number_of_events():
    def peak(firings):
        history = H({"kind": "interval", "seconds": 60}, "00:31")
        times = [f"{at(t('00:31')) + timedelta(minutes=n):%m-%dT%H:%M}" for n in range(firings + 1)]
        for due, following in pairwise(times):
            history.fire(due, following)
        tracemalloc.start()
        try:
            assert verify_export(signed(history.events, len(history.events)), JWKS).tally.fired == firings
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    small = peak(200)
    assert peak(2000) < small + 30_000


def test_a_format_1_successor_that_meets_a_time_fired_far_too_early_is_a_warning():
    history = H().at("04:00").miss("01:00", "03:00", "04:00").fire("04:00", "05:00").at("03:30")
    history.add("schedule.cancelled", replaced_by="n").create("n", first="04:00", replaces="s")
    history.at("04:00").add("schedule.fired", "n", due_at=t("04:00"), next_due_at=t("05:00"), run_id="again")
    result = history.declare("again", schedule_id="n", due_at=t("04:00")).verify()
    assert result.problems == []
    assert ["it replaced had fired" in warning for warning in result.warnings] == [True]
