"""Decodes many replies in one batch. They join and leave between steps."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from hylat_bridge.context import Context, KeyValues
from hylat_bridge.decoding.prefill import LAST, Prefilled, read_alone, read_together
from hylat_bridge.decoding.prefix_cache import PrefixCache, position_keys
from hylat_bridge.decoding.reply import Reply, Steps
from hylat_bridge.model import LatentModel
from hylat_bridge.prompt import Prompt

DEFAULT_CACHE_BYTES = 1 << 30
SHORT_INPUT = 64  # longer inputs keep the processor busy alone, and would only add padding


@dataclass
class _Row:
    reply: Reply
    steps: Steps
    waiting: Prompt
    read: list[int] = field(default_factory=list)

    def advance(self, hidden: Tensor, logits: Tensor) -> bool:
        """False once the reply is over."""
        self.read += position_keys(self.waiting)
        try:
            self.waiting = self.steps.send((hidden, logits))
        except StopIteration:
            return False
        return not self.reply.cancelled


class Decoder:
    def __init__(self, model: LatentModel, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        self.model = model
        self.cache = PrefixCache(cache_bytes)
        self.clear()

    def __len__(self) -> int:
        return len(self._rows) + len(self._arrivals)

    def clear(self) -> None:
        self._rows: list[_Row] = []
        self._context = Context.empty(self.model.backbone, 0)
        # Rows with several positions to read: a prompt, or a specialist's result after `past`.
        self._arrivals: list[tuple[_Row, KeyValues]] = []

    @torch.inference_mode()
    def add(self, reply: Reply) -> None:
        steps = reply.steps(self.model)
        self._arrivals.append((_Row(reply, steps, next(steps)), []))

    @torch.inference_mode()
    def step(self) -> list[Reply]:
        """Moves the replies on, and returns those that are over."""
        return self._admit() if self._arrivals else self._decode()

    def complete(self, replies: Iterable[Reply], batch: int = 16) -> None:
        waiting = deque(replies)
        while waiting or self:
            while waiting and len(self) < batch:
                self.add(waiting.popleft())
            self.step()

    def _admit(self) -> list[Reply]:
        arrivals, self._arrivals = self._arrivals, []
        over, contexts = [], [self._context] if self._rows else []
        for row, (context, hidden, logits) in self._prefill(arrivals):
            going = row.advance(hidden, logits)
            self.cache.store(row.reply.cache_salt, row.read, context.past)
            if not going:
                over.append(row.reply)
            elif len(row.waiting) > 1:
                self._arrivals.append((row, context.past))
            else:
                self._rows.append(row)
                contexts.append(context)
        if contexts:
            self._context = Context.join(contexts)
        return over

    def _prefill(self, arrivals: list[tuple[_Row, KeyValues]]) -> Iterator[tuple[_Row, Prefilled]]:
        """Lazy, so that a row finds in the cache what the long ones before it have read."""
        rows, short = [], []
        for row, past in arrivals:
            embeds = self.model.embed([row.waiting])[0][0]
            if not past:
                # The last position is always read, because its output is needed.
                keys = position_keys(row.waiting)[:-1]
                row.reply.cached_tokens, past = self.cache.longest(row.reply.cache_salt, keys)
                embeds = embeds[row.reply.cached_tokens :]
            context = Context.resume(self.model.backbone, past)
            if past and len(embeds) <= SHORT_INPUT:
                rows.append(row)
                short.append((context, embeds))
            else:
                yield row, read_alone(context, embeds)
        if short:
            yield from zip(rows, read_together(short), strict=True)

    def _decode(self) -> list[Reply]:
        inputs = [row.waiting for row in self._rows]
        output = self._context.feed(*self.model.embed(inputs), logits_at=LAST)
        staying, over = [], []
        for index, row in enumerate(self._rows):
            if not row.advance(output.hidden[index, -1], output.logits[index]):
                over.append(row.reply)
                self.cache.store(row.reply.cache_salt, row.read, self._context.select([index]).past)
            elif len(row.waiting) > 1:
                self._arrivals.append((row, self._context.select([index]).past))
            else:
                staying.append(index)
        if len(staying) < len(self._rows):
            self._rows = [self._rows[index] for index in staying]
            empty = Context.empty(self.model.backbone, 0)
            self._context = self._context.select(staying) if staying else empty
        return over
