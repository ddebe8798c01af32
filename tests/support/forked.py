"""Starts `pact-proxy`, `litellm` and `python -c` with LiteLLM already imported.

Each is a real process, forked by `fork_server.py`. One whose environment would have changed that
import starts cold by itself. PACT_TEST_COLD=1 starts them all cold.

`python -m tests.support.forked COMMAND` keeps one fork server for all runs of pytest in COMMAND.
"""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from multiprocessing import connection
from pathlib import Path
from typing import IO

from pact_proxy.serving.environment import NO_DOWNLOADS
from tests.support.process import clean_environment, untraced

MASTER_KEY = "sk-test-master-key-0123456789"
SCRIPTS = Path(sys.executable).parent
OFFLINE = {**NO_DOWNLOADS, "AWS_EC2_METADATA_DISABLED": "true"}

_SHARED = "PACT_TEST_FORK_SERVER"
# What LiteLLM finds when `serve` imports it.
_AT_IMPORT = {
    **OFFLINE,
    "LITELLM_MASTER_KEY": MASTER_KEY,
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_DONT_SHOW_FEEDBACK_BOX": "true",
    "MAX_BASE64_LENGTH_FOR_LOGGING": "0",
    "MAX_STRING_LENGTH_PROMPT_IN_DB": "1000000",  # only for the test of LiteLLM's own logs
}


class ForkServer:
    """Outside pytest none is allowed, so benchmarks start cold."""

    def __init__(self) -> None:
        self.allowed = False
        self.address = os.environ.get(_SHARED)
        self._stack = ExitStack()

    def allow(self) -> None:
        self.allowed = sys.platform == "linux" and not os.environ.get("PACT_TEST_COLD")

    def close(self) -> None:
        self._stack.close()

    def start(self) -> str | None:
        """Returns at once: early clients wait in the socket's queue."""
        if self.allowed and not self.address:
            folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="pact-fork-"))
            self.address = f"{folder}/socket"
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(self.address)
                listener.listen()
                server = subprocess.Popen(
                    [
                        sys.executable,
                        "-u",
                        "-m",
                        "tests.support.fork_server",
                        str(listener.fileno()),
                    ],
                    cwd=Path(__file__).parents[2],
                    env=untraced(clean_environment()) | _AT_IMPORT,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    pass_fds=[listener.fileno()],
                )
            self._stack.enter_context(server)
        return self.address


fork_server = ForkServer()


class Forked:
    """The part of `subprocess.Popen` that tests use."""

    def __init__(
        self, command: list[str], cwd: Path, env: Mapping[str, str], streams: list[int]
    ) -> None:
        self.args, self.returncode = command, None
        job = {"command": command, "cwd": cwd, "env": dict(env), "files": [0, 1, 2]}
        self._server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._server.connect(fork_server.start())
        socket.send_fds(self._server, [json.dumps(job, default=os.fspath).encode()], streams)

    @cached_property
    def pid(self) -> int:
        return self._number()

    def _number(self) -> int:
        if not (sent := self._server.recv(32)):
            raise RuntimeError("The fork server has ended. PACT_TEST_COLD=1 does without it.")
        return int(sent)

    def wait(self, timeout: float | None = None) -> int:
        if self.pid and self.returncode is None:
            if not connection.wait([self._server], timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._server:
                self.returncode = self._number()
        return self.returncode

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def spawn(
    command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], stdout: IO, stderr: IO
) -> Forked | subprocess.Popen[bytes]:
    words = [str(word) for word in command]
    is_script = Path(words[0]) in (SCRIPTS / "pact-proxy", SCRIPTS / "litellm")
    with Path(os.devnull).open() as stdin:
        if fork_server.allowed and (is_script or words[:2] == [sys.executable, "-c"]):
            return Forked(words, cwd, env, [each.fileno() for each in (stdin, stdout, stderr)])
        return subprocess.Popen(words, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)


def run(
    command: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    cwd: Path | None = None,
    timeout: float = 240,
) -> subprocess.CompletedProcess[str]:
    """Like `subprocess.run(…, capture_output=True, text=True)`."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = spawn(command, cwd or Path.cwd(), env, stdout, stderr)
        try:
            code = process.wait(timeout)
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(command, code, stdout.read(), stderr.read())


if __name__ == "__main__":
    fork_server.allow()
    with closing(fork_server):
        env = os.environ | {_SHARED: fork_server.start() or ""}
        sys.exit(subprocess.call(sys.argv[1:], env=env))
