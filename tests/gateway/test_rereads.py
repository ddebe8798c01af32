"""Re-reads in the ledger and the metrics."""

from pytest import approx

from tests.core.chat import source
from tests.gateway.agents import Tenant, action, conversation_of, work
from tests.support.metrics import metric
from tests.support.process import eventually
from tests.support.provider import Call, Reply


def about_to_reread(proxy, provider, reply, **fields):
    tenant = Tenant(proxy, {"extends": "max", "keep_output_turns": 1, **fields})
    agent = tenant.agent()
    work(agent, provider, 5, says="")
    provider.say(reply)
    agent.ask()
    agent.answer(source("part 0", 80))
    return tenant, agent, tenant.totals_after(6)


def with_reread(tenant, requests):
    tenant.totals_after(requests)
    eventually(lambda: tenant.get("savings")["total"]["rereads"])
    return tenant.get("savings")["total"]


def test_a_reread_takes_its_request_off_the_saving_once(proxy, provider):
    tenant, agent, before = about_to_reread(proxy, provider, action("", "make part0"))
    provider.say(Reply("Overloaded.", status=500))
    assert agent.http.post(agent.path, json=agent.body()).status_code == 500
    agent.http.post(agent.path, json=agent.body()).raise_for_status()

    after = with_reread(tenant, 7)

    cost = after["cost"] - before["cost"]
    assert (after["rereads"], after["estimated_reread_cost"]) == (1, approx(cost))
    assert after["estimated_saving"] == approx(before["estimated_saving"] - cost)

    work(agent, provider, 1, says="")  # which first sends that request again
    agent.history[-1]["content"] = "Built."
    id = conversation_of(agent.ask())
    for totals in (with_reread(tenant, 9), tenant.get(f"conversations/{id}")["totals"]):
        assert (totals["rereads"], totals["estimated_reread_cost"]) == (1, approx(cost))
    assert metric(proxy, "pact_rereads_total", policy=tenant.policy) == 1
    dollars = metric(proxy, "pact_estimated_reread_dollars_total", policy=tenant.policy)
    assert dollars == approx(cost)


def test_beside_another_call_it_costs_only_its_output(proxy, provider):
    calls = [Call("bash", {"command": command}) for command in ("make part0", "make other")]
    tenant, agent, before = about_to_reread(proxy, provider, Reply("", calls))
    agent.history[-1]["content"] = source("other", 80)
    agent.ask()

    after = with_reread(tenant, 7)

    assert after["rereads"] == 1
    assert 0 < after["estimated_reread_cost"] < (after["cost"] - before["cost"]) / 2


def test_a_held_out_run_has_none(proxy, provider):
    tenant, agent, _ = about_to_reread(proxy, provider, action("", "make part0"), holdout=1)
    agent.ask()
    assert tenant.totals_after(7)["rereads"] == 0
