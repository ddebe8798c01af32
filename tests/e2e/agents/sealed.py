"""Runs agents against a scripted model, with an empty home and only loopback.

`Sealed` starts this module in new namespaces, where all that it starts ends with it. In there, and
nowhere else, the providers' host names are the scripted model. So no setting says where it is.
"""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

from tests.e2e.agents import hosts, scenario
from tests.e2e.agents.launched import LAUNCHED, NODE, codex_on_other_models
from tests.support.programs import require
from tests.support.provider import Provider, Reply, responses
from tests.support.provider.exchange import Received
from tests.support.proxy import OFFLINE, SCRIPTS

ROOT = Path(__file__).parents[3]
PROVIDER_KEY = "sk-ant-api03-made-up-provider-key"  # Claude Code goes by how it begins
REFERENCE = re.compile(r'pact_recall\(\\*"(\w+)')


class Job(NamedTuple):
    name: str
    builds: int = scenario.BUILDS
    options: tuple[str, ...] | None = ()  # of `run`; None starts the agent by itself
    env: dict[str, str] | None = None  # in place of the providers' keys
    args: tuple[str, ...] = ()  # in place of the task's
    finish: str = ""  # the model's last words
    recalls: bool = True  # if it is offered that
    at_limit: bool = False  # the account's, so every call gets a 429 that forbids a retry
    in_background: bool = False  # its last turn and a side call come after the command has ended
    scripts: Path = SCRIPTS


class Outcome(NamedTuple):
    status: int
    screen: str
    turns: list[Received]  # the agent's own, without its side calls
    requests: list[Received]
    wire: list[tuple[str, bytes]]  # the path, and headers and body, of all that any host was sent
    command_lines: str  # of all processes, at the first turn


class Sealed:
    """Its jobs have one home, and so share a proxy."""

    def __init__(self, folder):
        self.home, self.repository = folder / "home", folder / "home/repository"
        self.home.mkdir(exist_ok=True)
        hosts.certify(folder)
        sealed = ["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
        module = [sys.executable, "-m", __spec__.name, require("ip"), folder]
        self._process = subprocess.Popen(
            [require("unshare"), *sealed, *module],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def run(self, name, **how):
        require(LAUNCHED[name].program)
        shutil.rmtree(self.repository, ignore_errors=True)
        scenario.make_project(self.repository)
        pickle.dump(tuple(Job(name, **how)), self._process.stdin)
        self._process.stdin.flush()
        return Outcome(*pickle.load(self._process.stdout))

    def finish(self, name, **how):
        outcome = self.run(name, **how)
        assert outcome.status == 0, outcome.screen[-3000:]
        assert scenario.is_fixed(self.repository), outcome.screen[-3000:]
        assert not any(request.refusal for request in outcome.requests)
        assert not [path for path, sent in outcome.wire if b"sk-pact-run-" in sent]
        assert "sk-pact-run-" not in outcome.command_lines
        return outcome

    def kept_by_the_proxy(self):
        files = [path for path in (self.home / ".config/pact-proxy").rglob("*") if path.is_file()]
        assert "run.log" in {path.name for path in files}
        return b"".join(path.read_bytes() for path in files)


class Model:
    """Runs the builds, recalls a folded one if it is offered that, and fixes the bug."""

    def __init__(self, agent, commands, job):
        self.agent, self.commands, self.turns = agent, list(commands), []
        self.may_recall, self.finish = job.recalls and bool(agent.recall), job.finish

    def __call__(self, request):
        if any(tool.get("name") == "exec_command" for tool in request.body.get("tools") or []):
            self.agent = self.agent._replace(act=codex_on_other_models)
        if not self._is_a_turn(request):
            return Reply("{}" if "generationConfig" in request.body else "A title")
        self.turns.append(request)
        if self.commands:
            return self.agent.act(self.commands.pop(0))
        if self.may_recall and (offered := REFERENCE.search(json.dumps(request.history))):
            self.may_recall = False
            return Reply("Looking back.", [self.agent.recall(offered[1])])
        return replace(self.agent.finish, text=self.finish or self.agent.finish.text)

    def _is_a_turn(self, request):
        if self.agent.typed:
            return "SEARCH/REPLACE" in str(request.body.get("system"))
        (call,) = self.agent.act("").calls
        tools = [request.body.get("tools"), request.history[0].get("tools")]
        return f'"name": "{call.name}"' in json.dumps(tools)


def with_codex_calls(request, reply, whole=responses.whole):
    """Codex's one tool takes plain text."""
    answer = whole(request, reply)
    for item in answer["output"]:
        if item.get("name") == "exec":
            script = json.loads(item.pop("arguments"))["input"]
            item.update(type="custom_tool_call", namespace="functions", input=script)
    return answer


def item_events(item, events=responses._item_events):
    return () if item["type"] == "custom_tool_call" else events(item)


def as_roots_home(home):
    """SWE-agent writes under /root, whatever HOME says. Python may be installed there."""
    for prefix in {Path(sys.base_prefix), ROOT, LAUNCHED["sweagent"].program.parents[2]}:
        if prefix.is_relative_to("/root"):
            kept = prefix.parts[2]
            (home / kept).mkdir(exist_ok=True)
            subprocess.run(["mount", "--rbind", f"/root/{kept}", home / kept], check=True)
    (home / ".bashrc").touch()
    subprocess.run(["mount", "--rbind", home, "/root"], check=True)


def do(job, folder, provider, server):
    agent, home = LAUNCHED[job.name], folder / "home"
    commands = scenario.commands(job.builds)
    model, command_lines = Model(agent, commands, job), []

    def answer(request):
        if not command_lines:
            command_lines.extend(each.info["cmdline"] for each in psutil.process_iter(["cmdline"]))
        return model(request)

    if job.name == "sweagent":
        as_roots_home(home)
    provider.reset()
    provider.default, server.wire, server.at_limit = answer, [], job.at_limit
    keys = {each.key: PROVIDER_KEY for each in LAUNCHED.values() if each.resume}
    env = {
        "HOME": str(home),
        "PATH": os.pathsep.join(map(str, [agent.program.parent, NODE, "/usr/bin", "/bin"])),
        "LANG": "C.UTF-8",
        **OFFLINE,  # for the agents' own LiteLLM
        **hosts.trust(folder),
        **((keys if agent.resume else {agent.key: PROVIDER_KEY}) if job.env is None else job.env),
    }
    args = job.args or [*agent.args, *(() if job.options else agent.model_flag)]
    command = [agent.program.name, *args]
    if job.options is None:
        env["CODEX_API_KEY"] = PROVIDER_KEY
    else:
        options = [option.replace("URL", provider.url) for option in job.options]
        command = [job.scripts / "pact-proxy", "run", *options, "--", *command]
    done = subprocess.run(
        command,
        cwd=home / "repository",
        env=env,
        input="".join(agent.typed.format(command=command) for command in commands),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    deadline = time.monotonic() + 90
    while job.in_background and time.monotonic() < deadline:
        if len(provider.requests) > len(model.turns) > len(commands):
            break
        time.sleep(0.1)
    seen = model.turns, provider.requests, server.wire, str(command_lines)
    return done.returncode, done.stdout, *seen


def main(ip, folder):
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    with (
        Provider() as provider,
        patch.multiple(responses, whole=with_codex_calls, _item_events=item_events),
    ):
        server = hosts.answer_as_providers(provider, folder)
        while sys.stdin.buffer.peek(1):
            job = Job(*pickle.load(sys.stdin.buffer))
            pickle.dump(do(job, folder, provider, server), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
