"""Runs `hylat-bridge` in real processes, forked from one import of torch and transformers."""

import multiprocessing
import os
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

from tests.support.less_gc import LESS_GC
from tests.support.process import clean_environment, untraced

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "hylat_bridge.fitting.fit",
        "hylat_bridge.serving.app",
        "transformers.models.llama.modeling_llama",
        "transformers.models.qwen3.modeling_qwen3",
        "uvicorn",
    ]
)


class Child(FORKS.Process):
    """With as much of `subprocess.Popen` as tests use. Its output goes to `log`."""

    def __init__(self, args, log: Path, **env: str) -> None:
        super().__init__(daemon=True)
        self.args, self.log, self.env = list(map(str, args)), log, clean_environment() | env
        with patch.dict(os.environ, untraced(os.environ) | LESS_GC, clear=True):
            self.start()  # the first also starts the server that forks them

    def run(self):
        import torch

        from hylat_bridge.cli import main

        with self.log.open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        os.environ.clear()
        os.environ.update(self.env)
        torch.set_num_threads(1)
        main(self.args)

    def poll(self):
        return self.exitcode

    def wait(self, timeout=240):
        self.join(timeout)
        self.kill()
        return self.exitcode

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def output(self) -> str:
        """Once it has ended well."""
        assert self.wait() == 0, self.log.read_text()
        return self.log.read_text()
