"""Schemathesis against the /pact routes of a real proxy, and what it and we found there.

PACT_TEST_EXAMPLES=500 makes a longer run, which is then not seeded.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis.strategies import one_of
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.conversation import Conversation
from tests.support.models import litellm_config
from tests.support.proxy import pact_serve

EXAMPLES = os.environ.get("PACT_TEST_EXAMPLES")
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
SETTINGS = settings(
    max_examples=int(EXAMPLES or 10),
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=HealthCheck,
)
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def server(provider_server, tmp_path_factory):
    """Not the shared proxy, which random keys and overrides would spoil for other tests."""
    with pact_serve(tmp_path_factory.mktemp("schema"), litellm_config(provider_server.url)) as own:
        provider_server.reset()
        headers = Conversation(own.http, "chat", "gpt-4.1", "Fix the build.").ask().headers
        own.issue_key("agent", "balanced")
        # Values that exist, so that some requests get past the first 404.
        own.known = {
            "id": headers["x-pact-conversation"],
            "call_id": headers["x-litellm-call-id"],
            "name": "agent",
            "key": "agent",
            "policy": "max",
        }
        yield own


@pytest.fixture(scope="module")
def description(server):
    whole = server.http.get("/openapi.json").raise_for_status().json()
    ours = {path: item for path, item in whole["paths"].items() if path.startswith("/pact/")}
    return whole | {"paths": ours}


def test_every_answer_is_as_described(server, description):
    def call(case):
        key = {"authorization": f"Bearer {server.key}"}
        case.call_and_validate(base_url=server.url, headers=key, checks=CHECKS)

    operations = list(schemathesis.openapi.from_dict(description).get_all_operations())
    assert len(operations) >= len(description["paths"]) > 0
    for operation in operations:

        @given(one_of([operation.ok().as_strategy(generation_mode=m) for m in GenerationMode]))
        @SETTINGS
        def check(case):
            call(case)
            for fields in (case.path_parameters, case.body):
                if isinstance(fields, dict):
                    fields.update({n: server.known[n] for n in server.known.keys() & fields})
            call(case)

        check()


def test_every_route_but_the_page_needs_a_key(server, description):
    stranger = server.client("sk-unknown")
    for path, item in description["paths"].items():
        for method in item:
            response = stranger.request(method, path.format_map(server.known | {"reference": "a"}))
            assert response.status_code == 401, (method, path)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/pact/keys", rb'{"name": "a", "policy": "\ud800"}'),
        ("POST", "/pact/keys", rb'{"name": "a", "\ud800": 1}'),
        ("POST", "/pact/keys", b'{"name": "\xff"}'),
        ("POST", "/pact/keys", b'{"name": "a\\n"}'),
        ("PUT", "/pact/policies/odd", rb'{"protect_tools": ["\ud800"]}'),
        ("PUT", "/pact/policies/odd", rb'{"\ud800": 1}'),
        ("PUT", "/pact/policies/odd", b'{"holdout": NaN}'),
        (
            "PUT",
            "/pact/policies/odd",
            b'{"name": "\\ud800", "context_window": 1' + b"0" * 400 + b"}",
        ),
        ("PUT", "/pact/policies/odd", b'{"context_window": 1' + b"0" * 5000 + b"}"),
        ("PUT", "/pact/overrides", b"[" * 150 + b"]" * 150),
        ("GET", "/pact/conversations?offset=" + "9" * 30, None),
        ("GET", "/pact/conversations/%00", None),
        ("GET", "/pact/recall/%ED%A0%80", None),
        ("POST", "/pact/mcp", b"\xff"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_odd_input_is_no_server_error_and_spoils_nothing(server, method, path, body):
    response = server.http.request(method, path, content=body, headers=JSON)

    assert response.status_code < 500, response.text
    assert all(server.http.get(f"/pact/{name}").is_success for name in ("keys", "policies"))


def test_the_limit_on_a_body_holds_when_it_comes_in_chunks(server):
    chunks = iter([b'{"policy": "', b"a" * 1_000_000, b'"}'])

    assert server.http.put("/pact/overrides", content=chunks, headers=JSON).status_code == 413
