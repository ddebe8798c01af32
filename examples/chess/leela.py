"""Runs a Leela-format network with squeeze-excitation blocks, such as Maia."""

import gzip
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from torch import Tensor
from torch.nn.functional import conv2d, linear

# Field numbers in the format's `Net` and `Weights` messages.
WEIGHTS = 10
INPUT, RESIDUAL, POLICY, VALUE, POLICY_HIDDEN = 1, 2, 3, 6, 11
VALUE_HIDDEN, VALUE_OUT = (7, 8), (9, 10)

Fields = dict[int, list[Any]]


class Reading(NamedTuple):
    trunk: Tensor  # (channels, 8, 8)
    value_hidden: Tensor
    policy: Tensor  # (kinds of move, 8, 8) logits, by the square that the piece leaves
    outcome: Tensor  # chances of a win, a draw and a loss


class Convolution:
    """With its batch normalisation folded in."""

    def __init__(self, message: bytes, size: int = 3) -> None:
        parts = {number: _layer(values[0]) for number, values in _fields(message).items()}
        channels = len(parts[2] if 2 in parts else parts[3])
        self.weight = parts[1].view(channels, -1, size, size)
        self.bias = parts.get(2, torch.zeros(channels))
        if 3 in parts:
            scale = parts[5] / (parts[4] + 1e-5).sqrt()
            self.weight = self.weight * scale.view(-1, 1, 1, 1)
            self.bias = (self.bias - parts[3]) * scale + parts[6]

    def __call__(self, planes: Tensor) -> Tensor:
        return conv2d(planes, self.weight, self.bias, padding="same")


class Dense:
    def __init__(self, fields: Fields, numbers: tuple[int, int]) -> None:
        weight, self.bias = (_layer(fields[number][0]) for number in numbers)
        self.weight = weight.view(len(self.bias), -1)

    def __call__(self, features: Tensor) -> Tensor:
        return linear(features, self.weight, self.bias)


class Block:
    def __init__(self, message: bytes) -> None:
        fields = _fields(message)
        self.first, self.second = Convolution(fields[1][0]), Convolution(fields[2][0])
        gating = _fields(fields[3][0])
        self.squeeze, self.excite = Dense(gating, (1, 2)), Dense(gating, (3, 4))

    def __call__(self, planes: Tensor) -> Tensor:
        change = self.second(self.first(planes).relu())
        gate, shift = self.excite(self.squeeze(change.mean((1, 2))).relu()).view(2, -1, 1, 1)
        return (planes + gate.sigmoid() * change + shift).relu()


class Network:
    def __init__(self, path: Path) -> None:
        weights = _fields(_fields(gzip.decompress(path.read_bytes()))[WEIGHTS][0])
        self.input = Convolution(weights[INPUT][0])
        self.blocks = [Block(message) for message in weights[RESIDUAL]]
        self.policy_hidden = Convolution(weights[POLICY_HIDDEN][0])
        self.policy = Convolution(weights[POLICY][0])
        self.value = Convolution(weights[VALUE][0], size=1)
        self.value_hidden, self.value_out = Dense(weights, VALUE_HIDDEN), Dense(weights, VALUE_OUT)

    def __call__(self, planes: Tensor) -> Reading:
        trunk = self.input(planes).relu()
        for block in self.blocks:
            trunk = block(trunk)
        policy = self.policy(self.policy_hidden(trunk).relu())
        hidden = self.value_hidden(self.value(trunk).relu().flatten()).relu()
        return Reading(trunk, hidden, policy, self.value_out(hidden).softmax(0))


def _fields(message: bytes) -> Fields:
    fields = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    return dict(fields)


def _layer(message: bytes) -> Tensor:
    """Numbers are stored in 16 bits, between a minimum and a maximum."""
    fields = _fields(message)
    low, high = struct.unpack("<2f", struct.pack("<2I", fields[1][0], fields[2][0]))
    steps = np.frombuffer(fields[3][0], dtype="<u2").astype(np.float32)
    return torch.from_numpy(steps) / 65535 * (high - low) + low
