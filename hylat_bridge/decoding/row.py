"""A reply as the decoder sees it: the positions that it has read, and those that it is to read."""

from torch import Tensor

from hylat_bridge.decoding.memory import Memory
from hylat_bridge.decoding.prefix_cache import position_keys
from hylat_bridge.decoding.reply import Reply, Steps
from hylat_bridge.prompt import LATENT, Prompt

HEADROOM = 256  # positions set aside at a time, since most replies end far short of `max_tokens`


class Row:
    def __init__(self, reply: Reply, steps: Steps) -> None:
        self.reply, self._steps = reply, steps
        self.memory = Memory(0)
        self.keys: list[int] = []  # one for each position, as the prefix cache knows it
        self.has_started = False
        self._vectors: dict[int, Tensor] = {}
        self._append(next(steps))

    @property
    def unread(self) -> int:
        return len(self.keys) - self.memory.length

    @property
    def wanted(self) -> int:
        """The capacity that it needs in order to go on."""
        if len(self.keys) <= self.memory.capacity:
            return self.memory.capacity
        return len(self.keys) + min(HEADROOM, self.reply.sampling.max_tokens - len(self.reply.ids))

    def next_input(self, length: int) -> Prompt:
        keys = self.keys[self.memory.length : self.memory.length + length]
        ids = tuple(LATENT if key < 0 else key for key in keys)
        return Prompt(ids, (False,) * len(ids), tuple(self._vectors[k] for k in keys if k < 0))

    def advance(self, hidden: Tensor, logits: Tensor) -> bool:
        """Takes the output at its last position. False once the reply is over."""
        try:
            self._append(self._steps.send((hidden, logits)))
        except StopIteration:
            return False
        return True

    def _append(self, prompt: Prompt) -> None:
        keys = position_keys(prompt)
        vectors = (vector[None] for block in prompt.latents for vector in block)
        self._vectors.update(zip((key for key in keys if key < 0), vectors, strict=True))
        self.keys += keys
