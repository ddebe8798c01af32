"""Carries a request to the engine's thread, and its results back to the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from torch import Tensor

from hylat_bridge.decoding.reply import Reply
from hylat_bridge.serving.schema import ChatRequest

Result = Reply | Tensor | str


class Job:
    def __init__(self) -> None:
        self.cancelled = False
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Result | Exception | None] = asyncio.Queue()

    def cancel(self) -> None:
        self.cancelled = True

    def emit(self, event: Result | Exception | None) -> None:
        """None ends the job."""
        with suppress(RuntimeError):  # the loop has closed, so nobody is listening
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def results(self) -> AsyncIterator[Result]:
        while (event := await self._events.get()) is not None:
            if isinstance(event, Exception):
                raise event
            yield event


class EncodeJob(Job):
    """Its results are one latent block for each text."""

    def __init__(self, texts: list[str]) -> None:
        super().__init__()
        self.texts = texts


class ChatJob(Job):
    """Its results are the accepted reply, its latent block if it has one, and pieces of text."""

    def __init__(self, request: ChatRequest) -> None:
        super().__init__()
        self.request = request
