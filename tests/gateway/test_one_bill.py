"""The ledger against a provider with a real prefix cache, which also gets the same conversations
with no proxy between."""

import copy
import time

import httpx
import pytest
from pytest import approx

from tests.core.chat import source
from tests.gateway.agents import Tenant, action, unique
from tests.support.conversation import DIALECTS, Conversation
from tests.support.process import eventually
from tests.support.provider import Reply

CLAUDE, TURNS, LIFETIME = "claude-sonnet-4-5", 12, 3
PROMPT = [{"type": "text", "text": source("rules", 150)}]
PAUSE = object()  # in place of a request


def day(provider, dialect, model=CLAUDE, person_at=None, turns=TURNS, lines=110, **fields):
    """The path and each request of an agent that sees progress and long output."""
    with httpx.Client(base_url=provider.url, verify=False) as http:
        agent, bodies = Conversation(http, dialect, model, unique("Fix"), **fields), []
        for number in range(turns):
            step = action("", f"pip install part{number}")
            provider.say(Reply("Done.") if number == person_at else step)
            bodies.append(copy.deepcopy(agent.body()))
            agent.ask()
            progress = "".join(f"Downloading p{number}_{n}-1.0.whl (12 kB)\n" for n in range(60))
            output = progress + source(f"part {number}", lines)
            agent.answer("Now write the docs." if number == person_at else output)
    return agent.path, bodies


def marked(bodies, prompt=True, moving=True, **marker):
    marker = {"cache_control": {"type": "ephemeral", **marker}}
    for body in bodies:
        body["system"] = [PROMPT[0] | (marker if prompt else {})]
        last = body["messages"][-1]
        if isinstance(last["content"], str):
            last["content"] = [{"type": "text", "text": last["content"]}]
        last["content"][-1] |= marker if moving else {}
    return bodies


def send(http, provider, path, bodies, refuse=(), **headers):
    """Gives the provider's bill. A request in `refuse` is turned away once."""
    provider.reset()
    provider.default = action()
    for number, body in enumerate(bodies):
        if body is PAUSE:
            provider.wait(4000)
            time.sleep(LIFETIME * ("x-pact-run" in headers))
            continue
        if number in refuse:
            provider.say(Reply(status=429))
            assert http.post(path, json=body, headers=headers).status_code == 429
        http.post(path, json=body, headers=headers).raise_for_status()
    assert provider.refusals == []
    return provider.bill


def both_ways(proxy, provider, path, bodies, policy=None, refuse=()):
    """The ledger of a run through the proxy, and the bill with none."""
    with httpx.Client(base_url=provider.url, verify=False) as http:
        without_us = send(http, provider, path, bodies, refuse)
    tenant, run = Tenant(proxy, policy), unique("run")
    send(tenant.http, provider, path, bodies, refuse, **{"x-pact-run": run})
    tenant.totals_after(sum(body is not PAUSE for body in bodies))
    savings = tenant.get(f"savings?run={run}")
    assert savings["total"] == approx(tenant.get("savings")["total"])
    assert savings["total"]["cost"] == approx(provider.bill)
    assert sum(parts(savings).values()) == approx(provider.bill)
    return savings, without_us


def parts(savings):
    return {share["part"]: share["dollars"] for share in savings["where_it_goes"]}


def changed_from(at, bodies, **fields):
    return bodies[:at] + [body | fields for body in bodies[at:]]


def no_markers(provider):
    path, bodies = day(provider, "messages")
    return path, marked(bodies, False, False)


def system_only(provider):
    path, bodies = day(provider, "messages")
    return path, marked(bodies, moving=False)


def moving(provider, **marker):
    path, bodies = day(provider, "messages")
    return path, marked(bodies, **marker)


def one_hour(provider):
    return moving(provider, ttl="1h")


def another_model(provider):
    path, bodies = moving(provider)
    return path, changed_from(8, bodies, model="claude-opus-5-5")


def another_prompt(provider):
    path, bodies = day(provider, "chat", "gpt-4.1")
    for body in bodies[8:]:
        body["messages"][0]["content"] += " It is Tuesday."
    return path, bodies


def flex(provider):
    return day(provider, "responses", "gpt-5", service_tier="flex")


def streamed_flex(provider):
    path, bodies = day(provider, "chat", "gpt-5", service_tier="flex")
    return path, changed_from(0, bodies, stream=True)


def streamed_hour(provider):
    path, bodies = one_hour(provider)
    return path, changed_from(0, bodies, stream=True)


@pytest.mark.parametrize(
    ("client", "rewrite"),
    [
        (no_markers, "fold"),
        (system_only, "unmarked"),
        (moving, "fold"),
        (one_hour, "fold"),
        (streamed_hour, "fold"),
        (another_model, "model"),
        (another_prompt, "prompt"),
        (flex, "fold"),
        (streamed_flex, "fold"),
    ],
)
def test_the_spend_is_the_bill_and_the_saving_is_the_difference(
    proxy, provider, both_paths, client, rewrite
):
    savings, without_us = both_ways(proxy, provider, *client(provider))

    assert savings["total"]["saved"] == approx(without_us - provider.bill, rel=0.05)
    causes = {part.removeprefix("rewrites_") for part in parts(savings) if "rewrites" in part}
    assert {rewrite} <= causes <= {rewrite, "fold"}


def test_a_refused_request_earns_no_saving(proxy, provider, both_paths):
    savings, without_us = both_ways(proxy, provider, *moving(provider), refuse=range(4, TURNS, 2))

    assert savings["total"]["saved"] == approx(without_us - provider.bill, rel=0.05)
    assert (savings["run"]["received"], savings["total"]["upstream_errors"]) == (TURNS + 4, 4)


def test_a_hand_over_at_a_pause_is_listed_and_not_blamed_for_the_rewrite(
    proxy, provider, both_paths
):
    path, bodies = day(provider, "messages", "claude-opus-5-5", person_at=17, turns=22, lines=200)
    bodies = [*marked(bodies)[:18], PAUSE, *bodies[18:]]
    policy = {"cache_seconds": LIFETIME}

    savings, without_us = both_ways(proxy, provider, path, bodies, policy)
    with_it = provider.bill
    both_ways(proxy, provider, path, bodies, policy | {"hand_over": False})

    assert savings["total"]["saved"] == approx(without_us - with_it, rel=0.05)
    assert [part for part in parts(savings) if "rewrites" in part] == ["rewrites_pause"]
    (made,) = savings["hand_overs"]
    assert (made["why"], made["turn"], savings["total"]["hand_overs"]) == ("pause", 18, 1)
    assert made["saving"] == approx(provider.bill - with_it, rel=0.05)


@pytest.mark.parametrize("client", [no_markers, system_only, moving, flex])
def test_observe_tells_the_dollars_that_balanced_would_save(proxy, provider, client):
    path, bodies = client(provider)
    compacted = send(Tenant(proxy).http, provider, path, bodies)

    savings, without_us = both_ways(proxy, provider, path, bodies, "observe")

    would_save = savings["total"]["estimated_saving_to_make"]
    assert (savings["total"]["saved"], provider.bill) == (0, approx(without_us))
    assert would_save == approx(without_us - compacted, rel=0.1)
    assert approx(would_save) in [change["dollars"] for change in savings["changes"]]


def test_the_advice_to_mark_is_worth_what_markers_save(proxy, provider):
    path, bodies = system_only(provider)
    savings, without_us = both_ways(proxy, provider, path, bodies, "off")

    with httpx.Client(base_url=provider.url, verify=False) as http:
        saved = without_us - send(http, provider, path, marked(bodies))

    (change,) = savings["changes"]
    assert (change["change"], change["dollars"]) == ("markers", approx(saved, rel=0.05))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_cost_header_has_the_meters_price(proxy, provider, both_paths, dialect):
    tenant = Tenant(proxy)
    header = tenant.agent(dialect, model="newer").ask().headers["x-litellm-response-cost"]
    assert float(header) == approx(tenant.totals_after(1)["assumed_cost"]) != 0


def test_a_run_is_its_tenants_alone_and_has_a_short_name(proxy, provider, both_paths):
    ours, theirs, headers = Tenant(proxy), Tenant(proxy), {"x-pact-run": unique("run")}
    agent = ours.agent()
    agent.ask(headers=headers | {"user-agent": "codex_exec/0.177.3"})
    agent.ask(headers=headers | {"x-pact-policy": "off"})
    agent.ask()
    ours.totals_after(3)

    path = f"savings?run={headers['x-pact-run']}"
    assert [each.get(path)["total"]["requests"] for each in (ours, theirs)] == [2, 0]
    assert ours.get(path)["run"]["skipped"] == {"policy-header-not-allowed": 1}
    by_agent = ours.get("savings")["by_agent"]
    assert {name: each["requests"] for name, each in by_agent.items()} == {"codex": 1, "other": 2}
    too_long = ours.http.post(agent.path, json=agent.body(), headers={"x-pact-run": "x" * 65})
    assert (too_long.status_code, "64 characters" in too_long.text) == (400, True)


def test_a_response_in_background_mode_is_booked_once_when_it_is_fetched(proxy, provider):
    run = unique("run")
    agent = Conversation(proxy.http, "responses", "gpt-5", run, background=True)
    id = agent.ask(headers={"x-pact-run": run}).json()["id"]
    Conversation(proxy.http, "responses", "gpt-5", "Next.").ask(headers={"x-pact-run": run})

    def totals():
        assert proxy.http.get(f"/v1/responses/{id}").json()["status"] == "completed"
        return proxy.http.get(f"/pact/savings?run={run}").json()["total"]

    eventually(lambda: totals()["requests"] == 2)
    assert [totals()["cost"] for _ in range(3)] == approx([provider.bill] * 3)


def test_one_that_its_key_cannot_fetch_is_estimated(proxy, provider):
    tenant = Tenant(proxy)
    tenant.agent("responses", source("task"), background=True).ask()

    totals = tenant.totals_after(1)

    assert totals["input_tokens"] == approx(provider.last.usage.input, rel=0.1)
    assert totals["estimated_cost"] == totals["cost"] > 0


def test_a_budget_refuses_a_model_with_no_price_and_counts_an_assumed_one(
    proxy, provider, both_paths
):
    tenant = Tenant(proxy, budget=5)
    agent = tenant.agent(model="unpriced")

    refused = tenant.http.post(agent.path, json=agent.body())
    embedded = tenant.http.post("/v1/embeddings", json={"model": "unpriced", "input": "x"})
    assert (refused.status_code, embedded.status_code, provider.requests) == (400, 400, [])
    assert all("openai/unpriced" in r.text and "prices.yaml" in r.text for r in (refused, embedded))

    tenant.agent("messages", model="newer").ask()
    Tenant(proxy, rpm=100).agent(model="unpriced").ask()
    totals = tenant.totals_after(1)
    assert (totals["assumed_requests"], totals["cost"]) == (1, 0)
    assert tenant.get("me")["issued"]["spent"] == approx(totals["spent"]) != 0
