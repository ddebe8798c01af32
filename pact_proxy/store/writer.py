"""Runs writes on one thread, off the request's path, from a queue of bounded size."""

import threading
import time
from collections import deque
from collections.abc import Callable

from pact_proxy import logs, metrics
from pact_proxy.store.base import StoreDown
from pact_proxy.store.guard import Store

MAX_TOKENS_QUEUED = 20_000_000
JOB_OVERHEAD = 500
PAUSE = 0.05  # seconds; lets the request that queued a job reach its model first


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._jobs: deque[tuple[Callable[[], object], int]] = deque()
        self._queued = 0
        self._changed = threading.Condition()
        threading.Thread(target=self._work, name="pact-writer", daemon=True).start()

    def submit(self, job: Callable[[], object], tokens: int = 0) -> None:
        """`tokens` is the text that the job holds on to. While the store is down, small jobs
        wait for it. Those with text do not: the next request brings the same text again."""
        with self._changed:
            full = self._queued + tokens > MAX_TOKENS_QUEUED
            if full or (tokens and not self._store.up.is_set()):
                metrics.STORE_FAULTS.labels("dropped").inc()
                return
            self._jobs.append((job, tokens + JOB_OVERHEAD))
            self._queued += tokens + JOB_OVERHEAD
            self._changed.notify_all()

    def flush(self, seconds: float = 3) -> None:
        """Wait for what has been submitted so far."""
        if self._jobs and self._store.up.is_set():
            done = threading.Event()
            self.submit(done.set)
            done.wait(seconds)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._jobs)
            time.sleep(PAUSE)
            while self._jobs:
                self._store.up.wait()
                self._run_next()

    def _run_next(self) -> None:
        job, size = self._jobs[0]
        try:
            job()
        except StoreDown:
            metrics.STORE_FAULTS.labels("dropped").inc()
        except Exception as error:
            metrics.STORE_FAULTS.labels("dropped").inc()
            logs.failure("write-failed", error)
        with self._changed:
            self._jobs.popleft()
            self._queued -= size
