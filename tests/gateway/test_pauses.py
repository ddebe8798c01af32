"""A pause that outlasts the cache is marked in the store, and brings a hand-over. Whatever
becomes of the mark, the provider refuses nothing, although it checks what thinking is bound to."""

import json
import time
from copy import deepcopy

import pytest

from tests.core.chat import source
from tests.gateway.agents import Tenant, action, conversation_of
from tests.support.models import litellm_config
from tests.support.process import eventually
from tests.support.provider import Reply
from tests.support.proxy import THROUGH_LITELLM, pact_serve
from tests.support.redis_server import RedisServer

LIFETIME = 1  # second, under the policy `brief`. Others outlast any stall of a busy machine


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def replicas(redis, provider_server, tmp_path_factory):
    """Two proxies on one store."""
    config, env = litellm_config(provider_server.url), {"PACT_REDIS_URL": redis.url}
    with (
        pact_serve(tmp_path_factory.mktemp("one"), config, env=env) as one,
        pact_serve(tmp_path_factory.mktemp("other"), config, env=env) as other,
    ):
        one.http.put("/pact/policies/brief", json={"cache_seconds": LIFETIME}).raise_for_status()
        yield one, other


@pytest.fixture(params=[{}, THROUGH_LITELLM], ids=["direct", "litellm"])
def path(request):
    return request.param


class Day:
    """A person and an agent, after their first task. Nothing but a hand-over changes a request."""

    def __init__(self, proxy, provider, path=None, session="first", **policy):
        policy = {"cache_seconds": 3600, **policy}
        self.tenant, self.provider = Tenant(proxy, policy, allowed_policies=["*"]), provider
        marker = {"type": "ephemeral"}
        self.agent = self.tenant.agent("messages", model="claude-opus-5-5", cache_control=marker)
        self.path, self.session = path or {}, session
        self.task("part")

    def ask(self, reply, answer, policy=None):
        self.provider.say(reply)
        session = {"x-session-id": self.session} if self.session else {}
        self.response = self.agent.ask(policy, self.path | session)
        self.agent.answer(answer)
        assert self.provider.refusals == []

    def task(self, name):
        for number in range(5):
            calls = action(command=f"./report {name} {number}").calls
            self.ask(Reply("", calls, f"Thought {number}."), source(f"{name} {number}", 250))
        self.ask(Reply("Done.", reasoning="That is all."), "Now write the docs.")

    def is_handed_over(self, policy=None, name="part"):
        """Sends one more request, whose reply has thinking."""
        self.ask(Reply("On it.", reasoning="A new task."), "Thanks.", policy)
        return f"the {name} 0 total for row 100 " not in json.dumps(self.provider.last.history)

    def wait_for_writes(self):
        self.agent.http.get("/pact/conversations").raise_for_status()

    def pause(self):
        self.wait_for_writes()
        time.sleep(LIFETIME)
        assert self.is_handed_over("brief")

    def is_cached(self):
        return self.provider.last.usage.cache_read >= 0.9 * self.provider.last.usage.input

    def move_to(self, proxy):
        self.wait_for_writes()
        self.agent.http = proxy.client(self.tenant.key)


@pytest.mark.parametrize("store_text", [True, False])
def test_a_hand_over_at_a_pause_holds_on_another_replica(replicas, provider, store_text):
    day = Day(replicas[0], provider, store_text=store_text)
    day.wait_for_writes()
    time.sleep(LIFETIME)
    # As an agent does to name its session. It is no use of the conversation's cache.
    day.tenant.agent("messages", "Give this a title.").ask(headers={"x-session-id": day.session})
    assert day.is_handed_over("brief")

    day.move_to(replicas[1])

    assert day.is_handed_over()
    assert day.is_cached()


def test_with_a_warm_cache_a_small_history_stays(replicas, provider):
    assert not Day(replicas[0], provider).is_handed_over()


def test_one_pause_is_one_mark_however_soon_the_next_request_comes(replicas, redis, provider):
    day = Day(replicas[0], provider)
    other = replicas[1].client(day.tenant.key)
    other.get("/pact/me").raise_for_status()
    resumed = time.monotonic() + LIFETIME
    day.pause()
    day.agent.http = other
    assert day.is_handed_over("brief")

    fields = redis.client.hkeys(f"pact:marks:{conversation_of(day.response)}")
    assert sum(field.startswith(b"pause:") for field in fields) == 1 or (
        time.monotonic() - resumed > LIFETIME  # on a stalled machine, a pause of its own
    )


def test_a_restart_and_a_switch_of_the_policy_and_back(replicas, provider, path):
    day = Day(replicas[0], provider, path)
    day.pause()

    replicas[0].restart()

    assert not day.is_handed_over("off")
    assert day.is_handed_over()


@pytest.mark.parametrize("session", ["first", ""], ids=["in a session", "with no session id"])
def test_a_rewind_keeps_the_hand_overs_before_it(replicas, provider, path, session):
    day = Day(replicas[0], provider, path, session)
    before = deepcopy(day.agent.history[:-4])
    day.pause()
    after = deepcopy(day.agent.history)
    for _ in range(2):
        day.ask(action(), "a.py")

    day.agent.history = after
    day.ask(Reply("Something else.", reasoning="Again."), "Go on.")
    assert day.is_handed_over()
    assert day.is_cached()

    day.agent.history = before
    assert not day.is_handed_over()


def test_after_the_agent_compacts_no_old_mark_lands_on_a_new_turn(replicas, provider, path):
    day = Day(replicas[0], provider, path)
    day.pause()

    day.agent.history = [{"role": "user", "content": "Here is a summary. Go on."}]
    day.task("chapter")  # which ends in the same words as the first

    assert not day.is_handed_over(name="chapter")


def test_a_fork_goes_on_from_its_parents_marks_and_cache(replicas, provider, path):
    day = Day(replicas[0], provider, path)
    day.pause()
    day.move_to(replicas[1])

    day.session = "a fork"
    assert day.is_handed_over()
    assert day.is_cached()

    day.move_to(replicas[0])
    day.session = "a fork under another policy"
    assert not day.is_handed_over("off")


def test_a_fork_under_off_is_known_to_be_changed_on_a_replica_that_never_saw_it(replicas, provider):
    day = Day(replicas[0], provider)
    day.pause()
    day.move_to(replicas[1])

    day.session = "a fork"

    assert not day.is_handed_over("off")


def test_a_session_resumed_under_another_id_has_its_pause_and_leaves_its_parent_be(
    replicas, provider
):
    day = Day(replicas[0], provider)
    parent = deepcopy(day.agent.history)
    assert not day.is_handed_over()
    parent, day.agent.history = day.agent.history, parent

    day.session = "resumed"
    day.pause()

    day.session, day.agent.history = "first", parent
    assert not day.is_handed_over()


def test_with_the_store_down_and_back(replicas, redis, provider, path):
    day = Day(replicas[0], provider, path)
    other = replicas[1].client(day.tenant.key)
    eventually(lambda: other.get("/pact/me").json().get("policy") == day.tenant.policy)
    day.pause()
    own = day.agent.http

    redis.kill()
    try:
        assert day.is_handed_over()  # this replica knows the mark
        assert day.is_cached()
        day.agent.http = other
        assert not day.is_handed_over()
    finally:
        redis.start().wait()

    eventually(day.is_handed_over)
    day.agent.http = own
    assert day.is_handed_over()
    for replica in replicas:
        eventually(lambda replica=replica: replica.http.get("/pact/savings").is_success)


def test_a_deletion_takes_the_copy_for_forks_too(replicas, redis, provider):
    before = set(redis.client.keys("pact:marks:*"))
    day = Day(replicas[0], provider)
    day.tenant.totals_after(6)
    assert len(set(redis.client.keys("pact:marks:*")) - before) == 2

    day.tenant.http.delete(
        f"/pact/conversations/{conversation_of(day.response)}"
    ).raise_for_status()

    assert set(redis.client.keys("pact:marks:*")) <= before
