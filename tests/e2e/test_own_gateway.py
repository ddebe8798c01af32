"""The hook in a team's own LiteLLM, at the oldest and the newest version that it supports.

`make gateways` builds the two environments. LiteLLM's own keys need Postgres, so a `custom_auth`
function hands the hook their metadata instead.
"""

import subprocess
import tomllib
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.version import Version
from pact_hooks.releases import NEWEST_TESTED

from tests.support.bytecode import lend_bytecode
from tests.support.conversation import DIALECTS, Conversation, stream_events
from tests.support.less_gc import LESS_GC
from tests.support.models import litellm_config
from tests.support.process import clean_environment, eventually
from tests.support.programs import require
from tests.support.provider import Call, Reply
from tests.support.proxy import MASTER_KEY, SCRIPTS, Proxy
from tests.support.redis_server import RedisServer

ROOT = Path(__file__).parents[2]
GATEWAYS = {age: ROOT / ".venv-litellm" / age for age in ("oldest", "newest")}
VALUES = yaml.safe_load((ROOT / "deploy/litellm-values.yaml").read_text())
MODELS = {"chat": "gpt-4.1", "messages": "claude-sonnet-4-5", "responses": "gpt-5"}
LOG = "\n".join(f"tests/test_{n}.py::test_case_{n} failed after {n} tries" for n in range(80))

TEAM = {"pact_policy": "append-only", "pact_allowed_policies": ["off"]}
SHARING = {"pact_share_transcripts": True}  # which only a team's metadata can say
KEYS = {
    MASTER_KEY: {"user_role": "proxy_admin"},
    "sk-plain": {},
    "sk-own": {"metadata": {"pact_policy": "balanced", "pact_allowed_policies": ["max"]}},
    "sk-in-team": {"team_id": "core", "team_metadata": TEAM},
    "sk-both": {"team_id": "core", "team_metadata": TEAM, "metadata": {"pact_policy": "max"}},
    "sk-nosy": {"team_id": "core", "metadata": SHARING},
    "sk-sharing": {"team_id": "core", "team_metadata": SHARING},
    "sk-typo": {"team_id": "core", "team_metadata": TEAM, "metadata": {"pact_policy": "maxx"}},
}
AUTHENTICATION = f"""
from litellm.proxy._types import ProxyException, UserAPIKeyAuth

KEYS = {KEYS!r}

async def authenticate(request, api_key):
    if api_key not in KEYS:
        raise ProxyException("Unknown key.", "auth_error", None, 401)
    return UserAPIKeyAuth(api_key=api_key, key_alias=api_key[3:], **KEYS[api_key])
"""


def installed(environment):
    command = [require(SCRIPTS / "uv"), "pip", "list", "--format=freeze", "--python", environment]
    require(environment / "bin/litellm")
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


@pytest.fixture(scope="module")
def gateways(provider_server, tmp_path_factory):
    """Both share one Redis, as the replicas of a gateway do in the middle of an upgrade."""
    folder, config = tmp_path_factory.mktemp("gateways"), litellm_config(provider_server.url)
    config |= VALUES["proxy_config"] | {"general_settings": {"custom_auth": "keys.authenticate"}}
    with ExitStack() as running:
        redis = running.enter_context(RedisServer(folder / "redis"))
        env, started = {"PACT_REDIS_URL": redis.url, "PACT_HOME": "", **LESS_GC}, {}
        for age, environment in GATEWAYS.items():
            lend_bytecode(environment)
            started[age] = Proxy([require(environment / "bin/litellm")], folder / age, config, env)
            (folder / age / "keys.py").write_text(AUTHENTICATION)
            running.callback(started[age].start().kill)
        yield {age: gateway.wait() for age, gateway in started.items()}


@pytest.fixture(params=GATEWAYS)
def gateway(request, gateways):
    return gateways[request.param]


def talk(gateway, key, dialect="chat"):
    return Conversation(gateway.client(key), dialect, MODELS[dialect], f"Fix it, {key}.")


def run_tests_twice(conversation, provider):
    """Leaves a history in which the same long output stands twice."""
    for _ in range(2):
        provider.say(Reply("Running the tests.", [Call("bash", {"command": "pytest"})]))
        conversation.ask()
        conversation.answer(LOG)
    return conversation


def copies_of_the_log(provider):
    return str(provider.last.history).count("test_case_40 ")


@pytest.mark.parametrize("age", GATEWAYS)
def test_adding_the_hook_changes_no_installed_version(age):
    now = installed(GATEWAYS[age])
    before = set((GATEWAYS[age] / "before-the-hook.txt").read_text().split())

    assert before < now
    assert any(line.startswith("pact-proxy==") for line in now - before)


def test_the_two_are_the_ends_of_the_tested_range():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (supported,) = (r.specifier for r in map(Requirement, needs) if r.name == "litellm")
    pins = (pin.partition("==") for path in GATEWAYS.values() for pin in installed(path))
    oldest, newest = (Version(version) for name, _, version in pins if name == "litellm")

    assert oldest in supported and f"1.{oldest.minor - 1}.999" not in supported
    assert newest in supported
    assert newest.release[:2] == Version(NEWEST_TESTED).release
    assert f"litellm=={newest}\n" in (ROOT / "requirements.lock").read_text()
    assert VALUES["image"]["tag"] == f"v{newest}"
    assert f"litellm:v{newest}\n" in (ROOT / "deploy/litellm.Dockerfile").read_text()


@pytest.mark.parametrize(("version", "is_refused"), [("1.80.0", True), ("1.999.0", False)])
def test_the_hook_is_refused_only_by_a_litellm_that_is_too_old(version, is_refused, tmp_path):
    subprocess.run(
        [require(SCRIPTS / "uv"), "venv", "-p", SCRIPTS / "python", tmp_path], check=True
    )
    record = next(tmp_path.glob("lib/*/site-packages")) / f"litellm-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: litellm\nVersion: {version}\n")
    env = clean_environment()
    env["PATH"] = f"{SCRIPTS}:{env['PATH']}"

    done = subprocess.run(
        [ROOT / "deploy/add-hook.sh", tmp_path, "--help"], env=env, capture_output=True, text=True
    )

    assert done.returncode == is_refused
    assert (f"has litellm=={version}" in done.stderr) == is_refused


@pytest.mark.parametrize("dialect", DIALECTS)
def test_by_default_it_only_observes(gateway, provider, dialect):
    conversation = run_tests_twice(talk(gateway, "sk-plain", dialect), provider)

    headers = conversation.ask().headers

    assert (headers["x-pact-policy"], headers["x-pact-tokens-saved"]) == ("observe", "0")
    assert int(headers["x-pact-tokens-to-save"]) > 0
    assert copies_of_the_log(provider) == 2
    path = f"/pact/conversations/{headers['x-pact-conversation']}"
    assert conversation.http.get(path).raise_for_status().json()["turns"] is None


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_keys_metadata_turns_compaction_on_for_streams_too(gateway, provider, dialect):
    conversation = run_tests_twice(talk(gateway, "sk-own", dialect), provider)
    body = conversation.body() | {"stream": True}

    with conversation.http.stream("POST", conversation.path, json=body) as response:
        assert "Done." in str(list(stream_events(response)))

    assert int(response.headers["x-pact-tokens-saved"]) > 0
    assert copies_of_the_log(provider) == 1
    assert provider.refusals == []


@pytest.mark.parametrize(
    ("key", "header", "policy", "skipped"),
    [
        ("sk-own", None, "balanced", None),
        ("sk-in-team", None, "append-only", None),
        ("sk-both", None, "max", None),
        ("sk-typo", None, "append-only", "unknown-policy"),
        ("sk-own", "max", "max", None),
        ("sk-in-team", "off", "off", None),
        ("sk-own", "off", "balanced", "policy-header-not-allowed"),
        ("sk-plain", "max", "observe", "policy-header-not-allowed"),
    ],
)
def test_the_policy_comes_from_header_key_or_team(gateway, provider, key, header, policy, skipped):
    headers = talk(gateway, key).ask(header).headers

    assert (headers["x-pact-policy"], headers.get("x-pact-skipped")) == (policy, skipped)


@pytest.mark.parametrize("route", ["/pact/overrides/own", "/pact/overrides"])
def test_an_override_beats_metadata_and_reaches_every_replica(gateways, provider, route):
    def all_apply(policy):
        answers = [talk(gateway, "sk-own").ask("max") for gateway in gateways.values()]
        return all(answer.headers["x-pact-policy"] == policy for answer in answers)

    gateways["oldest"].http.put(route, json={"policy": "off"}).raise_for_status()
    try:
        assert eventually(lambda: all_apply("off"))
    finally:
        gateways["newest"].http.delete(route).raise_for_status()
    assert eventually(lambda: all_apply("max"))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_ledger_and_the_cost_header_equal_the_bill(gateway, provider, dialect):
    conversation, run = talk(gateway, "sk-plain", dialect), {"x-pact-run": uuid4().hex}
    if dialect == "messages":
        marker = {"type": "ephemeral", "ttl": "1h"}
        conversation.history[0]["content"] = [
            {"type": "text", "text": LOG, "cache_control": marker}
        ]
    elif dialect == "responses":
        conversation.fields["service_tier"] = "flex"
    http, body = conversation.http, conversation.body()
    http.post(conversation.path, json=body | {"stream": True}, headers=run).raise_for_status()

    header = conversation.ask(headers=run).headers["x-litellm-response-cost"]

    def totals():
        return http.get(f"/pact/savings?run={run['x-pact-run']}").json()["total"]

    eventually(lambda: totals()["requests"] == 2)
    assert (totals()["cost"], float(header)) == pytest.approx((provider.bill, provider.last.cost))


def test_our_routes_stand_behind_the_gateways_keys(gateway, provider):
    id = talk(gateway, "sk-in-team").ask().headers["x-pact-conversation"]
    path = f"/pact/conversations/{id}"
    expected = {"sk-in-team": 200, "sk-sharing": 200, "sk-no": 401}
    expected |= dict.fromkeys(["sk-both", "sk-nosy", "sk-own"], 404)

    assert {key: gateway.client(key).get(path).status_code for key in expected} == expected
    mistyped = gateway.http.put("/pact/overrides/core", json={"policy": "off"}).json()
    assert "No key named 'core' has been seen" in mistyped["warning"]
    gateway.http.delete("/pact/overrides/core").raise_for_status()
    assert (
        gateway.client("sk-own").put("/pact/overrides", json={"policy": "off"}).status_code == 403
    )
    assert gateway.http.post("/pact/keys", json={"name": "new"}).status_code == 409
