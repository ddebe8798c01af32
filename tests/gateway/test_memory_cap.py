"""The requests that cost most for their size, sent to a proxy whose memory is capped."""

import gzip
import json
import re
import resource
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

import httpx
import pytest

from tests.core.chat import TOOLS, builds, run
from tests.gateway.agents import Tenant, action
from tests.support.conversation import PATHS
from tests.support.metrics import metric
from tests.support.models import small_config
from tests.support.process import eventually
from tests.support.provider import Reply
from tests.support.proxy import pact_serve

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")

CHAT, JSON = PATHS["chat"], {"content-type": "application/json"}
GEMINI = "/v1beta/models/gemini-2.5-pro:generateContent"
EMPTY_OBJECTS = b'{"messages": [' + b"{}," * 21_000_000 + b"{}]}"
STACKS = 200  # MB that new threads may map, and hardly touch


@contextmanager
def growing_at_most(proxy, megabytes):
    """Past the cap, the proxy's allocations fail. Its peak is checked as well."""
    pid = proxy.process.pid

    def size(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10

    Path(f"/proc/{pid}/clear_refs").write_text("5")  # forgets the peak so far
    before, limits = size("VmRSS"), resource.prlimit(pid, resource.RLIMIT_DATA)
    cap = size("VmData") + (megabytes + STACKS << 20)
    resource.prlimit(pid, resource.RLIMIT_DATA, (cap, limits[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_DATA, limits)
    assert size("VmHWM") - before >> 20 <= megabytes


def run_with(tenant, provider, output):
    agent = tenant.agent()
    provider.say(action())
    agent.ask()
    agent.answer(output)
    return agent


@pytest.mark.parametrize("key", ["", "sk-wrong"])
def test_with_no_valid_key_no_body_is_held(proxy, key):
    client = proxy.client(key)
    if not key:
        del client.headers["authorization"]
    with growing_at_most(proxy, 30):
        chunks = (b" " * 1_000_000 for _ in range(600))
        assert client.request("GET", "/pact/me", content=chunks).status_code == 401
        assert client.post(CHAT, content=EMPTY_OBJECTS, headers=JSON).status_code == 401


@pytest.mark.parametrize(
    "path", [*PATHS.values(), GEMINI, "/pact/keys", "/pact/mcp", "/v1/files", "/key/generate"]
)
def test_the_401_does_not_wait_for_the_body(proxy, path):
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 401"


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_millions_of_json_values_are_refused_unparsed(proxy, packed):
    content = gzip.compress(EMPTY_OBJECTS, 1) if packed else EMPTY_OBJECTS
    headers = JSON | ({"content-encoding": "gzip"} if packed else {})
    with growing_at_most(proxy, 200):
        response = Tenant(proxy).http.post(CHAT, content=content, headers=headers)
    assert response.status_code == 413
    assert "more than 500,000 values" in response.json()["error"]["message"]


def test_a_compressed_body_is_held_to_its_inflated_size(proxy, provider):
    tenant, headers = Tenant(proxy), JSON | {"content-encoding": "gzip"}
    bomb = gzip.compress(b" " * 10_000_000, 1) * 100
    with growing_at_most(proxy, 150):
        assert tenant.http.post(CHAT, content=bomb, headers=headers).status_code == 413
    small = gzip.compress(json.dumps(tenant.agent().body()).encode())
    assert tenant.http.post(CHAT, content=small, headers=headers).status_code == 200


@pytest.mark.parametrize("start", ["🙂", "\ud83d"], ids=["an emoji", "half of one"])
def test_text_that_would_take_four_times_its_size_is_refused(proxy, start):
    content = json.dumps({"messages": [{"role": "user", "content": start + "a" * 21_000_000}]})
    with growing_at_most(proxy, 200):
        response = Tenant(proxy).http.post(CHAT, content=content, headers=JSON)
    assert (response.status_code, "not ASCII" in response.text) == (413, True)


def test_json_inside_a_string_is_only_text(proxy, provider):
    output = '{"a\\\\":[]},' * 101_000
    run_with(Tenant(proxy, "off"), provider, output).ask()
    assert provider.last.history[-1]["content"] == output


def test_8_mb_of_short_lines_go_on_uncompacted_and_say_so(proxy, provider):
    output = "a\n" * 2_660_000
    agent = run_with(Tenant(proxy), provider, output)
    with growing_at_most(proxy, 120):
        assert agent.ask().headers["x-pact-skipped"] == "too-large"
    assert provider.last.history[-1]["content"] == output


def test_so_do_very_many_turns(proxy, provider):
    agent = Tenant(proxy).agent()
    agent.history += [
        {"role": "assistant", "content": "a"},
        {"role": "user", "content": "b"},
    ] * 5001
    assert agent.ask().headers["x-pact-skipped"] == "too-large"


def test_one_tenants_large_requests_leave_room_for_others(proxy, provider):
    tenant, other, release = Tenant(proxy), Tenant(proxy), Event()

    def send(who, megabytes):
        content = json.dumps(who.agent().body()).encode() + b" " * (megabytes * 10**6)
        return who.http.post(CHAT, content=content, headers=JSON)

    provider.say(lambda _: release.wait(60) and Reply("Done."))
    with ThreadPoolExecutor() as threads:
        first = threads.submit(send, tenant, 60)
        eventually(lambda: provider.requests)
        second, others = send(tenant, 45), send(other, 9)
        release.set()

    assert (second.status_code, second.headers["retry-after"]) == (429, "5")
    assert (first.result().status_code, others.status_code) == (200, 200)
    assert eventually(lambda: send(tenant, 9).is_success)


@pytest.fixture(scope="module")
def small(provider_server, tmp_path_factory):
    config, env = small_config(provider_server.url), {"PACT_MAX_MEMORY_MB": "100"}
    with pact_serve(tmp_path_factory.mktemp("small"), config, env=env) as server:
        yield server


@contextmanager
def announcing(proxy, key, size):
    """A request whose body has yet to come."""
    with socket.create_connection(("127.0.0.1", proxy.port), timeout=30) as connection:
        head = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n"
        connection.sendall(f"{head}Content-Length: {size}\r\n\r\n".encode())
        yield connection


def test_small_requests_count_too_and_the_off_switch_still_works(small, provider):
    tenant, other = Tenant(small), Tenant(small)

    def status(who):
        content = json.dumps(who.agent().body()).encode() + b" " * 100_000
        return who.http.post(CHAT, content=content, headers=JSON).status_code

    with ExitStack() as stack:
        for _ in range(60):
            stack.enter_context(announcing(small, tenant.key, 100_000))
        eventually(lambda: status(tenant) == 429)
        assert status(other) == 200
        off = small.http.put(f"/pact/overrides/{tenant.name}", json={"policy": "off"})
        assert off.is_success
    eventually(lambda: status(tenant) == 200)


def test_a_body_that_could_never_fit_is_told_so(small):
    with announcing(small, small.key, 6_000_000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_nothing_is_sent_for_a_client_that_has_gone(proxy, provider, both_paths):
    tenant, refused = Tenant(proxy), metric(proxy, "pact_refused_total", status="499")
    content = json.dumps({"model": "gpt-4.1", "messages": run(*builds(1500)), "tools": TOOLS})
    with pytest.raises(httpx.ReadTimeout):
        tenant.http.post(CHAT, content=content, headers=JSON, timeout=httpx.Timeout(30, read=0.05))

    def is_dropped():
        if both_paths == "direct":
            return metric(proxy, "pact_refused_total", status="499") > refused
        return "The client has left" in proxy.log

    eventually(is_dropped)
    assert provider.requests == []
