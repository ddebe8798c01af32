import atexit
import gc
import os
import signal
import sys

import pytest
from coverage import Coverage
from hypothesis import HealthCheck, settings

from tests.support.faults import FAULT_ENV
from tests.support.forked import fork_server
from tests.support.models import litellm_config
from tests.support.provider import Provider
from tests.support.proxy import THROUGH_LITELLM, Proxy, pact_serve
from tests.support.redis_server import RedisServer
from tests.support.reference_tokens import remember_tokens

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

sys.dont_write_bytecode = False  # uv compiles nothing, so each run would compile torch anew
gc.set_threshold(100_000)
atexit.register(gc.freeze)
remember_tokens()

# `nohup` and `&` ignore these. A child inherits that, but no handler.
for number in (signal.SIGHUP, signal.SIGINT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--trace-only-children",
        action="store_true",
        help="under `coverage run`, trace the processes that tests start, but not pytest's own",
    )
    # Here, because a folder's conftest.py imports torch before the options are parsed.
    if "--trace-only-children" in sys.argv and (tracing := Coverage.current()):
        tracing.stop()


def pytest_configure(config):
    fork_server.allow()
    config.add_cleanup(fork_server.close)


def pytest_collection_finish():
    """Or the garbage collector walks LiteLLM and torch again and again."""
    gc.freeze()


def fail_a_skip_in_ci(report):
    """A skip means that a program is missing, and CI must install them all."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_a_skip_in_ci((yield))


@pytest.fixture(scope="session")
def provider_server():
    """For fixtures that outlive a test. Tests take `provider`."""
    with Provider() as server:
        yield server


@pytest.fixture
def provider(provider_server):
    provider_server.reset()
    yield provider_server
    provider_server.reset()


@pytest.fixture(scope="session")
def proxy(provider_server, tmp_path_factory):
    """One `pact-proxy serve` for all tests, because each takes many seconds to start."""
    config = litellm_config(provider_server.url)
    env = {**FAULT_ENV, "ANTHROPIC_API_BASE": provider_server.url}  # for the pass-through route
    with pact_serve(tmp_path_factory.mktemp("proxy"), config, env=env) as server:
        yield server


@pytest.fixture
def through_litellm(proxy, monkeypatch):
    """LiteLLM sends this test's requests, as it does in a team's own gateway."""
    monkeypatch.setattr(Proxy, "headers", THROUGH_LITELLM)
    monkeypatch.setattr(proxy, "http", proxy.client(proxy.key))


@pytest.fixture(params=["direct", "litellm"])
def both_paths(request, proxy):
    if request.param == "litellm":
        request.getfixturevalue("through_litellm")
    return request.param


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server
