"""Runs a pod's container as a kubelet would, with bubblewrap and this Python in place of an image.

The command, environment, user, mounts and read-only root are the pod's. Only addresses differ:
all pods share loopback here, so `addresses` maps the cluster's to local ones.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.deploy.cluster import CHART
from tests.support.process import ServerProcess, free_port
from tests.support.programs import require
from tests.support.proxy import SCRIPTS

_NOT_FROM_THE_HOST = {"config", "data", "cache", "adapter", "dev", "tmp"}


class Container(ServerProcess):
    def __init__(self, release, component, folder, addresses=None, claims=None):
        self._release, self._pod = release, release.pods(component)[0]["spec"]
        (self.spec,) = self._pod["containers"]
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._addresses = addresses or {}
        self._arguments = {
            "0.0.0.0": "127.0.0.1",
            str(self.spec["ports"][0]["containerPort"]): str(self.port),
        }
        super().__init__([], folder, self._environment())
        self._sandbox = self._sandbox_command(claims or {})
        self.command = self._inside(self.spec["command"] + self.spec["args"])
        if (trial := self.exec("true")).returncode:
            pytest.skip(f"bubblewrap cannot make a user namespace here: {trial.stderr}")

    def exec(self, *command):
        return subprocess.run(
            self._inside(command), env=self.env, capture_output=True, text=True, timeout=60
        )

    def passes(self, probe_name):
        probe = self.spec[probe_name]
        if "exec" in probe:
            return self.exec(*probe["exec"]["command"]).returncode == 0
        try:
            return httpx.get(
                self.url + probe["httpGet"]["path"], trust_env=False, verify=False
            ).is_success
        except httpx.TransportError:
            return False

    def answers(self):
        return self.passes("readinessProbe")

    def _inside(self, command):
        return [*self._sandbox, *(self._arguments.get(a, _expand(a, self.env)) for a in command)]

    def _environment(self):
        env = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
        for source in self.spec.get("envFrom", []):
            env |= self._release.secret(source["secretRef"]["name"])
        for entry in self.spec["env"]:
            if reference := entry.get("valueFrom", {}).get("secretKeyRef"):
                env[entry["name"]] = self._release.secret(reference["name"])[reference["key"]]
            else:
                env[entry["name"]] = self._localised(_expand(entry["value"], env))
        return env

    def _localised(self, text):
        for theirs, ours in self._addresses.items():
            text = text.replace(theirs, ours)
        return text

    def _sandbox_command(self, claims):
        user = self._pod["securityContext"]
        command = [require("bwrap"), "--unshare-user", "--die-with-parent", "--dev", "/dev"]
        command += ["--uid", str(user["runAsUser"]), "--gid", str(user["runAsGroup"])]
        for path in Path("/").iterdir():
            if path.name not in _NOT_FROM_THE_HOST and os.access(path, os.R_OK):
                command += ["--ro-bind", str(path), str(path)]
        volumes = {volume["name"]: volume for volume in self._pod["volumes"]}
        for mount in self.spec["volumeMounts"]:
            source = claims.get(mount["name"]) or self._fill(volumes[mount["name"]])
            bind = "--ro-bind" if mount.get("readOnly") else "--bind"
            command += [bind, str(source), mount["mountPath"]]
        for code in (str(CHART.parents[1]), sys.prefix):  # either may lie under /tmp
            command += ["--ro-bind", code, code]
        if self.spec["securityContext"]["readOnlyRootFilesystem"]:
            command += ["--remount-ro", "/"]
        return [*command, "--chdir", "/"]

    def _fill(self, volume):
        folder = self.folder / volume["name"]
        folder.mkdir()
        if "configMap" in volume:
            files = self._release.get("configmap", volume["configMap"]["name"])["data"]
            for name, text in files.items():
                (folder / name).write_text(self._localised(text))
        return folder


def _expand(text, env):
    """Kubernetes replaces $(NAME), and reads $$ as $."""
    return re.sub(r"\$(?:\$|\((\w+)\))", lambda m: env.get(m[1], m[0]) if m[1] else "$", text)
