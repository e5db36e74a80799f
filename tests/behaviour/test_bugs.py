"""A bug of ours changes nothing, and fails readiness until it is gone."""

import pytest

from tests.behaviour.steps import (
    advance_to,
    decisions,
    ending,
    fired,
    outage,
    send_job_event,
    start_now,
    state,
    statuses,
    t,
)
from tests.support.fake_agent import captured_reply
from tests.support.world import HOURLY
from timekept.adapters.supervaizer.client import SupervaizerClient
from timekept.application.workers.job_checker import JobChecker
from timekept.application.workers.overlap_checks import OverlapChecks
from timekept.application.workers.starts import Starts
from timekept.domain.run import following, starting
from timekept.domain.schedule import firing
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.timetable import Timetable


def readiness(team):
    return team.admin.request("GET", "/readyz").status_code


def set_aside(team):
    return team.admin.get("/v1/status")["set_aside"]


def failing(error=AttributeError):
    def fail(*_, **__):
        raise error("a bug")

    return fail


def stays_unready(team, seconds=25):
    found = set()
    for _ in range(seconds):
        team.world.wait(1)
        found.add(readiness(team))
    return found == {503}


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (firing, "declare", AttributeError),
        (Schedule, "from_event", AttributeError),
        (Timetable, "last_due", ValueError),
    ],
)
def test_a_bug_in_deciding_pauses_nothing_and_the_occurrence_fires_once_it_is_gone(
    quick, monkeypatch, owner, name, error
):
    schedules = [quick.schedule(HOURLY) for _ in range(3)]
    with monkeypatch.context() as bug:
        bug.setattr(owner, name, failing(error))
        outage(quick, t("01:00"))
        assert stays_unready(quick)
        assert set_aside(quick) == []
    quick.world.wait(2)
    assert [decisions(quick, each) for each in schedules] == [[(t("01:00"), "fired", "due")]] * 3
    assert readiness(quick) == 200


def test_a_bug_that_many_schedules_meet_holds_up_no_other(world, monkeypatch):
    unlucky, sound = world.team(schedule_limit=200), world.team("globex")
    listed = [{"agent": "reporter", "calendar": HOURLY, "name": str(number)} for number in range(200)]
    unlucky.manager.post("schedules/apply", {"schedules": listed})
    schedule, declare = sound.schedule(HOURLY), firing.declare

    def fail_for_one_workspace(meter, *values, **more):
        return (failing() if meter.workspace.id == "acme" else declare)(meter, *values, **more)

    monkeypatch.setattr(firing, "declare", fail_for_one_workspace)
    advance_to(sound, "01:00")
    assert (fired(sound, schedule), unlucky.manager.items("occurrences")) == ([t("01:00")], [])
    assert readiness(sound) == 503


@pytest.mark.parametrize(
    ("owner", "name", "calls"),
    [(starting, "may_call", 0), (starting, "answered", 1), (SupervaizerClient, "_headers_for", 0)],
)
def test_a_bug_in_starting_a_run_neither_ends_it_nor_sets_it_aside(quick, monkeypatch, owner, name, calls):
    with monkeypatch.context() as bug:
        bug.setattr(owner, name, failing())
        run = start_now(quick)
        assert stays_unready(quick, 40)
        assert (statuses(quick), set_aside(quick), len(quick.agent.calls())) == (["declared"], [], calls)
    quick.world.wait(17)
    assert (ending(quick, run), len(quick.agent.calls())) == (("completed", "start_reply"), 1)
    assert readiness(quick) == 200


@pytest.mark.parametrize(("owner", "name"), [(JobChecker, "check"), (following, "checked")])
def test_a_bug_in_asking_about_the_previous_run_causes_no_skip(team, monkeypatch, owner, name):
    schedule = team.schedule(HOURLY, timeout_seconds=86400)
    advance_to(team, "01:00")
    team.agent.finish(team.runs()[0]["id"])
    with monkeypatch.context() as bug:
        bug.setattr(owner, name, failing())
        advance_to(team, "02:00")
        assert stays_unready(team)
    team.world.wait(10)
    assert (fired(team, schedule), state(team, schedule)) == ([t("01:00"), t("02:00")], ("active", None))


def test_more_runs_than_a_batch_that_meet_a_bug_hold_up_no_other(world, monkeypatch):
    monkeypatch.setattr(Starts, "batch_size", 3)
    world.crash()
    world.start()
    unlucky, sound, may_call = world.team(), world.team("globex"), starting.may_call
    monkeypatch.setattr(
        starting,
        "may_call",
        lambda c, run, a: (failing() if run.workspace == "acme" else may_call)(c, run, a),
    )
    for _ in range(7):
        start_now(unlucky)
    start_now(sound)
    world.wait(2)
    assert (statuses(sound), statuses(unlucky)) == (["running"], ["declared"] * 7)


def test_a_bug_in_recording_a_reply_does_not_lose_the_end_that_came_before_it(team, monkeypatch):
    team.agent.scripted["job.start"].append(captured_reply("job.start.ok"))
    team.agent.delays["job.start"] = 1
    run = start_now(team)
    send_job_event(team, "job-1", "failed")
    with monkeypatch.context() as bug:
        bug.setattr(starting, "answered", failing())
        team.world.wait(2)
    team.world.wait(1.5)
    assert ending(team, run) == ("failed", "agent_event")


def test_an_overlap_answer_that_cannot_be_recorded_is_asked_for_again(team, monkeypatch):
    schedule = team.schedule(HOURLY, timeout_seconds=86400)
    advance_to(team, "01:00")
    record, answers = OverlapChecks.record, []

    def refuse_the_first_answer(self, tx, prepared, result, still_held):
        answers.append(result)
        return (failing() if result is answers[0] else record)(self, tx, prepared, result, still_held)

    monkeypatch.setattr(OverlapChecks, "record", refuse_the_first_answer)
    advance_to(team, "02:00")
    team.world.wait(20)
    assert decisions(team, schedule)[1:] == [(t("02:00"), "skipped", "previous_run_active")]
    assert readiness(team) == 200
