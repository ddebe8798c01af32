"""Hands `python -m pact_proxy…`, with its open files, to the fork server, and ends when it does."""

import json
import os
import socket
import sys
from pathlib import Path

*_, flag, module = sys.orig_argv
if flag == "-m" and module.startswith("pact_proxy.") and (to := os.environ.pop("FORK_SERVER", "")):
    files = [int(path.name) for path in list(Path("/proc/self/fd").iterdir()) if path.exists()]
    job = {"command": sys.orig_argv, "cwd": str(Path.cwd()), "env": dict(os.environ)}
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.connect(to)
    socket.send_fds(server, [json.dumps(job | {"files": files}).encode()], files)
    for number in files:
        os.close(number)
    server.recv(32)  # its pid
    os._exit(int(server.recv(32) or 1))
