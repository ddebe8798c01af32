"""Install, upgrade and rollback, against a real API server and its controllers."""

import json
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

from tests.deploy.cluster import CHART, Release
from tests.support.process import eventually

EVERYTHING = yaml.safe_load(Path(__file__).with_name("everything-on.yaml").read_text())
KINDS = (
    "configmap,deployment,hpa,ingress,networkpolicy,pdb,prometheusrule,service,servicemonitor,"
    "statefulset"
)
PROXY = "app.kubernetes.io/component=proxy"


def contents(release):
    found = release.list(KINDS)
    return {(o["kind"], o["metadata"]["name"]): o.get("spec", o.get("data")) for o in found}


def environment(pod):
    return {entry["name"]: entry for entry in pod["spec"]["containers"][0]["env"]}


def selects(selector, pod):
    return selector["matchLabels"].items() <= pod["metadata"]["labels"].items()


@pytest.fixture(scope="module")
def full(cluster):
    release = Release(cluster)
    release.notes = release.install(**EVERYTHING)
    return release


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_an_upgrade_rolls_the_proxy_alone_and_a_rollback_undoes_it(release, values):
    release.install(**values)
    installed, secret = contents(release), release.secret()
    assert release.pods("proxy") and release.pods("redis")  # Pod Security has admitted them

    release.upgrade(**values | {"policies": {"careful": {"keep_output_turns": 9}}})

    changed = {name for name, now in contents(release).items() if now != installed[name]}
    assert changed == {("ConfigMap", "pact-proxy"), ("Deployment", "pact-proxy")}
    assert eventually(lambda: len(release.list("replicasets", PROXY)) == 2)
    assert release.secret() == secret

    release.helm("rollback", "1")

    assert contents(release) == installed
    assert release.secret() == secret


def test_every_part_can_be_turned_on_later_and_rolled_back(release):
    release.install()
    installed, secret = contents(release), release.secret()

    release.upgrade(**EVERYTHING)
    assert {kind for kind, _ in contents(release)} - {kind for kind, _ in installed} == {
        "HorizontalPodAutoscaler",
        "Ingress",
        "PrometheusRule",
        "ServiceMonitor",
    }
    release.helm("rollback", "1")

    assert contents(release) == installed
    assert release.secret() == secret


def test_only_a_change_of_models_or_policies_rolls_the_pods(release):
    def template():
        return release.get("deployment")["spec"]["template"]

    release.install()
    first = template()
    release.upgrade(replicaCount=3)
    assert template() == first
    release.upgrade(models=EVERYTHING["models"])
    assert template() != first


def test_a_reinstall_keeps_the_master_key_and_the_volume(release):
    release.install()
    secret, volumes = release.secret(), eventually(lambda: release.list("pvc"))

    release.helm("uninstall")
    release.install()

    assert release.secret() == secret
    assert release.list("pvc") == volumes
    assert len(set(secret.values())) == 4


def test_own_secrets_and_an_own_redis_replace_the_generated_ones(release):
    external = {"url": "rediss://redis.example.com:6380/2", "passwordSecret": "cache"}
    release.install(existingSecret="mine", redis={"external": external})

    env = environment(release.pods("proxy")[0])
    assert release.list("secret,statefulset") == []
    assert env["PACT_REDIS_URL"]["value"] == external["url"]
    assert env["PACT_REDIS_PASSWORD"]["valueFrom"]["secretKeyRef"]["name"] == "cache"
    assert env["LITELLM_MASTER_KEY"]["valueFrom"]["secretKeyRef"]["name"] == "mine"


@pytest.mark.parametrize("name", ["a" * 53, "1.2", "a" * 38 + "." + "b" * 14])
def test_any_name_that_helm_takes_gives_pods(cluster, name):
    release = Release(cluster, name)
    release.install(hylat={"enabled": True})

    assert all(release.pods(component) for component in ("proxy", "redis", "hylat"))


@pytest.mark.parametrize("private", ["redis", "hylat", "vllm"])
def test_only_the_proxy_may_reach(full, private):
    pods = {component: full.pods(component)[0] for component in ("proxy", "redis", "hylat", "vllm")}
    policy = full.get("networkpolicy", f"pact-proxy-{private}")["spec"]
    ((peer,),) = (rule["from"] for rule in policy["ingress"])

    assert [c for c, pod in pods.items() if selects(policy["podSelector"], pod)] == [private]
    assert [c for c, pod in pods.items() if selects(peer["podSelector"], pod)] == ["proxy"]


@pytest.mark.parametrize("component", ["proxy", "redis", "hylat", "vllm"])
def test_each_service_leads_to_a_port_of_its_pod(full, component):
    pod = full.pods(component)[0]
    (service,) = full.list("service", f"app.kubernetes.io/component={component}")
    (port,) = pod["spec"]["containers"][0]["ports"]

    assert selects({"matchLabels": service["spec"]["selector"]}, pod)
    assert service["spec"]["ports"][0]["targetPort"] in (port["name"], port["containerPort"])


def test_the_sidecar_gets_a_gpu_its_adapter_and_a_cache(full):
    spec = full.pods("hylat")[0]["spec"]
    claims = [volume.get("persistentVolumeClaim") for volume in spec["volumes"]]

    assert spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert {"/adapter/small", "--max-batch-tokens=65536"} <= set(spec["containers"][0]["args"])
    assert {"claimName": "hylat-adapter", "readOnly": True} in claims
    assert {"claimName": full.get("pvc", "pact-proxy-hylat")["metadata"]["name"]} in claims


def test_vllm_serves_the_sidecars_adapter_to_the_proxy(full):
    spec = full.pods("vllm")[0]["spec"]
    (container,) = spec["containers"]
    backbone, *args = container["args"]
    value_of = dict(pairwise(args))
    config = yaml.safe_load(full.get("configmap")["data"]["litellm.yaml"])
    (model,) = (each for each in config["model_list"] if each["model_name"] == "local")
    params, secrets = model["litellm_params"], {e["name"]: e for e in container["env"]}

    assert backbone == EVERYTHING["vllm"]["backbone"]
    assert {"--enable-prompt-embeds", "--enable-lora", "--max-model-len=8192"} <= set(args)
    assert "--lora-target-modules qkv_proj o_proj --" in " ".join(args)
    lora, folder = value_of["--lora-modules"].split("=")
    assert (params["model"], folder) == (f"hosted_vllm/{lora}", "/adapter/small/lora")
    assert params["api_base"] == f"http://pact-proxy-vllm:{value_of['--port']}/v1"
    assert model["model_info"] == {"pact_hylat_url": "http://pact-proxy-hylat:8100"}
    assert secrets["VLLM_API_KEY"]["valueFrom"]["secretKeyRef"]["key"] == "hylat-token"
    assert container["resources"]["limits"]["nvidia.com/gpu"] == value_of["--tensor-parallel-size"]
    assert spec["volumes"][0]["persistentVolumeClaim"]["claimName"] == "hylat-adapter"


def test_a_pod_outlives_its_pause_and_its_drain(full):
    pod = full.pods("proxy")[0]
    pause = pod["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    drain = int(environment(pod)["PACT_DRAIN_SECONDS"]["value"])

    assert pod["spec"]["terminationGracePeriodSeconds"] > pause + drain


def test_alerts_and_the_dashboard_arrive_whole(full):
    alerts, dashboard = (CHART / "monitoring" / n for n in ("alerts.yaml", "dashboard.json"))
    loaded = full.get("configmap", "pact-proxy-dashboard")["data"]["pact-proxy.json"]

    assert full.get("prometheusrule")["spec"] == yaml.safe_load(alerts.read_text())
    assert json.loads(loaded) == json.loads(dashboard.read_text())


def test_the_notes_give_the_agents_url(full, release):
    assert "OPENAI_BASE_URL=https://pact.example.com/v1" in full.notes
    assert f"ANTHROPIC_BASE_URL=http://pact-proxy.{release.namespace}.svc:4000" in release.install()
