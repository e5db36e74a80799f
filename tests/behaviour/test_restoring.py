"""A store that goes back to a backup."""

import shutil

import pytest

from tests.behaviour.steps import act, advance_to, outage, start_now, t
from tests.pages.visitor import Visitor
from tests.support import dumps
from tests.support.fake_agent import reply
from tests.support.world import HOURLY
from timekept.adapters.data_folder import DataFolder
from timekept.adapters.store.backup import back_up


class Receiver:
    def __init__(self, team):
        self.ids, self.answer = [], reply({})
        team.world.network.add(self._listen_at)
        team.manager.post("webhooks", {"url": self.url})

    def _listen_at(self, url):
        self.url = url
        return self

    async def handle(self, headers, body):
        self.ids.append(headers["webhook-id"])
        return self.answer


@pytest.fixture
def snapshot(request, world, tmp_path):
    """Copies the store by means that leave no mark in it. Returns a function that puts the copy back."""

    def take():
        now = world.clock()
        world.crash()
        url, folder = world.settings.database, world.settings.data
        if url:
            dump = dumps.take(request.getfixturevalue("postgres"), url)
        else:
            shutil.copytree(folder, tmp_path / "copy")
        world.start()

        def put_back():
            world.crash()
            if url:
                dumps.restore(request.getfixturevalue("postgres"), url, dump)
            else:
                shutil.rmtree(folder)
                shutil.copytree(tmp_path / "copy", folder)
            world.clock.set(now)
            world.start()

        return put_back

    return take


def fail_a_run(team):
    team.manager.post(f"runs/{start_now(team)}/results", {"status": "failed"})
    team.world.wait(2)


def test_no_id_names_two_events_and_a_forgotten_cursor_is_told_so(team, snapshot):
    schedule = team.schedule()
    kept, restore = team.events()[-1], snapshot()
    act(team, schedule, "pause")
    [pause] = team.events("schedule.paused")
    restore()
    act(team, schedule, "cancel")
    [cancel] = team.events("schedule.cancelled")
    assert (cancel["aggregateversion"], cancel["id"] == pause["id"]) == (pause["aggregateversion"], False)
    for cursor in ({"params": {"after": pause["id"]}}, {"headers": {"Last-Event-ID": pause["id"]}}):
        problem = team.viewer.refused("events", method="GET", status=422, **cursor)
        assert (problem["code"], "restored from a backup" in problem["detail"]) == ("unknown_event", True)
    team.viewer.refused(f"events/{pause['id']}", method="GET", status=404)
    assert team.viewer.items("events", after=kept["id"])[0] == cancel


def test_an_event_is_fetched_by_its_id_or_by_its_aggregate_and_version(team):
    schedule = team.schedule()
    [created] = team.events("schedule.created")
    for id in (created["id"], f"acme/schedule/{schedule}/1"):
        assert team.viewer.get(f"events/{id}") == created


def test_failed_runs_before_and_after_a_restore_have_webhook_ids_of_their_own(team, snapshot):
    receiver, restore = Receiver(team), snapshot()
    fail_a_run(team)
    restore()
    fail_a_run(team)
    assert len(set(receiver.ids)) == len(receiver.ids) == 2


@pytest.fixture
def served_backup(sqlite_world, tmp_path):
    """A team on a backup that has a schedule, an open run, and a webhook delivery that is being retried."""
    team = sqlite_world.team()
    team.nightly, team.receiver = team.schedule(HOURLY), Receiver(team)
    team.receiver.answer = reply({}, 500)
    fail_a_run(team)
    start_now(team)
    back_up(DataFolder(sqlite_world.settings.data), tmp_path / "backup")
    sqlite_world.crash()
    team.agent.requests.clear()
    team.receiver.ids.clear()
    outage(team, t("00:40"), data=tmp_path / "backup")
    return team


def test_a_served_backup_calls_nobody_until_the_admin_confirms_it(served_backup):
    team = served_backup
    advance_to(team, "01:00")
    outage(team, t("02:00"))
    team.world.wait(5)
    assert (team.agent.requests, team.receiver.ids, team.occurrences(team.nightly)) == ([], [], [])
    assert "is a backup" in team.viewer.get(f"schedules/{team.nightly}/why", at=t("01:00"))["answer"]
    for path, body in (("runs", {"agent": "reporter"}), (f"schedules/{team.nightly}/run", None)):
        assert team.manager.refused(path, body)["code"] == "restore_unconfirmed"
    team.manager.refused("/v1/restore/confirm", status=403)
    assert team.admin.post("/v1/restore/confirm")["backed_up_at"]
    team.world.wait(2)
    assert (len(team.agent.calls()), bool(team.receiver.ids)) == (1, True)
    outage(team, t("02:30"))
    assert team.admin.post("/v1/restore/confirm") == {"backed_up_at": None}


def test_a_schedule_that_is_cancelled_again_before_the_confirmation_never_fires(served_backup):
    advance_to(served_backup, "01:00")
    act(served_backup, served_backup.nightly, "cancel")
    served_backup.admin.post("/v1/restore/confirm")
    served_backup.world.wait(5)
    assert served_backup.agent.calls() == []


def test_the_status_and_the_pages_say_that_it_is_a_backup(served_backup):
    team, visitor = served_backup, Visitor(served_backup.world, served_backup.viewer.key)

    def is_said():
        in_pages = [
            "timekept restore confirm" in visitor.open(path).text for path in ("/", "/workspaces/acme/runs")
        ]
        return {*in_pages, team.admin.get("/v1/status")["unconfirmed_backup_at"] is not None}

    team.world.wait(20)
    assert (is_said(), team.admin.get("/readyz")) == ({True}, {"status": "ready"})
    team.admin.post("/v1/restore/confirm")
    assert is_said() == {False}
