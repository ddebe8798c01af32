"""Finds the local proxy or starts it, and brings it back for as long as a run lasts."""

import fcntl
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NamedTuple

from pact_proxy.serving.local.identity import identity
from pact_proxy.user_files import ConfigError, home

ANSWER_SECONDS = 20
MAX_LOG_BYTES = 10_000_000
_LONGEST_ADDRESS = 100  # bytes in the path of a socket

Message = dict[str, Any]


class Access(NamedTuple):
    """What an agent's settings are made from."""

    url: str
    key: str
    models: list[str]
    recalls: bool


def log_path() -> Path:
    return home() / "run.log"


def private_folder() -> Path:
    folder = home().absolute() / "local"
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"PACT_HOME: cannot write to {home()}: {error.strerror}") from None
    if folder.lstat().st_uid != os.getuid():
        raise ConfigError(f"PACT_HOME: {folder} belongs to another account.")
    folder.chmod(0o700)
    return folder


def tell(connection: Connection, **message: object) -> None:
    with suppress(OSError):  # the next read shows that it has gone
        connection.send_bytes(json.dumps(message).encode())


def heard(connection: Connection, seconds: float | None = None) -> Message:
    """Empty if the other side has gone, or is silent."""
    try:
        return dict(json.loads(connection.recv_bytes())) if connection.poll(seconds) else {}
    except (EOFError, OSError):
        return {}


def running() -> Iterator[tuple[Connection, Message]]:
    """Each proxy of this user, with its status."""
    for path in sorted(private_folder().glob("*.sock")):
        if connection := _connect(path):
            with connection:
                tell(connection, do="status")
                if status := heard(connection, ANSWER_SECONDS):
                    yield connection, status


class Run:
    """It holds the proxy's listening socket too. So no other program can take that port while the
    agent lives, and requests wait there while the proxy starts again."""

    def __init__(self, options: Message) -> None:
        self._options, self._id = options, secrets.token_hex(8)
        self._name, self._reads_from_here = identity(options)
        self._address: Path | None = None
        self._control: Connection | None = None
        self._listener: socket.socket | None = None
        self._child: subprocess.Popen[bytes] | None = None
        self._is_joined = self._was_found = False
        self._holder: Message = {}

    def join(self, on_start: Callable[[], object]) -> tuple[Access, Message]:
        """Returns once the proxy is ready."""
        while True:
            self._attach()
            if self._child:
                on_start()
            assert self._control
            welcome = heard(self._control)
            if "access" in welcome:
                self._listener = socket.socket(fileno=recv_handle(self._control))
                self._is_joined = True
                return Access(*welcome["access"]), welcome
            if self._child or "error" in welcome:  # else we met one that was just ending
                raise ConfigError(welcome.get("error", f"LiteLLM did not start. See {log_path()}."))
            self._control.close()
            self._address = None

    def hold(self, until: Callable[[], object], name: str, agent: int | None = None) -> None:
        """Keeps the proxy up until that returns. If we are killed, the proxy ends `agent`."""
        assert self._listener
        self._holder = {"name": name, "agent": agent}
        if self._control:
            tell(self._control, do="hold", **self._holder)
        ended, ending = Pipe(duplex=False)

        def work() -> None:
            with ending:
                until()

        thread = threading.Thread(target=work, daemon=True)
        thread.start()
        while ended not in wait([ended, self._control or self._listener]):
            try:
                self._follow(self._control) if self._control else self._attach()
            except (ConfigError, OSError):
                self._turn_away()
        thread.join()
        ended.close()

    def outcome(self) -> str:
        if self._control:
            tell(self._control, do="outcome")
            while self._is_joined and (said := heard(self._control, ANSWER_SECONDS)):
                if "outcome" in said:
                    return str(said["outcome"])
        return "the proxy is not running. `pact-proxy savings` shows what was saved."

    def leave(self) -> None:
        """A proxy that ends with its last run has freed its port when this returns."""
        if self._listener:
            self._listener.close()
        if self._control and self._is_joined:
            tell(self._control, do="leave")
            heard(self._control, ANSWER_SECONDS)

    def _follow(self, control: Connection) -> None:
        said = heard(control)
        if "access" in said:
            with suppress(EOFError):
                os.close(recv_handle(control))
            self._is_joined = True
            return
        control.close()
        # A proxy that is being killed may still have taken our connection.
        has_died = not said and (self._is_joined or self._was_found)
        self._control, self._is_joined = None, False
        if has_died:
            self._attach()
        elif "stopped" not in said:  # after `stop`, the next request starts it
            self._turn_away()

    def _turn_away(self) -> None:
        """The proxy cannot start. The agent should see that, and not wait for ever."""
        assert self._listener
        self._listener.setblocking(False)
        with suppress(OSError):
            while True:
                self._listener.accept()[0].close()
        time.sleep(1)

    def _attach(self) -> None:
        folder = private_folder()
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for path in [self._address] if self._address else folder.glob(f"{self._name}-*.sock"):
                if control := _connect(path):
                    self._address, self._was_found = path, True
                    break
                path.unlink(missing_ok=True)
            else:
                control, self._was_found = self._start(folder), False
        self._control = control
        tell(control, do="join", run=self._id, **self._holder)

    def _start(self, folder: Path) -> Connection:
        # The second part stands for its port, which the runs that it has keep through a restart.
        self._address = self._address or folder / f"{self._name}-{secrets.token_hex(3)}.sock"
        log = log_path()
        if log.exists() and log.stat().st_size > MAX_LOG_BYTES:
            log.replace(log.with_suffix(".log.1"))
        log.touch(mode=0o600)
        with socket.socket(socket.AF_UNIX) as server, log.open("ab") as output:
            with _short(self._address) as address:
                server.bind(address)
            server.listen(128)
            control = _connect(self._address)
            held = [each.fileno() for each in (server, self._listener) if each]
            if self._child:
                self._child.poll()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", f"{__package__}.process"],
                cwd=None if self._reads_from_here else "/",
                env=os.environ | {"PACT_HOME": str(folder.parent), "PACT_KEY": ""},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=held,
                start_new_session=True,
            )
        assert control and self._child.stdin
        with suppress(BrokenPipeError), self._child.stdin as job:
            job.write(json.dumps([self._options, str(self._address), *held]).encode())
        return control


def _connect(path: Path) -> Connection | None:
    with socket.socket(socket.AF_UNIX) as client, _short(path) as address:
        return None if client.connect_ex(address) else Connection(client.detach())


@contextmanager
def _short(path: Path) -> Iterator[str]:
    if len(bytes(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    with tempfile.TemporaryDirectory(dir="/tmp") as near:
        Path(near, "link").symlink_to(path.parent)
        yield f"{near}/link/{path.name}"
