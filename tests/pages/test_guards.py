import pytest

from tests.pages.stories import AGENT, HOME, NEW, graded_run, publish
from tests.pages.visitor import Page, Visitor
from tests.support import wire
from tests.support.world import ADMIN_KEY
from timekept.adapters.pages import site
from timekept.application.errors import Unavailable
from timekept.application.use_cases import agents

PRIVATE = "only-managers-see-this"
MARKUP = "</textarea></title>\"'><marquee onstart=x>{{7*7}}"


def routes(method, **ids):
    """The address of every page inside a workspace."""
    every = (route for router in site.ROUTERS for route in router.routes)
    found = [route.path for route in every if method in route.methods and "{workspace}" in route.path]
    assert len(found) > 8
    return [path.format(**{"workspace": "acme", "agent": "reporter", **ids}) for path in found]


@pytest.fixture
def ids(acme):
    publish(acme)
    run = graded_run(acme, {"refund": "fail"}, PRIVATE, input={"note": PRIVATE})
    return {"schedule": acme.schedule(input={"note": PRIVATE}), "run": run}


def send_everywhere(visitor, ids, csrf=None):
    data = visitor.open("/").form("Sign out").values | ({} if csrf is None else {"csrf": csrf})
    return {visitor.request("POST", path, data=data).status_code for path in routes("POST", **ids)}


def test_every_page_needs_a_session(acme, ids):
    visitor = Visitor(acme.world)
    assert {visitor.open(path).path for path in [*routes("GET", **ids), "/admin"]} == {"/sign-in"}


def test_every_form_needs_its_csrf_token(acme, manager, ids):
    before = acme.events()
    assert send_everywhere(manager, ids, csrf="") == {403}
    assert acme.events() == before


def test_a_viewer_can_change_nothing(acme, ids):
    before = acme.events()
    assert send_everywhere(Visitor(acme.world, acme.viewer.key), ids) == {403}
    assert acme.events() == before


def test_a_viewer_sees_no_action_and_no_input_where_a_manager_does(acme, manager, ids):
    viewer = Visitor(acme.world, acme.viewer.key)
    open_run = acme.manager.post("runs", {"agent": "reporter", "input": {"note": PRIVATE}})["id"]
    for path in routes("GET", **ids):
        assert PRIVATE not in viewer.request("GET", path).text
    runs = [f"{HOME}/runs/{each}" for each in (ids["run"], open_run)]
    for path in (f"{HOME}/schedules/{ids['schedule']}", *runs):
        assert PRIVATE in manager.open(path).text
    for path in (HOME, AGENT, f"{HOME}/schedules/{ids['schedule']}", runs[1]):
        assert manager.open(path).one("main").all("form", method="post")
        main = viewer.open(path).one("main")
        assert {each.text for each in main.all("button")} <= {"Explain"}
        assert not [each for each in main.all("a") if "button" in each.attributes.get("class", "")]


def test_another_workspace_looks_like_one_that_does_not_exist(acme, ids):
    outsider = Visitor(acme.world, acme.world.team("globex").manager.key)
    assert {outsider.open(path).status for path in routes("GET", **ids)} == {404}
    assert send_everywhere(outsider, ids) == {404}
    for path in (f"runs/{ids['run']}", f"schedules/{ids['schedule']}"):
        assert outsider.open(f"/workspaces/globex/{path}").status == 404
    assert outsider.open("/admin").status == 403


def test_names_inputs_and_agents_messages_stay_text_on_every_page(acme):
    registration = wire.registration(acme.agent.url, version=MARKUP)
    registration["details"]["agents"][0]["name"] = MARKUP
    acme.agent_key.post(acme.sdk_events, registration)
    suite = {"name": MARKUP, "version": MARKUP}
    publish(acme, [MARKUP], suite)
    acme.manager = acme.key("manager", person=MARKUP)
    acme.manager.ok("PUT", "agents/reporter/policy", {"version": MARKUP})
    job = {"suite": suite, "input": {MARKUP: MARKUP}, "mission_id": MARKUP}
    graded_run(acme, {MARKUP: "pass"}, suite=suite)
    ids = {
        "run": graded_run(acme, {MARKUP: "fail"}, MARKUP, **job),
        "schedule": acme.schedule(name=MARKUP, **job),
    }
    acme.manager.post(f"schedules/{ids['schedule']}/pause")
    manager = Visitor(acme.world, acme.manager.key)
    pages = [manager.open(path) for path in routes("GET", **ids) if not path.endswith(".json")]
    pages += [
        Visitor(acme.world, ADMIN_KEY).open("/admin"),
        manager.open(f"{HOME}/schedules/{ids['schedule']}", at=MARKUP),
        manager.press(manager.open(NEW), "Create schedule", {"input": MARKUP, "exclude.dates": MARKUP}),
        manager.press(manager.open(f"{AGENT}/policy"), "Save policy"),
    ]
    for page in pages:
        assert page.status in (200, 422)
        assert MARKUP in page.text
        assert not page.all("marquee") and not page.all(onstart="x")


def test_pages_forbid_inline_code_and_load_only_their_own_files(manager, ids):
    for path in (HOME, AGENT, NEW, "/sign-in", "/nowhere"):
        page = manager.open(path)
        policy = page.response.headers["content-security-policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert page.response.headers["cache-control"] == "no-store"
        assert not page.all("style") and not any("style" in each.attributes for each in page.all())
    for each in page.all("script") + page.all("link"):
        address = each.attributes.get("src") or each.attributes["href"]
        assert address.startswith("/static/") and manager.request("GET", address).status_code == 200


def test_errors_are_pages_for_browsers_and_problems_for_the_api(acme, manager):
    expected = {
        "/nowhere": 404,
        "/sign-out": 405,
        "/static/nothing.css": 404,
        f"{HOME}/runs/unknown": 404,
        f"{HOME}/agents/%00": 404,
        f"{HOME}/runs?cursor=x": 422,
        f"{HOME}/runs?agent=%00": 422,
        f"{HOME}/runs?status=sleeping": 422,
        f"{HOME}/runs?status=&agent=&started_by=": 200,
    }
    assert {path: manager.open(path).status for path in expected} == expected
    assert manager.press(manager.open(NEW), "Create schedule", {"input": "x" * (1 << 20)}).status == 413
    assert Page(manager.request("POST", NEW, content=b"\xff")).status == 422
    assert manager.request("GET", "/v1/nowhere").json()["code"] == "not_found"


@pytest.mark.parametrize(("error", "status"), [(Unavailable(PRIVATE), 503), (RuntimeError(PRIVATE), 500)])
def test_an_outage_or_a_fault_is_a_page_without_its_details(manager, monkeypatch, error, status):
    async def fail(*_):
        raise error

    monkeypatch.setattr(agents, "get", fail)
    page = manager.open(AGENT)
    assert page.status == status and PRIVATE not in page.text


def test_pages_are_not_in_the_openapi_document(acme):
    paths = acme.admin.get("/openapi.json")["paths"]
    assert not [path for path in paths if path.startswith(("/workspaces", "/sign-", "/admin", "/static"))]


def test_links_and_redirects_stay_below_the_path_of_the_public_url(make_world, tmp_path):
    world = make_world(data=tmp_path / "data", public_url="http://timekept.test/tools/timekept")
    visitor = Visitor(world)
    form = visitor.open("/sign-in").form("Sign in")
    signed_in = visitor.request(
        "POST", "/sign-in", data=form.values | {"key": ADMIN_KEY}, follow_redirects=False
    )
    assert signed_in.headers["location"] == "/tools/timekept/"
    world.team().schedule()
    found = (
        each.attributes.get(name) for each in visitor.open(AGENT).all() for name in ("href", "src", "action")
    )
    assert {each[:16] for each in found if each} == {"/tools/timekept/", "#main"}
