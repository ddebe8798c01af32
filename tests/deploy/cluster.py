"""A real Kubernetes control plane on loopback. It has no node, so its pods are never started."""

import base64
import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.process import ServerProcess, clean_environment, eventually, free_port
from tests.support.programs import require

CHART = Path(__file__).parents[2] / "helm" / "pact-proxy"
CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount"


class CommandFailed(Exception):
    pass


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        # Its own home and kubeconfig, so that no command can reach the developer's cluster.
        self.env = clean_environment() | {"HOME": str(folder), "KUBECONFIG": f"{folder}/config"}
        self.env["GOGC"] = "800"  # Go's programs then collect an eighth as often

    def run(self, program, *args, stdin=""):
        done = subprocess.run(
            [require(program), *map(str, args)],
            input=stdin,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if done.returncode:
            raise CommandFailed(done.stderr)
        return done.stdout

    def create(self, manifest):
        self.run("kubectl", "create", "--filename=-", stdin=json.dumps(manifest))

    def is_ready(self):
        try:
            return self.run("kubectl", "get", "--raw=/readyz") == "ok"
        except CommandFailed:
            return False


class Release:
    """One release of the chart, in a new namespace that admits only restricted pods."""

    def __init__(self, cluster, name="pact-proxy"):
        self.cluster, self.name, self.namespace = cluster, name, f"test-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": self.namespace, "labels": labels}
        cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def helm(self, command, *args, stdin=""):
        where = ["--namespace", self.namespace]
        return self.cluster.run("helm", command, self.name, *args, *where, stdin=stdin)

    def kubectl(self, *args):
        return self.cluster.run("kubectl", "--namespace", self.namespace, *args)

    def install(self, **values):
        return self.helm("install", CHART, "--values=-", stdin=yaml.safe_dump(values))

    def upgrade(self, **values):
        options = ["--reset-values", "--values=-"]
        return self.helm("upgrade", CHART, *options, stdin=yaml.safe_dump(values))

    def get(self, kind, name="pact-proxy"):
        return json.loads(self.kubectl("get", kind, name, "--output=json"))

    def list(self, kinds, selector="app.kubernetes.io/name=pact-proxy"):
        return json.loads(self.kubectl("get", kinds, "-l", selector, "--output=json"))["items"]

    def pods(self, component):
        """Waits for the controllers to make one."""
        return eventually(lambda: self.list("pods", f"app.kubernetes.io/component={component}"))

    def secret(self, name="pact-proxy"):
        data = self.get("secret", name)["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def add_secret(self, name, data):
        literals = (f"--from-literal={key}={value}" for key, value in data.items())
        self.kubectl("create", "secret", "generic", name, *literals)


@contextmanager
def running_cluster(folder):
    cluster, port = Cluster(folder), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    _write_credentials(folder, port)

    with ExitStack() as running:

        def start(program, flags):
            command = [require(program), *(f"--{flag}={value}" for flag, value in flags.items())]
            server = ServerProcess(command, folder / program, cluster.env)
            running.callback(server.kill)
            return server.start()

        start(
            "etcd",
            {
                "listen-client-urls": etcd,
                "advertise-client-urls": etcd,
                "listen-peer-urls": peer,
                "initial-advertise-peer-urls": peer,
                "initial-cluster": f"default={peer}",
                "unsafe-no-fsync": "true",
            },
        )
        api_server = start(
            "kube-apiserver",
            {
                "etcd-servers": etcd,
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": port,
                "cert-dir": folder,
                "token-auth-file": folder / "tokens.csv",
                "authorization-mode": "RBAC",
                "service-account-issuer": "test",
                "service-account-key-file": folder / "accounts.key",
                "service-account-signing-key-file": folder / "accounts.key",
                "service-cluster-ip-range": "10.96.0.0/16",
                "endpoint-reconciler-type": "none",
            },
        )
        api_server.answers = cluster.is_ready
        api_server.wait()
        start(
            "kube-controller-manager",
            {
                "kubeconfig": folder / "config",
                "controllers": CONTROLLERS,
                "leader-elect": "false",
                "secure-port": 0,
            },
        )
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.create(_prometheus_operator_type(kind))
        cluster.run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield cluster


def _write_credentials(folder, port):
    token = secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    (folder / "accounts.key").write_bytes(key)
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "apiserver.crt"}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "config").touch(mode=0o600)
    (folder / "config").write_text(yaml.safe_dump(config))


def _prometheus_operator_type(kind):
    """The operator's name for the type, without its schema."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }
