"""What the chart renders starts the real proxy, Redis and sidecar, and they work together."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
import redis

from tests.deploy.cluster import Release
from tests.deploy.container import Container
from tests.hylat_bridge.tiny import tiny_adapter
from tests.support.conversation import Conversation
from tests.support.process import eventually
from tests.support.programs import require


@pytest.fixture(scope="module")
def pods(cluster, provider_server, tmp_path_factory):
    require("redis-server")
    folder, release = tmp_path_factory.mktemp("pods"), Release(cluster)
    params = {"model": "openai/own", "api_base": f"{provider_server.url}/v1"}
    release.add_secret("providers", {"OWN_KEY": "from-the-secret"})
    release.install(
        models=[
            {
                "model_name": "own",
                "litellm_params": params | {"api_key": "os.environ/OWN_KEY"},
                "model_info": {"input_cost_per_token": 3e-06, "max_input_tokens": 1_000_000},
            }
        ],
        policy="careful",
        policies={"careful": {"keep_output_turns": 4}, "quiet": {"extends": False}},
        providerSecrets=["providers"],
        env={"AWS_EC2_METADATA_DISABLED": True, "PRICE": "$(PACT_POLICY) costs $$5"},
        serviceMonitor={"enabled": True},
        hylat={"enabled": True, "adapter": {"path": "tiny"}, "env": {"HF_HUB_OFFLINE": 1}},
    )
    store = Container(release, "redis", folder / "redis")
    store.command += ["--bind", "127.0.0.1"]
    sidecar = Container(release, "hylat", folder / "hylat", claims={"adapter": _volume(folder)})
    sidecar.command += ["--backbone", "/adapter/backbone"]  # in place of a download
    addresses = {
        "pact-proxy-redis:6379": f"127.0.0.1:{store.port}",
        "pact-proxy-hylat:8100": f"127.0.0.1:{sidecar.port}",
    }
    proxy = Container(release, "proxy", folder / "proxy", addresses)
    with ExitStack() as running:
        for container in (store, sidecar, proxy):
            running.callback(container.start().kill)
        yield SimpleNamespace(
            redis=store.wait(), hylat=sidecar.wait(), proxy=proxy.wait(), release=release
        )


def _volume(folder):
    shutil.move(tiny_adapter(folder / "volume"), folder / "volume" / "tiny")
    return folder / "volume"


@pytest.fixture(scope="module")
def http(pods):
    headers = {"authorization": f"Bearer {pods.release.secret()['master-key']}"}
    with httpx.Client(base_url=pods.proxy.url, headers=headers, timeout=120, trust_env=False) as c:
        yield c


@pytest.mark.parametrize("component", ["proxy", "hylat"])
def test_it_answers_its_probes_as_a_user_who_cannot_write_to_the_root(pods, component):
    container = getattr(pods, component)

    assert all(container.passes(f"{kind}Probe") for kind in ("startup", "readiness", "liveness"))
    assert container.exec("id", "-u").stdout.strip() == "10001"
    assert "Read-only" in container.exec("touch", "/file").stderr


def test_a_request_uses_the_models_policies_and_secrets_of_the_values(http, provider):
    response = Conversation(http, "chat", "own", "Fix the build.").ask()

    assert response.headers["x-pact-policy"] == "careful"
    assert "x-pact-assumed" not in response.headers
    assert float(response.headers["x-litellm-response-cost"]) > 0
    assert provider.last.headers["authorization"] == "Bearer from-the-secret"
    modes = {policy["name"]: policy["mode"] for policy in http.get("/pact/policies").json()}
    assert modes["quiet"] == "off"


def test_a_value_in_the_environment_arrives_as_written(pods):
    assert pods.proxy.env["PRICE"] == "$(PACT_POLICY) costs $$5"


def test_the_proxy_reaches_the_sidecars_model(http):
    body = {"model": "hylat", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
    answer = http.post("/v1/chat/completions", json=body).raise_for_status().json()

    assert answer["usage"]["completion_tokens"] > 0


def test_the_service_monitors_token_reads_metrics_and_nothing_else(pods, http):
    (endpoint,) = pods.release.get("servicemonitor")["spec"]["endpoints"]
    credentials = endpoint["authorization"]["credentials"]
    token = pods.release.secret(credentials["name"])[credentials["key"]]
    headers = {"authorization": f"Bearer {token}"}

    assert "pact_open_streams" in http.get(endpoint["path"], headers=headers).text
    assert http.get("/pact/keys", headers=headers).status_code == 401


def test_redis_wants_its_password(pods):
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", pods.redis.port).ping()


def test_the_proxy_stays_ready_without_redis_which_keeps_its_keys(pods, http):
    http.post("/pact/keys", json={"name": "kept"}).raise_for_status()

    pods.redis.kill()
    eventually(lambda: http.get("/pact/keys").status_code == 503)
    assert not pods.redis.passes("readinessProbe")
    assert pods.proxy.passes("readinessProbe")
    pods.redis.start().wait()

    eventually(lambda: http.get("/pact/keys").is_success)
    assert "kept" in [key["name"] for key in http.get("/pact/keys").json()]
