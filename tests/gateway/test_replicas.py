"""Two proxies on one Redis: keys, switches and the routes that a key may reach."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from pact_proxy.cli import main
from tests.core.chat import BLOCK
from tests.gateway.agents import Tenant, conversation_of, unique, within_one_minute, work
from tests.support.conversation import Conversation
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.provider import Reply
from tests.support.proxy import pact_serve
from tests.support.redis_server import RedisServer

METRICS_TOKEN = "scrape-token"


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), "--appendonly", "no") as server:
        yield server


@pytest.fixture(scope="module")
def replicas(redis, provider_server, tmp_path_factory):
    folder, url = tmp_path_factory.mktemp("replicas"), provider_server.url
    (folder / "policies.yaml").write_text("from-file:\n  extends: pact\n")
    env = {
        "PACT_REDIS_URL": redis.url,
        "PACT_POLICY": "append-only",
        "PACT_POLICIES": str(folder / "policies.yaml"),
        "PACT_METRICS_TOKEN": METRICS_TOKEN,
        # LiteLLM's pass-through routes lead to the scripted provider too.
        **{f"{name}_API_BASE": url for name in ("ANTHROPIC", "OPENAI")},
        **{f"{name}_API_KEY": "provider-key" for name in ("ANTHROPIC", "OPENAI")},
    }
    both = [pact_serve(folder / name, small_config(url), env=env) for name in ("one", "two")]
    with ExitStack() as stack:
        for replica in both:
            stack.callback(replica.start().stop)
        yield [replica.wait() for replica in both]


def policy_on(replica, key, header=None):
    agent = Conversation(replica.client(key), "chat", "gpt-4.1", "Fix it.")
    return agent.ask(header).headers["x-pact-policy"]


def test_a_switch_on_one_takes_effect_on_the_other(replicas, provider):
    one, two = replicas
    tenant = Tenant(one, "from-file")
    assert policy_on(two, tenant.key) == "from-file"
    assert "<summary>" in str(provider.last.history)

    one.http.patch(f"/pact/keys/{tenant.name}", json={"policy": "off"}).raise_for_status()

    eventually(lambda: policy_on(two, tenant.key) == "off")
    assert "<summary>" not in str(provider.last.history)


def test_a_revoked_key_is_refused_on_both(replicas, provider):
    one, two = replicas
    tenant = Tenant(one)
    assert policy_on(two, tenant.key) == "append-only"

    one.http.delete(f"/pact/keys/{tenant.name}").raise_for_status()

    body, there = tenant.agent().body(), two.client(tenant.key)
    assert tenant.http.post("/v1/chat/completions", json=body).status_code == 401
    eventually(lambda: there.post("/v1/chat/completions", json=body).status_code == 401)


def test_an_override_of_all_beats_that_of_a_key_which_beats_a_header(replicas, provider):
    one, two = replicas
    tenant = Tenant(one, "max", allowed_policies=["pact"])
    own, everyone = f"/pact/overrides/{tenant.name}", "/pact/overrides"
    assert policy_on(two, tenant.key, "pact") == "pact"
    for method, path, policy in [
        ("PUT", own, "observe"),
        ("PUT", everyone, "off"),
        ("DELETE", everyone, "observe"),
        ("DELETE", own, "pact"),
    ]:
        one.http.request(method, path, json={"policy": policy}).raise_for_status()
        eventually(lambda policy=policy: policy_on(two, tenant.key, "pact") == policy)


def test_a_channel_spans_replicas(replicas, provider):
    tenant = Tenant(replicas[0])
    provider.say(Reply(BLOCK))
    for replica, name in zip(replicas, ("planner", "coder"), strict=True):
        agent = Conversation(replica.client(tenant.key), "chat", "gpt-4.1", "Fix it.")
        agent.ask(headers={"x-pact-channel": "build", "x-pact-agent": name})
    assert 'From "planner":\n> Action Required' in provider.last.history[-1]["content"]


def test_redis_holds_no_secret_and_after_a_deletion_no_trace(replicas, redis, provider):
    def everything():
        return str({name: redis.client.hgetall(name) for name in redis.client.scan_iter()})

    tenant, word = Tenant(replicas[0], "balanced"), unique("private")
    agent, channel = tenant.agent(task=word), {"x-pact-channel": "build"}
    id = conversation_of(work(agent, provider, 4, word, word, headers=channel)[-1])
    tenant.totals_after(4)
    assert word in everything()
    assert tenant.key not in everything()

    replicas[1].client(tenant.key).delete(f"/pact/conversations/{id}").raise_for_status()

    assert word not in everything()
    assert id not in everything()


@pytest.mark.parametrize("path", ["/anthropic/v1/messages", "/openai/v1/chat/completions"])
def test_pass_through_routes_refuse_an_issued_key(replicas, provider, path):
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    assert Tenant(replicas[0]).http.post(path, json=body).status_code == 403
    assert provider.requests == []
    assert replicas[0].http.post(path, json=body).status_code == 200


def test_the_metrics_token_opens_the_metrics_and_nothing_else(replicas):
    scraper = replicas[0].client(METRICS_TOKEN)
    assert "pact_store_faults_total" in scraper.get("/pact/metrics").text
    assert scraper.get("/pact/savings").status_code == 401


def test_a_policy_from_the_file_cannot_be_changed_by_the_api(replicas):
    response = replicas[0].http.put("/pact/policies/from-file", json={"strict": True})
    assert response.status_code == 409


def test_the_keys_command_issues_switches_and_revokes(replicas):
    def keys(*arguments):
        env = {"PACT_URL": replicas[0].url, "LITELLM_MASTER_KEY": replicas[0].key, "COLUMNS": "200"}
        return CliRunner().invoke(main, ["keys", *arguments], env=env)

    def row():
        return next(line.split() for line in keys("list").stdout.splitlines() if "ci-bot" in line)

    secret = keys("create", "ci-bot", "--policy", "max", "--team", "red", "--allow", "off").stdout
    me = replicas[0].client(secret.strip())
    assert me.get("/pact/me").json()["policy"] == "max"
    assert row() == ["ci-bot", "max", "red", "off", "$0.00"]

    assert keys("set", "ci-bot", "pact").stdout == "ci-bot uses pact.\n"
    assert keys("override", "off", "--key", "ci-bot").stdout == "ci-bot: off\n"
    assert row() == ["ci-bot", "pact", "off", "red", "off", "$0.00"]
    assert keys("override", "--end", "--key", "ci-bot").stdout == "No overrides.\n"

    refused = keys("set", "ci-bot", "gentle")
    assert refused.exit_code == 1
    assert refused.stderr.startswith("Error: policy: unknown name 'gentle'; choose from off")

    assert keys("revoke", "ci-bot").stdout == "ci-bot is revoked.\n"
    assert me.get("/pact/me").status_code == 401


def test_replicas_share_a_keys_budget_and_its_rate(replicas, provider):
    def status_on(replica, tenant):
        body = tenant.agent().body()
        return replica.client(tenant.key).post("/v1/chat/completions", json=body).status_code

    spender = Tenant(replicas[0], budget=0.0001, budget_period="total")
    assert status_on(replicas[0], spender) == 200
    spender.totals_after(1)
    replicas[0].http.get("/pact/keys")  # which waits for its charges to be written
    assert status_on(replicas[1], spender) == 429

    hasty = Tenant(replicas[0], rpm=5)
    within_one_minute()
    with ThreadPoolExecutor(16) as threads:
        statuses = list(threads.map(status_on, replicas * 8, [hasty] * 16))
    assert sorted(statuses) == [200] * 5 + [429] * 11


@pytest.mark.parametrize("fault", ["frozen", "full"])
def test_limits_fail_closed_and_other_keys_go_on(replicas, redis, provider, fault):
    limited, free = Tenant(replicas[0], budget=100), Tenant(replicas[0])

    def status_of(tenant):
        return tenant.http.post("/v1/chat/completions", json=tenant.agent().body()).status_code

    with ExitStack() as stack:
        stack.callback(redis.thaw)
        redis.freeze() if fault == "frozen" else stack.enter_context(redis.full())
        assert (status_of(limited), status_of(free)) == (503, 200)
    assert len(provider.requests) == 1
    eventually(lambda: status_of(limited) == 200)
    eventually(lambda: replicas[1].http.get("/pact/keys").is_success)
