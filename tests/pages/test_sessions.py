import asyncio
from datetime import timedelta

import httpx
import pytest

from tests.pages.stories import AGENT, HOME
from tests.pages.visitor import Visitor
from tests.support.world import ADMIN_KEY
from timekept.application.use_cases.sessions import sign_in_link


def link(team, path=AGENT):
    return sign_in_link(team.world.service, team.manager.id, path).removeprefix(team.world.settings.issuer)


def test_signing_in_leads_to_the_page_that_was_asked_for(acme):
    visitor = Visitor(acme.world)
    page = visitor.press(visitor.open(AGENT), "Sign in", {"key": f" {acme.manager.key}\n"})
    assert page.path == AGENT


def test_the_front_page_leads_members_to_their_workspace_and_the_admin_to_all(acme, manager):
    assert manager.open("/").path == HOME
    assert Visitor(acme.world, ADMIN_KEY).open("/").path == "/admin"


def test_an_unknown_key_or_an_agents_is_refused_by_its_field_and_not_sent_back(acme):
    visitor = Visitor(acme.world)
    for key, words in (("tk_mistyped", "not known"), (acme.agent_key.key, "an agent’s key")):
        page = visitor.press(visitor.open("/sign-in"), "Sign in", {"key": key})
        assert words in page.errors["key"]
        assert key not in page.response.text
    assert visitor.open(HOME).path == "/sign-in"


@pytest.mark.parametrize("url", ["http://timekept.test", "https://timekept.test"])
def test_the_cookie_is_hidden_from_scripts_holds_no_key_and_is_secure_under_https(make_world, tmp_path, url):
    world = make_world(data=tmp_path / "data", public_url=url)
    visitor = Visitor(world, url=url)
    page = visitor.press(visitor.open("/sign-in"), "Sign in", {"key": ADMIN_KEY})
    cookie = page.response.history[0].headers["set-cookie"]
    assert page.path == "/admin"
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and ADMIN_KEY not in cookie
    assert ("Secure" in cookie) == cookie.startswith("__Host-") == url.startswith("https")
    assert world.sql("SELECT hash FROM sessions")[0][0] not in cookie


def test_a_session_holds_on_another_node_until_sign_out_ends_every_copy_of_it(team):
    visitor, copy = Visitor(team.world, team.manager.key), Visitor(team.world)
    copy.cookies = httpx.Cookies(visitor.cookies)
    page = visitor.open(HOME)
    team.world.crash()
    team.world.start()
    assert copy.open(HOME).path == HOME
    assert visitor.press(page, "Sign out").notice == "You are signed out."
    assert copy.open(HOME).path == "/sign-in"


def test_a_session_ends_after_twelve_hours_and_is_then_forgotten(acme, manager):
    world = acme.world
    world.clock.set(world.clock() + timedelta(hours=11, minutes=59))
    assert manager.open(HOME).path == HOME
    world.clock.set(world.clock() + timedelta(minutes=2))
    assert manager.open(HOME).path == "/sign-in"
    Visitor(world, acme.viewer.key)
    world.wait(302)
    assert world.sql("SELECT key_id FROM sessions") == [(acme.viewer.id,)]


def test_revoking_a_key_ends_its_sessions_and_its_links(acme, manager):
    schedule, address = acme.schedule(), link(acme)
    page = manager.open(AGENT)
    acme.admin.ok("DELETE", f"keys/{acme.manager.id}")
    assert "nothing was done" in manager.press(page, "Pause").notice
    assert acme.admin.get(f"schedules/{schedule}")["status"] == "active"
    assert Visitor(acme.world).open(address).status == 403


def test_a_monitor_key_signs_in_neither_by_the_form_nor_by_a_link(acme):
    issued, visitor = acme.admin.post("/v1/keys", {"role": "monitor"}), Visitor(acme.world)
    page = visitor.press(visitor.open("/sign-in"), "Sign in", {"key": issued["key"]})
    assert "a monitor key" in page.errors["key"]
    assert visitor.open(sign_in_link(acme.world.service, issued["id"], "/")).status == 403
    assert visitor.open("/admin").path == "/sign-in"


def test_a_link_works_neither_after_sign_out_nor_in_another_browser_nor_on_another_node(team):
    address, visitor = link(team), Visitor(team.world)
    visitor.press(visitor.open(address), "Sign out")
    team.world.crash()
    team.world.start()
    for browser in (visitor, Visitor(team.world)):
        assert "already been used" in browser.open(address).errors["key"]
        assert browser.open(HOME).path == "/sign-in"


def test_a_used_link_leads_a_browser_that_is_still_signed_in_to_its_page(acme):
    address, visitor = link(acme), Visitor(acme.world)
    assert [visitor.open(address).path for _ in range(2)] == [AGENT, AGENT]


def test_a_used_link_leaves_another_persons_session_as_it_is(acme):
    address, viewer = link(acme), Visitor(acme.world, acme.viewer.key)
    Visitor(acme.world).open(address)
    assert "Signed in as viewer" in viewer.open(address).text


def test_of_requests_that_race_for_a_link_one_signs_in(team):
    address, transport = link(team), team.world.http._transport

    async def race():
        browsers = [httpx.AsyncClient(transport=transport, base_url="http://timekept.test") for _ in range(6)]
        return await asyncio.gather(*(browser.get(address) for browser in browsers))

    assert sorted(response.status_code for response in team.world.run(race())) == [303, *[403] * 5]


def test_two_links_made_at_the_same_instant_each_work_once(acme):
    addresses = [link(acme), link(acme)]
    assert [Visitor(acme.world).open(each).status for each in addresses * 2] == [200, 200, 403, 403]


def test_a_link_stays_used_when_a_node_whose_clock_is_ahead_takes_it_for_expired(acme):
    address, clock = link(acme), acme.world.clock
    Visitor(acme.world).open(address)
    clock.set(clock() + timedelta(minutes=20))
    Visitor(acme.world).open(link(acme))
    clock.set(clock() - timedelta(minutes=20))
    assert Visitor(acme.world).open(address).status == 403


def test_used_links_are_forgotten_long_after_they_expire(acme):
    for _ in range(2):
        acme.world.clock.set(acme.world.clock() + timedelta(days=2))
        assert Visitor(acme.world).open(link(acme)).path == AGENT
    acme.world.wait(302)
    assert acme.world.sql("SELECT count(*) FROM used_links") == [(1,)]


def test_a_link_opens_its_page_signed_in_for_fifteen_minutes(acme):
    address, unused = link(acme), link(acme)
    assert acme.manager.key not in address
    assert Visitor(acme.world).open(address).path == AGENT
    acme.world.clock.set(acme.world.clock() + timedelta(minutes=16))
    assert "expired" in Visitor(acme.world).open(unused).errors["key"]


def test_a_changed_link_signs_nobody_in(acme):
    address = link(acme)
    for old, new in (
        (acme.manager.id, acme.viewer.id),
        ("expires=", "expires=9"),
        ("nonce=", "nonce=0"),
        ("signature=", "signature=é"),
    ):
        visitor = Visitor(acme.world)
        assert visitor.open(address.replace(old, new)).status == 403
        assert visitor.open(HOME).path == "/sign-in"


@pytest.mark.parametrize(
    "elsewhere", ["https://other.test/", "//other.test", "/\\other.test", "/\t/other.test"]
)
def test_signing_in_never_leads_to_another_site(acme, elsewhere):
    visitor = Visitor(acme.world)
    by_form = visitor.press(visitor.open("/sign-in"), "Sign in", {"key": acme.manager.key, "next": elsewhere})
    for page in (by_form, visitor.open(link(acme, elsewhere))):
        assert page.response.history[0].headers["location"] == "/"


def test_the_sign_in_form_needs_the_token_of_this_browser(acme):
    visitor, other = Visitor(acme.world), Visitor(acme.world)
    others_page = other.open("/sign-in")
    assert visitor.press(others_page, "Sign in", {"key": acme.manager.key}).status == 403
    visitor.open("/sign-in")
    assert visitor.press(others_page, "Sign in", {"key": acme.manager.key}).status == 403
    assert visitor.open(HOME).path == "/sign-in"


def test_a_form_from_another_session_or_another_site_does_nothing(acme, manager):
    schedule = acme.schedule()
    assert manager.press(Visitor(acme.world, acme.manager.key).open(AGENT), "Pause").status == 403
    assert manager.press(manager.open(AGENT), "Pause", headers={"Sec-Fetch-Site": "same-site"}).status == 403
    assert acme.show(schedule)["status"] == "active"


def test_a_session_does_not_open_the_api(manager):
    assert manager.request("GET", "/v1/workspaces/acme").status_code == 401
