"""Chromium against `timekept serve`, with an agent on a port of its own."""

import asyncio
import re
import shutil
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pages.stories import SUITE
from tests.support import wire
from tests.support.fake_agent import FakeAgent
from tests.support.node import Node

_NO_CALLS_HOME = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]
_numbers = count()
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def agent():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = asyncio.run(fake.handle({}, self.rfile.read(int(self.headers["content-length"]))))
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        fake = FakeAgent(f"http://127.0.0.1:{server.server_port}", lambda: datetime.now(UTC))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield fake
        server.shutdown()


@pytest.fixture(scope="module")
def node():
    with Node() as node:
        yield node


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must end before tests in virtual time."""
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=_NO_CALLS_HOME)


class Workspace:
    def __init__(self, node, agent):
        self.node, self.id = node, f"team-{next(_numbers)}"
        node.admin.post("/v1/workspaces", json={"id": self.id}).raise_for_status()
        node.admin.post(
            f"/w/{self.id}/api/v1/ctrl-events/", json=wire.registration(agent.url)
        ).raise_for_status()
        self.key = self.call("keys", {"role": "manager", "person": "release-team"})
        self.call("suites", {**SUITE, "scenarios": ["greeting", "refund"]})
        self.call("agents/reporter/policy", {"version": "p1"}, "PUT")
        self.url = f"{node.url}/workspaces/{self.id}"

    def call(self, path, body=None, method="POST"):
        response = self.node.admin.request(method, f"/v1/workspaces/{self.id}/{path}", json=body)
        return response.raise_for_status().content and response.json()

    def items(self, path):
        return self.call(path, method="GET")["items"]

    def schedule(self, name):
        calendar = {"kind": "once", "at": (datetime.now(UTC) + timedelta(days=2)).isoformat()}
        return self.call("schedules", {"agent": "reporter", "name": name, "calendar": calendar})["id"]

    def grade(self, run, status=None, **verdicts):
        graded = [
            {"scenario": name, "verdict": each, "detail": f"<b>{each}</b>"} for name, each in verdicts.items()
        ]
        self.call(f"runs/{run}/results", {"verdicts": graded, "status": status})


@pytest.fixture
def workspace(node, agent):
    return Workspace(node, agent)


@pytest.fixture
def page(browser, workspace):
    """Signed in, on the agent's page. A script error, a missing asset or a breach of the policy fails the test."""
    context = browser.new_context(timezone_id="Asia/Kolkata")
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda got: "/static/" in got.url and got.status >= 400 and faults.append(got.url))
    page.expose_function("reportBreach", lambda directive: faults.append(directive))
    page.add_init_script(
        "addEventListener('securitypolicyviolation', (e) => reportBreach(e.violatedDirective))"
    )
    page.goto(f"{workspace.url}/agents/reporter")
    page.get_by_label("Key").fill(workspace.key["key"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Reporter")).to_be_visible()
    yield page
    context.close()
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    for _ in range(40):
        if target.evaluate("(target) => target === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("The keyboard does not reach it.")


def test_a_manager_creates_a_weekly_schedule_from_its_preview_then_pauses_resumes_and_cancels(
    page, workspace
):
    page.get_by_role("link", name="New schedule").click()
    page.get_by_label("Weekly").check()
    page.get_by_label("Day", exact=True).select_option("Friday")
    page.get_by_label("Hour", exact=True).select_option("22:00")
    page.get_by_label("Suite").select_option(index=1)
    preview = page.locator("#preview")
    expect(preview).to_contain_text("Every Friday at 22:00 UTC")
    expect(preview).to_contain_text(re.compile(r"Sat \d+ \w+, 03:30 your time"))
    expect(preview).to_contain_text("The trial")
    first_run = preview.locator("time").first.inner_text()

    button(page, "Create schedule").dblclick()
    card = page.get_by_role("article", name="Every Friday at 22:00 UTC")
    expect(card).to_contain_text(first_run)
    expect(card).to_contain_text("03:30 your time")
    button(card, "Pause").click()
    expect(card).to_contain_text("A manager paused it.")
    button(card, "Resume").click()
    expect(card).to_contain_text(first_run)

    button(card, "Cancel").click()
    expect(page.get_by_role("dialog")).to_contain_text("permanent")
    button(card, "Keep it").click()
    assert [each["status"] for each in workspace.items("schedules")] == ["active"]
    button(card, "Cancel").click()
    button(card, "Cancel schedule").click()
    expect(page.get_by_text("Nothing is scheduled")).to_be_visible()
    assert [(each["status"], each["suite"]) for each in workspace.items("schedules")] == [
        ("cancelled", SUITE)
    ]


def test_a_run_shows_its_slices_as_they_arrive_and_then_its_regression(page, workspace):
    order = {"agent": "reporter", "suite": SUITE}
    first = workspace.call("runs", order)["id"]
    workspace.grade(first, "completed", greeting="pass", refund="pass")
    workspace.call(f"runs/{first}/report", method="GET")
    second = workspace.call("runs", order)["id"]
    page.locator(f"#open-{second}").click()
    expect(page.locator("#progress")).to_contain_text("0 of 2")
    page.evaluate("window.notReloaded = true")
    workspace.grade(second, greeting="pass")
    expect(page.locator("#progress")).to_contain_text("1 of 2")
    workspace.grade(second, "completed", refund="fail")
    expect(page.locator("#regressed")).to_contain_text("refund")
    expect(page.locator("#regressed")).to_contain_text("<b>fail</b>")
    assert page.evaluate("window.notReloaded")


def test_the_keyboard_alone_creates_pauses_and_cancels_a_schedule(page, workspace):
    def press(target, key="Enter"):
        tab_to(page, target)
        page.keyboard.press(key)

    press(page.get_by_role("link", name="New schedule"))
    press(page.get_by_label("Daily"), "ArrowRight")
    press(page.get_by_label("Name"), "K")
    page.keyboard.press("Enter")
    card = page.get_by_role("article", name="K")
    expect(card).to_be_focused()
    expect(card).to_contain_text("Every Monday")
    press(button(card, "Pause"))
    expect(card).to_contain_text("Paused")
    press(button(card, "Cancel"))
    expect(button(card, "Keep it")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(card, "Cancel")).to_be_focused()
    page.keyboard.press("Enter")
    press(button(card, "Cancel schedule"))
    expect(page.get_by_role("status")).to_contain_text("Schedule cancelled")


def test_the_preview_marks_a_wrong_field_while_typing_and_drops_a_stale_reply(page):
    page.get_by_role("link", name="New schedule").click()
    page.get_by_text("Other calendars").click()
    page.get_by_label("Cron", exact=True).check()
    field = page.get_by_label("Cron expression")
    field.fill("61 * * * *")
    expect(field).to_have_accessible_description(re.compile("61"))
    expect(field).to_have_attribute("aria-invalid", "true")

    page.route("**/new-schedule", lambda route: None, times=1)  # This one is never answered.
    with page.expect_request("**/new-schedule"):
        field.fill("11 3 * * *")
    with page.expect_event("requestfailed"):
        field.fill("22 4 * * *")
    expect(page.locator("#preview")).to_contain_text("04:22")
    expect(field).not_to_have_attribute("aria-invalid", "true")
    expect(field).to_be_focused()


def test_the_preview_heeds_an_end_and_opens_the_fold_of_a_field_that_became_wrong(page):
    page.get_by_role("link", name="New schedule").click()
    page.get_by_text("Start and end").click()
    ends = page.get_by_label("Ends (UTC)")
    ends.fill(f"{datetime.now(UTC) + timedelta(days=30):%Y-%m-%d}T00:00")
    page.get_by_label("Most runs").fill("2")
    expect(page.locator("#preview")).to_contain_text("for 2 runs")
    expect(page.locator("#preview li")).to_have_count(1)

    page.get_by_text("Other calendars").click()
    page.get_by_label("Once", exact=True).check()
    page.get_by_text("Start and end").click()
    page.get_by_label("On (UTC)").fill(f"{datetime.now(UTC) + timedelta(days=60):%Y-%m-%d}T00:00")
    expect(ends).to_have_attribute("aria-invalid", "true")
    expect(ends).to_be_visible()


def test_pausing_all_asks_first_and_resuming_all_undoes_it(page, workspace):
    workspace.schedule("Maintained")
    card = page.get_by_role("article", name="Maintained")
    button(page, "Pause all").click()
    button(page, "Pause for maintenance").click()
    expect(card).to_contain_text("paused for maintenance")
    button(page, "Resume all").click()
    expect(card).to_contain_text("Active")


def test_an_update_keeps_focus_typed_text_and_open_folds(page, workspace):
    workspace.call(f"schedules/{workspace.schedule('Ended')}/cancel")
    first, second = workspace.schedule("First"), workspace.schedule("Second")
    page.get_by_text("Ended schedules").click()
    page.locator(f"#run-{second}").focus()
    workspace.call(f"schedules/{first}/cancel")
    expect(page.locator("#ended").get_by_text("First")).to_be_visible()
    expect(page.locator(f"#run-{second}")).to_be_focused()

    page.goto(f"{workspace.url}/schedules/{second}")
    field = page.get_by_label("At what time?")
    field.press_sequentially("tues 06:00")
    for _ in " 06:00":
        field.press("ArrowLeft")
    workspace.call(f"schedules/{second}/pause")
    expect(page.get_by_text("A manager paused it.")).to_be_visible()
    page.keyboard.type("day")
    expect(field).to_have_value("tuesday 06:00")


def test_updates_wait_for_an_open_dialog_and_for_selected_text(page, workspace):
    schedule = workspace.schedule("Selected")
    card, pulse = page.get_by_role("article"), page.locator("#pulse")
    button(card, "Cancel").click()
    workspace.call(f"schedules/{schedule}/pause")
    expect(pulse).to_have_text("Updates held")
    button(card, "Keep it").click()
    expect(button(card, "Resume")).to_be_visible()

    card.get_by_text("A manager paused it.").select_text()
    workspace.call(f"schedules/{schedule}/resume")
    expect(pulse).to_have_text("Updates held")
    assert page.evaluate("getSelection().toString()") == "A manager paused it."
    page.evaluate("getSelection().empty()")
    expect(button(card, "Pause")).to_be_visible()


def test_an_open_page_outlasts_a_restart_and_leaves_when_its_key_is_revoked(page, workspace, node):
    node.stop()
    expect(page.locator("#pulse")).to_have_text("Reconnecting")
    node.start()
    workspace.schedule("After the restart")
    expect(page.get_by_role("article", name="After the restart")).to_be_visible()
    workspace.call(f"keys/{workspace.key['id']}", method="DELETE")
    expect(button(page, "Sign in")).to_be_visible()


def test_no_page_is_wider_than_a_phone_however_long_its_names(page, workspace):
    schedule = workspace.schedule("x" * 200)
    run = workspace.call("runs", {"agent": "reporter", "suite": SUITE, "input": {"long": "y" * 500}})["id"]
    workspace.grade(run, "completed", greeting="pass", refund="fail")
    workspace.call(f"runs/{run}/report", method="GET")
    workspace.call(f"schedules/{schedule}/pause")
    page.set_viewport_size({"width": 320, "height": 640})
    lists = ("", "/agents", "/agents/reporter", "/schedules", "/runs")
    for path in (*lists, f"/runs/{run}", f"/schedules/{schedule}", f"/schedules/{schedule}/replace"):
        assert page.goto(workspace.url + path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 320, path
