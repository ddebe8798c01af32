"""One sequence's KV cache. It is written in place and never padded."""

from torch import Tensor

from hylat_bridge.context import KeyValues


class Memory:
    """Room for `capacity` positions, of which the first `length` are final.

    A pass writes after those, and `length` moves only once it is through. So a pass that fails
    can be repeated, and others may read the final part meanwhile.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self._layers: KeyValues = []

    @property
    def size(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self._layers)

    def past(self, length: int) -> KeyValues:
        return [(k[:, :, :length], v[:, :, :length]) for k, v in self._layers] if length else []

    def write(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the layer's keys and values, up to the last of these."""
        if layer == len(self._layers):
            self._layers.append((self._room(keys), self._room(values)))
        elif self._layers[layer][0].shape[2] < self.capacity:
            old_keys, old_values = self._layers[layer]
            self._layers[layer] = self._grown(old_keys), self._grown(old_values)
        all_keys, all_values = self._layers[layer]
        end = self.length + keys.shape[2]
        all_keys[:, :, self.length : end] = keys
        all_values[:, :, self.length : end] = values
        return all_keys[:, :, :end], all_values[:, :, :end]

    def extend(self, past: KeyValues) -> None:
        """`past` starts at the first position. What is new in it becomes final."""
        for layer, (keys, values) in enumerate(past):
            self.write(layer, keys[:, :, self.length :], values[:, :, self.length :])
        self.length = past[0][0].shape[2] if past else 0

    def _room(self, like: Tensor) -> Tensor:
        return like.new_empty(1, like.shape[1], self.capacity, like.shape[3])

    def _grown(self, old: Tensor) -> Tensor:
        new = self._room(old)
        new[:, :, : self.length] = old[:, :, : self.length]
        return new
