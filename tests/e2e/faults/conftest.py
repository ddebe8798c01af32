"""Two real proxies and a real Redis, which each test finds well and may leave broken."""

from contextlib import ExitStack

import pytest

from tests.e2e.faults.rig import HASTY_MODEL, MODEL, Run, wait_for_store
from tests.support.models import small_config
from tests.support.proxy import pact_serve
from tests.support.redis_server import RedisServer


@pytest.fixture(scope="session")
def servers(provider_server, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("replicas"), small_config(provider_server.url)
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
    redis.start().wait()


@pytest.fixture
def replicas(servers):
    for replica in [replica.start() for replica in servers[1]]:
        wait_for_store(replica.wait())
    return servers[1]


@pytest.fixture
def run(replicas, provider):
    """Four turns in, which is past its first fold."""
    run = Run(replicas, provider)
    run.step_on_each()
    run.step_on_each()
    assert provider.last.history[3]["content"].startswith("[Folded ")
    run.wait_until_stored()
    return run
