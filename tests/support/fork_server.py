"""Imports LiteLLM once, and forks a process for each command that `forked.py` sends it.

None of the product is imported here, so each child loads it afresh, and coverage sees all of it.
"""

import fcntl
import gc
import importlib
import inspect
import json
import os
import runpy
import select
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from unittest.mock import patch

import coverage
from coverage import sysmon

from tests.support.process import TRACING, untraced
from tests.support.reference_tokens import reference_count

LIBRARIES = (
    "litellm.proxy.proxy_server",
    # The slowest of those that a proxy imports as it starts, or for its first request.
    "litellm.a2a_protocol.providers.bedrock_agentcore",
    "litellm.integrations.otel.logger",
    "litellm.integrations.shadow_eval_logger",
    "litellm.litellm_core_utils.default_encoding",
    "litellm.proxy.guardrails.guardrail_registry",
    "litellm.proxy.mcp_server.auth.user_api_key_auth_mcp",
    "litellm.proxy.mcp_server.mcp_server_manager",
    "litellm.proxy.pass_through_endpoints.llm_passthrough_endpoints",
    "litellm.router_rust.core",
    "mcp.server.mcpserver",
    "redis.asyncio",
    "uvicorn",
)
READ_BY_PYTHON = ("PYTHON", "MALLOC_", "LD_", "LC_", "LANG")
REDONE_IN_A_CHILD = {"PYTHONPATH", "PYTHONUNBUFFERED", "TMPDIR", TRACING}


def load_libraries() -> set[str]:
    """Returns the variables that they read meanwhile, which a child is too late to change."""
    read, get = set(), type(os.environ).__getitem__

    def noting(environ, name):
        read.add(name)
        return get(environ, name)

    gc.disable()
    with patch.object(type(os.environ), "__getitem__", noting):
        for name in LIBRARIES:
            importlib.import_module(name)
    with patch.dict(os.environ):
        reference_count("")  # tiktoken keeps the vocabulary
    prepare_coverage()
    gc.freeze()
    gc.enable()
    return read


def prepare_coverage() -> None:
    """Does once what coverage would do in each child: find every module, and tokenise ours."""
    inspect.stack()
    sysmon.compute_multiline_map = cache(sysmon.compute_multiline_map)
    for folder in ("pact_proxy", "hooks"):
        for path in Path(folder).absolute().rglob("*.py"):
            sysmon.compute_multiline_map(str(path))


def serve(listener: socket.socket) -> dict:
    """Returns only in a child, with its job. Ends, with all children, once stdin closes."""
    children: dict[int, socket.socket] = {}
    while 0 not in (ready := select.select([0, listener], [], [], 0.05)[0]):
        while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            with children.pop(ended[0]) as client, suppress(OSError):
                client.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
        if listener in ready:
            client, _ = listener.accept()
            job, streams, _, _ = socket.recv_fds(client, 1 << 20, 16)
            if not (pid := os.fork()):
                for each in (listener, client, *children.values()):
                    each.close()
                job = json.loads(job)
                renumber(streams, job["files"])
                return job
            for stream in streams:
                os.close(stream)
            children[pid] = client
            with suppress(OSError):
                client.send(b"%d" % pid)
    for pid in children:
        os.kill(pid, signal.SIGKILL)
    os._exit(0)


def renumber(streams: list[int], numbers: list[int]) -> None:
    aside = [fcntl.fcntl(stream, fcntl.F_DUPFD, max(numbers) + 1) for stream in streams]
    for stream in streams:
        os.close(stream)
    for stream, number in zip(aside, numbers, strict=True):
        os.dup2(stream, number)
        os.close(stream)


def become(job: dict, read: set[str], given: dict[str, str]) -> None:
    """Does what a new Python would do with the job's command, or else starts one, untraced."""
    command, env = job["command"], job["env"]
    os.chdir(job["cwd"])
    changed = {name for name, value in env.items() if given.get(name) != value} - REDONE_IN_A_CHILD
    if any(name in read or name.startswith(READ_BY_PYTHON) for name in changed):
        os.execve(command[0], command, untraced(env))
    for name in given:
        del os.environ[name]
    os.environ.update(env)
    tempfile.tempdir = None
    paths = [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
    sys.path[:1] = [str(Path(command[0]).parent), *paths]
    coverage.process_startup()
    if Path(command[0]).name == "litellm":  # each of its workers imports LiteLLM anew
        os.environ.pop(TRACING, None)
    if any(Path(path, "sitecustomize.py").exists() for path in paths):
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")
    if command[0] == sys.executable and command[-2] == "-m":
        del sys.argv[1:]
        runpy.run_module(command[-1], run_name="__main__", alter_sys=True)
    elif command[0] == sys.executable:
        _, flag, code, *args = command
        sys.argv, sys.path[0] = [flag, *args], ""
        exec(code, {"__name__": "__main__"})
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    given = dict(os.environ)
    read = load_libraries()
    become(serve(socket.socket(fileno=int(sys.argv[1]))), read, given)
