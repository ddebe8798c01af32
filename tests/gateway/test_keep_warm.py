"""An idle conversation's cache is refreshed, if asked. The provider's five minutes pass in ten
seconds, and all conversations are idle side by side, on two replicas with one store."""

import asyncio
import json
import time
from itertools import pairwise
from threading import Lock
from types import SimpleNamespace

import pytest

from pact_proxy.gateway.capacity import Capacity, Held
from tests.core.chat import source
from tests.gateway.agents import Tenant, action, conversation_of, unique
from tests.support.metrics import metric
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.provider import Provider, Reply
from tests.support.proxy import THROUGH_LITELLM, pact_serve

LIFETIME, PERIOD = 10, 8  # seconds
POLICIES = {
    "warm": {"cache_seconds": LIFETIME, "keep_warm_minutes": 1},
    "cold": {"cache_seconds": LIFETIME},
    "edited": {"cache_seconds": LIFETIME, "keep_warm_minutes": 1},
    "holdout": {"cache_seconds": LIFETIME, "keep_warm_minutes": 1, "holdout": 1},
    "only-warm": {"extends": "observe", "cache_seconds": LIFETIME, "keep_warm_minutes": 1},
    "too-short": {"keep_warm_minutes": 1},
}
CLAUDE, GPT = "claude-opus-5-5", "gpt-6.2-sol"
LOGIN = {"authorization": "Bearer sk-ant-oat01-made-up"}
MARKED = {"cache_control": {"type": "ephemeral"}}


def is_refresh(request):
    prewarms = request.body.get("prompt_cache_options", {}).get("prewarm")
    return request.body.get("max_tokens") == 0 or bool(prewarms)


class Model:
    """It moves the cache's clock, and answers a refresh with nothing."""

    def __init__(self, provider):
        self._provider, self._time, self._lock = provider, time.monotonic(), Lock()
        self.next, self.at_refresh = Reply("Done."), {}

    def __call__(self, request):
        with self._lock:
            before, self._time = self._time, time.monotonic()
            request.time = self._time
            self._provider.wait((self._time - before) * 300 / LIFETIME)
        if not is_refresh(request):
            return self.next
        if "stream" in request.body:
            return Reply("max_tokens: 0 cannot be used with stream", status=400)
        odd = (then for task, then in self.at_refresh.items() if task in str(request.history[0]))
        return next(odd, lambda _: Reply(""))(request)


class Session:
    def __init__(self, world, policy="warm", model=CLAUDE, key=None, headers=None, **fields):
        self.world, self.task = world, unique("Fix")
        self.tenant = Tenant(world.one, policy, **(key or {}))
        dialect = fields.pop("dialect", "responses" if "gpt" in model else "messages")
        self.agent = self.tenant.agent(dialect, self.task, model=model, **fields)
        self.headers = {"x-session-id": self.task, **(headers or {})}
        if "authorization" in self.headers:
            self.headers["x-litellm-api-key"] = self.tenant.key

    def ask(self, reply, answer="Now write the docs."):
        self.world.model.next = reply
        self.response = self.agent.ask(headers=self.headers)
        self.agent.answer(answer)
        return self

    def work(self, outputs=1, lines=200):
        for number in range(outputs):
            self.ask(action(command=f"./report {number}"), source(f"{self.task} {number}", lines))
        return self.ask(Reply("Done."))

    @property
    def received(self):
        return [r for r in self.world.provider.requests if self.task in str(r.history[:2])]

    @property
    def refreshes(self):
        return [request for request in self.received if is_refresh(request)]

    @property
    def skipped(self):
        reasons = self.response.headers.get("x-pact-skipped", "").split(", ")
        return [reason for reason in reasons if reason.startswith("keep-warm")]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Provider() as provider:
        provider.default = model = Model(provider)
        config = small_config(provider.url)
        claude = {"model": f"anthropic/{CLAUDE}", "api_base": provider.url}
        gpt = {"model": f"openai/{GPT}", "api_base": f"{provider.url}/v1", "api_key": "key"}
        dear = {"input_cost_per_token": 1e-6, "cache_read_input_token_cost": 3e-7}
        dear |= {"cache_creation_input_token_cost": 1.25e-6, "api_key": "key"}
        config["model_list"] += [
            {"model_name": GPT, "litellm_params": gpt},
            {"model_name": "dear-reads", "litellm_params": claude | dear},
            {"model_name": "on-a-login", "litellm_params": claude},
        ]
        env = {"PACT_HOME": str(tmp_path_factory.mktemp("home"))}
        with (
            pact_serve(tmp_path_factory.mktemp("one"), config, env=env) as one,
            pact_serve(tmp_path_factory.mktemp("other"), config, env=env) as other,
        ):
            for name, fields in POLICIES.items():
                one.http.put(f"/pact/policies/{name}", json=fields).raise_for_status()
            world = SimpleNamespace(provider=provider, model=model, one=one, other=other)
            for proxy in (one, other):  # first requests are slow
                for headers in ({}, THROUGH_LITELLM):
                    first = Session(world, "off", headers=headers)
                    first.agent.http = proxy.client(first.tenant.key)
                    first.ask(Reply("Done."))
            yield world


def streamed(world):
    session = Session(world, headers={"anthropic-beta": "a-beta"}).ask(action(), source("a", 200))
    body = session.agent.body() | {"stream": True}
    session.agent.http.post(session.agent.path, json=body, headers=session.headers)
    return session


def on_both_replicas(world):
    session = Session(world).work()
    session.agent.http = world.other.client(session.tenant.key)
    return session.ask(Reply("The docs are written."))


def beside_a_side_call(world):
    session = Session(world).work()
    session.tenant.agent("messages", "Search the web.", model=CLAUDE).ask(headers=session.headers)
    return session


def answering(world, reply):
    session = Session(world).work()
    world.model.at_refresh[session.task] = reply
    return session


def with_the_cache_lost(world):
    def reply(request):
        request.body["model"] = "claude-sonnet-4-5"  # whose cache is empty
        return Reply("")

    return answering(world, reply)


def then(world, method, path, body=None, policy="warm", **key):
    """The operator acts on the other replica."""
    session = Session(world, policy, key=key).work()
    session.tenant.totals_after(2)
    path = path.format(key=session.tenant.name, id=conversation_of(session.response))
    world.other.http.request(method, f"/pact/{path}", json=body).raise_for_status()
    return session


def revoked_and_issued_anew(world):
    session = then(world, "DELETE", "keys/{key}")
    world.other.issue_key(session.tenant.name, "warm")
    return session


def gone_on_under_off(world):
    session = Session(world, key={"allowed_policies": ["off"]}).work()
    session.headers["x-pact-policy"] = "off"
    return session.ask(Reply("The docs are written."))


SUBAGENT = {"x-claude-code-agent-id": "helper"}
REFRESHED = {
    "streamed": streamed,
    "on both replicas": on_both_replicas,
    "beside a side call": beside_a_side_call,
    "OpenAI": lambda world: Session(world, model=GPT).work(),
    "with no compaction": lambda world: Session(world, "only-warm", **MARKED).work(),
    "a subagent at work": lambda world: (
        Session(world, headers=SUBAGENT).ask(action(), source("b", 200)).ask(action())
    ),
}
REFRESHED_ONCE = {
    "a second would not pay": lambda world: Session(world, model="dear-reads").work(),
    "missed": with_the_cache_lost,
    "refused": lambda world: answering(world, lambda _: Reply(status=529)),
    "answered in full": lambda world: answering(world, lambda _: Reply("Here I am.")),
}
NOT_REFRESHED = {
    "held out": lambda world: Session(world, "holdout", **MARKED).work(),
    "a subagent that has reported": lambda world: Session(world, headers=SUBAGENT).work(),
    "spent": lambda world: then(world, "PATCH", "keys/{key}", {"budget": 0.001}),
    "revoked": revoked_and_issued_anew,
    "overridden": lambda world: then(world, "PUT", "overrides/{key}", {"policy": "off"}),
    "key switched": lambda world: then(world, "PATCH", "keys/{key}", {"policy": "cold"}),
    "policy edited": lambda world: then(world, "PUT", "policies/edited", {}, "edited"),
    "deleted": lambda world: then(world, "DELETE", "conversations/{id}"),
    "gone on under off": gone_on_under_off,
}
SKIPPED = {
    "login": ("login", {"model": "on-a-login", "headers": LOGIN}),
    "through LiteLLM": ("route", {"headers": THROUGH_LITELLM}),
    "Claude in chat": ("route", {"dialect": "chat"}),
    "an older GPT": ("route", {"model": "gpt-5"}),
    "a thinking budget": ("request", {"thinking": {"type": "enabled", "budget_tokens": 1024}}),
    "a forced tool": ("request", {"tool_choice": {"type": "any"}}),
    "no markers": ("request", {"policy": "only-warm"}),
    "a limit below the lifetime": ("no-gain", {"policy": "too-short"}),
}


@pytest.fixture(scope="module")
def idle(world):
    """Each has been idle for long enough for two refreshes. Then two go on."""
    sessions = {name: Session(world, **how).work() for name, (_, how) in SKIPPED.items()}
    for name, start in (NOT_REFRESHED | REFRESHED_ONCE | REFRESHED).items():
        sessions[name] = start(world)
    sessions["cold"] = Session(world, "cold").work(5, 220)
    sessions["warm"] = warm = Session(world, key={"budget": 100}).work(5, 220)
    time.sleep(2 * PERIOD)
    eventually(lambda: len(warm.refreshes) == 2)
    time.sleep(1)
    for name in ("warm", "cold"):
        sessions[name].ask(Reply("The docs are written."))
    world.one.http.put("/pact/overrides", json={"policy": "off"}).raise_for_status()
    return sessions


def test_after_a_pause_the_cache_is_read_and_no_pause_is_marked(idle):
    warm, cold = idle["warm"].received, idle["cold"].received

    assert warm[-1].usage.cache_read == warm[5].usage.input > 20_000
    assert json.dumps(warm[-1].history).count("total for row 100 ") == 5
    assert len(cold) == 7
    assert cold[-1].usage.cache_read < 1000
    assert json.dumps(cold[-1].history).count("total for row 100 ") < 5


def test_refreshes_are_in_the_ledger_and_the_budget_beside_what_they_saved(idle, world):
    session = idle["warm"]
    total = session.tenant.totals_after(7)
    bill, refreshes = (sum(r.cost for r in rs) for rs in (session.received, session.refreshes))

    assert (total["requests"], total["refreshes"]) == (7, 2)
    assert (total["cost"], total["refresh_cost"]) == pytest.approx((bill, refreshes))
    assert total["estimated_baseline_cost"] > 1.2 * bill
    eventually(lambda: session.tenant.get("me")["issued"]["spent"] == pytest.approx(bill))
    assert metric(world.one, "pact_keep_warm_total", outcome="read") >= 2


@pytest.mark.parametrize("name", REFRESHED)
def test_a_refresh_is_the_last_request_with_no_output_from_one_replica(idle, name):
    session = idle[name]
    last = [request for request in session.received if not is_refresh(request)][-1]
    expected = {field: value for field, value in last.body.items() if field != "stream"}
    expected |= {"max_tokens": 0} if "messages" in last.body else {}
    expected |= {"prompt_cache_options": {"prewarm": True}} if "input" in last.body else {}

    assert session.skipped == []
    assert len(session.refreshes) >= 2
    times = [request.time for request in (last, *session.refreshes)]
    assert all(PERIOD / 2 < later - earlier < LIFETIME for earlier, later in pairwise(times))
    for refresh in session.refreshes:
        assert refresh.body == expected
        assert refresh.headers.get("anthropic-beta") == last.headers.get("anthropic-beta")
        assert refresh.usage.cache_read == last.usage.input


@pytest.mark.parametrize("name", REFRESHED_ONCE)
def test_it_stops_after_one(idle, name):
    assert len(idle[name].refreshes) == 1


def test_a_refresh_that_missed_is_booked_too(idle):
    assert idle["missed"].tenant.totals_after(2)["refreshes"] == 1


@pytest.mark.parametrize("name", NOT_REFRESHED)
def test_it_makes_none(idle, name):
    assert idle[name].refreshes == []


@pytest.mark.parametrize("name", SKIPPED)
def test_where_it_cannot_it_says_why(idle, name):
    assert idle[name].skipped == [f"keep-warm-{SKIPPED[name][0]}"]
    assert idle[name].refreshes == []


def test_nothing_failed_on_the_way(idle, world):
    assert world.provider.refusals == []
    assert [metric(proxy, "pact_hook_faults_total") for proxy in (world.one, world.other)] == [0, 0]


def test_held_bodies_have_a_share_of_the_memory_and_give_way_to_open_requests():
    async def check():
        capacity, tasks = Capacity(150), {}  # of which open requests have 100 MB

        def hold(name, tenant, megabytes):
            tasks[name] = asyncio.create_task(asyncio.sleep(60))
            return capacity.hold(name, Held(tenant, megabytes * 10**6, 0, tasks[name]))

        assert hold("a", "one", 30)
        assert not hold("b", "one", 15)
        assert hold("c", "other", 15)
        assert not hold("d", "third", 15)
        with capacity.ticket("third") as ticket:
            capacity.take(ticket, 7 * 10**6)
            assert list(capacity.held) == ["c"]
            assert tasks["a"].cancelling()
        tasks["c"].cancel()
        await asyncio.wait([tasks["c"]])
        assert hold("e", "other", 40)

    asyncio.run(check())
