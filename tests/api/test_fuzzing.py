"""Schemathesis makes the requests. They go to a service in this process, whose network and resolver are fakes."""

import os
from collections import Counter
from urllib.parse import quote

import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.core import NotSet
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.api.furniture import SUITE, Furniture, operations
from tests.support import wire
from tests.support.offline import resolve_only

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 8))
SEED = int(os.environ.get("FUZZ_SEED", 1))
QUICK = settings(
    deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
REAL = {"agent": "reporter", "suite": SUITE, "scenario": "a"}


def with_real_names(value):
    """Generated names match nothing, and would leave the rules behind them untried."""
    if isinstance(value, list):
        return [with_real_names(each) for each in value]
    if isinstance(value, dict):
        return {key: (each and REAL.get(key)) or with_real_names(each) for key, each in value.items()}
    return value


def test_generated_requests_get_no_server_error_and_replies_match_the_document(world):
    resolve_only(world)
    furniture, statuses = Furniture(world), Counter()
    schema = schemathesis.openapi.from_dict(world.admin.get("/openapi.json"))
    routes = operations(world)
    for method, path, description in routes:
        takes_input = "requestBody" in description or any(
            p["in"] == "query" for p in description["parameters"]
        )
        ids = furniture.path_parameters(method, path)
        for mode in GenerationMode if takes_input else [GenerationMode.POSITIVE]:
            cases = schema[path][method].as_strategy(mode, path_parameters=ids, headers={})

            @seed(SEED)
            @settings(QUICK, max_examples=EXAMPLES if takes_input else 1)
            @given(cases)
            def send(case):
                statuses[_send(world, case)] += 1

            send()
    world.wait(2)
    assert {name: loop.problem for name, loop in world.service.node.loops.items() if loop.problem} == {}
    assert statuses[200] > len(routes) and statuses[201] and statuses[422], statuses
    assert statuses[404] < statuses.total() / 10, statuses


def _send(world, case):
    path = case.path.format(**{name: quote(str(id)) for name, id in case.path_parameters.items()})
    query, body = dict(case.query or {}), None if isinstance(case.body, NotSet) else case.body
    if case.meta.generation.mode.is_positive:
        query, body = with_real_names(query), with_real_names(body)
    content = {"content": body} if isinstance(body, bytes) else {"json": body}
    query = {name: value for name, value in query.items() if value is not None}
    response = world.admin.request(case.method, path, params=query, **content)
    assert response.status_code < 500, response.text
    case.validate_response(response, checks=[response_schema_conformance, content_type_conformance])
    return response.status_code


URL_PARTS = [
    "http://",
    "https://",
    "[",
    "]",
    ":",
    "::1",
    "@",
    "%",
    "xn--",
    ".",
    "a" * 70,
    "é",
    "80",
    "/",
    "\\",
    "℀",
]
URLS = st.lists(st.sampled_from(URL_PARTS), max_size=6).map(lambda parts: "http://" + "".join(parts))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)


def places(document):
    """Each container in a document, with each of its keys."""
    for key in document if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


def test_the_sdks_events_with_any_one_value_changed_get_no_server_error(world, team):
    """The document leaves their details open, so Schemathesis does not reach these."""
    resolve_only(world)
    run = team.manager.post("runs", {"agent": "reporter"})["id"]

    @seed(SEED)
    @settings(QUICK, max_examples=EXAMPLES * 15)
    @given(st.booleans(), st.integers(0, 1000), VALUES, URLS)
    def send(registers, number, value, url):
        event = wire.registration(team.agent.url) if registers else wire.job_event(run, "failed")
        found = list(places(event))
        container, key = found[number % len(found)]
        container[key] = value
        for body in (event, wire.registration(url)):
            assert team.agent_key.request("POST", team.sdk_events, body).status_code in (200, 422)
        assert team.manager.request("POST", "webhooks", {"url": url}).status_code in (201, 409, 422)

    send()
    assert team.viewer.items("agents") and team.manager.items("webhooks")
