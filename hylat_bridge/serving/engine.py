"""The one thread that touches the model. It batches whatever is waiting between steps."""

import logging
import threading
from collections import deque

import torch

from hylat_bridge.decoding.decoder import Decoder
from hylat_bridge.decoding.reply import Reply
from hylat_bridge.errors import BusyError, InputError
from hylat_bridge.serving.jobs import ChatJob, EncodeJob, Job
from hylat_bridge.serving.service import Service

logger = logging.getLogger(__name__)


class Engine(threading.Thread):
    def __init__(self, service: Service, batch: int, queue: int, cache_bytes: int) -> None:
        super().__init__(name="engine", daemon=True)
        self.service, self.batch, self.queue = service, batch, queue
        self.decoder = Decoder(service.model, cache_bytes)
        self.running: dict[Reply, ChatJob] = {}
        # Apart, so that an encoding does not wait for a place in a full batch.
        self._encodings: deque[EncodeJob] = deque()
        self._chats: deque[ChatJob] = deque()
        self._wake = threading.Event()
        self._closed = False

    @property
    def waiting(self) -> int:
        return len(self._encodings) + len(self._chats)

    def submit(self, job: EncodeJob | ChatJob) -> None:
        queue = self._encodings if isinstance(job, EncodeJob) else self._chats
        if len(queue) >= self.queue:
            raise BusyError(f"{self.queue} requests are already waiting: try again shortly")
        queue.append(job)  # type: ignore[arg-type]
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.join()

    @torch.inference_mode()
    def run(self) -> None:
        while not self._closed:
            self._wake.clear()
            self._encode()
            while self._chats and len(self.running) < self.batch:
                self._admit(self._chats.popleft())
            if self.running:
                self._step()
            elif not (self.waiting or self._closed):
                self._wake.wait()

    def _encode(self) -> None:
        model, accepted = self.service.model, []
        for job in [self._encodings.popleft() for _ in range(len(self._encodings))]:
            try:
                accepted.append((job, [] if job.cancelled else list(map(model.span, job.texts))))
            except Exception as error:
                _fail([job], error)
        try:
            blocks = iter(model.encode_all([span for _, spans in accepted for span in spans]))
        except Exception as error:
            _fail([job for job, _ in accepted], error)
            return
        for job, spans in accepted:
            for _ in spans:
                job.emit(next(blocks))
            job.emit(None)

    def _admit(self, job: ChatJob) -> None:
        if job.cancelled:
            job.emit(None)
            return
        try:
            reply = self.service.reply_to(job.request)
            reply.listener = job.emit
            self.decoder.add(reply)
        except Exception as error:
            _fail([job], error)
        else:
            self.running[reply] = job
            job.emit(reply)

    def _step(self) -> None:
        for reply, job in self.running.items():
            reply.cancelled = job.cancelled
        try:
            for reply in self.decoder.step():
                self.running.pop(reply).emit(None)
        except Exception as error:  # out of memory, above all: the batch is lost, not the server
            _fail(list(self.running.values()), error)
            self.running.clear()
            self.decoder.clear()


def _fail(jobs: list[Job], error: Exception) -> None:
    if not isinstance(error, InputError):
        logger.error("The model failed on %d requests", len(jobs), exc_info=error)
    for job in jobs:
        job.emit(error)
