"""Two real proxies and a real Redis have a bad day, in the middle of conversations."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from uuid import uuid4

import httpx
import pytest

from pact_proxy import compact
from tests.support.conversation import DIALECTS, Conversation, stream_events
from tests.support.metrics import metric
from tests.support.models import litellm_config
from tests.support.process import eventually
from tests.support.provider import Call, Reply
from tests.support.proxy import pact_serve
from tests.support.redis_server import RedisServer

MODEL, HASTY_MODEL = "gpt-4.1", "hasty"
LONG_REPLY = "This reply has a beginning, a middle and an end."


@pytest.fixture(scope="module")
def servers(provider_server, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("replicas"), litellm_config(provider_server.url)
    usual = next(d["litellm_params"] for d in config["model_list"] if d["model_name"] == MODEL)
    hasty = {"model_name": HASTY_MODEL, "litellm_params": {**usual, "timeout": 1}}
    config["model_list"].append(hasty)
    with RedisServer(folder / "redis") as redis, ExitStack() as stack:
        env = {"PACT_REDIS_URL": redis.url}
        replicas = [pact_serve(folder / name, config, env=env) for name in ("first", "second")]
        for replica in replicas:
            stack.callback(replica.stop)
        yield redis, replicas


@pytest.fixture
def redis(servers):
    redis, _ = servers
    yield redis
    redis.thaw()
    redis.start().wait().client.config_set("maxmemory", 0)


@pytest.fixture
def replicas(servers):
    for replica in [replica.start() for replica in servers[1]]:
        wait_for_store(replica.wait())
    return servers[1]


def wait_for_store(replica):
    eventually(lambda: replica.http.get("/pact/keys").is_success)


class Run:
    """An agent with a key of its own. Each step checks that the model received just what the
    library makes of the history, with no proxy and no store."""

    def __init__(self, replicas, provider):
        self.replicas, self.provider = replicas, provider
        self.key = replicas[0].issue_key(uuid4().hex, "balanced")
        wait_for_store(replicas[1])
        self.conversation = Conversation(None, "chat", MODEL, f"Fix build {uuid4()}.")
        self.outputs, self.id = [], None

    def step(self, replica):
        turn, body = len(self.outputs), self.conversation.body()
        call = Call("bash", {"command": f"make part{turn}"})
        self.provider.say(Reply(f"So far, so good. Next is part {turn}.", [call]))
        self.conversation.http = replica.client(self.key)
        response = self.conversation.ask()

        expected = compact(body["messages"], body["tools"], model=MODEL).messages
        assert as_read(self.provider.last.history) == as_read(expected)
        assert "x-pact-skipped" not in response.headers
        self.id = self.id or response.headers["x-pact-conversation"]
        assert response.headers["x-pact-conversation"] == self.id
        rows = range(turn * 1000, turn * 1000 + 150)
        self.outputs.append("\n".join(f"built unit {row} with no warnings" for row in rows))
        self.conversation.answer(self.outputs[-1])

    def step_on_each(self):
        for replica in self.replicas:
            self.step(replica)

    def post(self, replica, **fields):
        return replica.client(self.key).post(
            self.conversation.path, json=self.conversation.body() | fields
        )

    def stored_outputs(self, replica):
        response = replica.http.get(f"/pact/conversations/{self.id}")
        turns = response.json().get("turns") or []
        return [turn["original"]["entries"][0]["text"] for turn in turns[1:]]

    def wait_until_stored(self):
        """The newest output has not been sent yet."""
        eventually(lambda: all(self.stored_outputs(r) == self.outputs[:-1] for r in self.replicas))


def as_read(messages):
    fields = ("role", "content", "tool_calls", "tool_call_id")
    return [[message.get(field) for field in fields] for message in messages]


@pytest.fixture
def run(replicas, provider):
    """Four turns in, which is past its first fold."""
    run = Run(replicas, provider)
    run.step_on_each()
    run.step_on_each()
    assert provider.last.history[3]["content"].startswith("[Folded ")
    run.wait_until_stored()
    return run


@contextmanager
def rising(replicas, name, **labels):
    before = {replica: metric(replica, name, **labels) for replica in replicas}
    yield
    eventually(lambda: all(metric(r, name, **labels) > count for r, count in before.items()))


@contextmanager
def held_stream(replica, provider, dialect):
    """Yields its events and, to let the model go on after its first words, an event to set."""
    model = "claude-sonnet-4-5" if dialect == "messages" else MODEL
    request, release = Conversation(None, dialect, model, "Talk.", stream=True), Event()
    provider.say(Reply(LONG_REPLY, hold=release))
    with replica.http.stream("POST", request.path, json=request.body()) as response:
        events = stream_events(response.raise_for_status())
        assert any(LONG_REPLY[:12] in str(event) for event in events)
        yield events, release


def is_scraped(replica):
    """What Prometheus records as `up`."""
    try:
        return replica.http.get("/pact/metrics").is_success
    except httpx.TransportError:
        return False


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_runs_and_known_keys_outlast_redis(fault, run, redis, replicas):
    persisted = run.outputs[:-1]

    with rising(replicas, "pact_store_faults_total", kind="down"):
        getattr(redis, fault)()
        run.step_on_each()
    run.step_on_each()
    for replica in replicas:
        stranger = replica.client("sk-pact-unknown")
        assert stranger.post(run.conversation.path, json=run.conversation.body()).status_code == 401
        assert replica.http.get(f"/pact/conversations/{run.id}").status_code == 503

    redis.thaw()
    redis.start().wait()
    for replica in replicas:
        wait_for_store(replica)
        assert run.stored_outputs(replica)[: len(persisted)] == persisted
    run.step_on_each()
    run.wait_until_stored()  # with the turns that came while it was down


def test_a_restart_of_redis_loses_nothing(run, redis, replicas):
    with rising(replicas, "pact_store_faults_total", kind="down"):
        redis.stop()
        run.step_on_each()
    redis.start().wait()

    for replica in replicas:
        wait_for_store(replica)
        assert run.stored_outputs(replica) == run.outputs[:3]
    run.step_on_each()
    run.wait_until_stored()


def test_a_full_redis_fails_no_request_and_can_still_be_read(run, redis, replicas):
    with rising(replicas, "pact_store_faults_total", kind="refused"):
        redis.client.config_set("maxmemory", 1)
        run.step_on_each()
    assert [run.stored_outputs(replica) for replica in replicas] == [run.outputs[:3]] * 2

    redis.client.config_set("maxmemory", 0)
    run.step_on_each()
    run.wait_until_stored()


def test_corrupt_values_change_no_request(run, redis, replicas, provider):
    bystander = Run(replicas, provider)
    bystander.step_on_each()
    bystander.wait_until_stored()

    with rising(replicas, "pact_store_faults_total", kind="corrupt"):
        tables = redis.client.keys(f"*{run.id}")
        assert tables
        for table in tables:
            garbage = dict.fromkeys(redis.client.hkeys(table), b'\xff{"cut')
            redis.client.hset(table, mapping=garbage)
        run.step_on_each()
        for replica in replicas:
            assert replica.http.get(f"/pact/conversations/{run.id}").status_code in (200, 404)

    run.step_on_each()
    bystander.wait_until_stored()
    for replica in replicas:
        assert replica.http.get("/pact/conversations").is_success


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_client_that_leaves_mid_stream_harms_nobody(dialect, run, replicas, provider):
    replica = replicas[0]
    with rising([replica], "pact_streams_dropped_total"), held_stream(replica, provider, dialect):
        assert metric(replica, "pact_open_streams") == 1
        run.step(replica)

    eventually(lambda: metric(replica, "pact_open_streams") == 0)
    run.step_on_each()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [429, 500])
def test_an_upstream_error_reaches_the_agent_which_can_retry(status, stream, run, provider):
    first, second = run.replicas
    provider.say(Reply("The provider's own words.", status=status))

    with rising([first], "pact_upstream_errors_total", status=str(status), policy="balanced"):
        response = run.post(first, stream=stream)
    failed = provider.last
    run.step(second)

    assert response.status_code == status
    assert "The provider's own words." in response.text
    assert provider.last.history == failed.history


def test_a_stalled_upstream_times_out_and_holds_up_nobody(run, replicas, provider):
    replica, seen = replicas[0], len(provider.requests)
    provider.say(Reply(stall=60), Reply(stall=60))

    with ThreadPoolExecutor() as pool:
        patient = pool.submit(run.post, replica)
        eventually(lambda: len(provider.requests) > seen)
        with rising([replica], "pact_upstream_errors_total", status="408"):
            assert run.post(replica, model=HASTY_MODEL).status_code == 408
        run.step_on_each()
        assert not patient.done()
        provider.test_over.set()
        assert patient.result().status_code == 200


def test_a_run_moves_off_a_killed_proxy_and_back(run, replicas):
    first, second = replicas
    first.kill()
    assert (is_scraped(first), is_scraped(second)) == (False, True)

    first.start()
    assert run.stored_outputs(second) == run.outputs[:-1]
    run.step(second)
    run.step(second)
    run.step(first.wait())

    assert metric(first, "pact_requests_total") == 1
    run.wait_until_stored()


def test_sigterm_lets_open_streams_finish(run, replicas, provider):
    staying, leaving = replicas
    with ExitStack() as stack:
        streams = [stack.enter_context(held_stream(leaving, provider, d)) for d in DIALECTS]
        assert metric(leaving, "pact_open_streams") == 3
        run.step(leaving)

        leaving.send(signal.SIGTERM)
        eventually(lambda: not is_scraped(leaving))
        assert leaving.running

        for _, release in streams:
            release.set()
        chat, messages, responses = (list(events) for events, _ in streams)

    said = "".join(event["choices"][0]["delta"].get("content") or "" for event in chat)
    assert said == LONG_REPLY[12:]
    assert messages[-1]["type"] == "message_stop"
    assert responses[-1]["response"]["output"][0]["content"][0]["text"] == LONG_REPLY
    eventually(lambda: not leaving.running)
    assert run.stored_outputs(staying) == run.outputs[:-1]
    run.step(staying)
