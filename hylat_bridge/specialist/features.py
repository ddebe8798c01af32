"""What a linear probe may read of a consultation, as rows of numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from hylat_bridge.specialist.lessons import Lesson

# `text` is all that the text-only arm reads, and `commonest` reads nothing.
View = Literal["commonest", "numbers", "text", "vector", "both"]

NUMBER = re.compile(r"(?<![\w.])-?\d{1,9}(?:\.\d{1,9})?")  # not the digit of a name such as e4
WORD = re.compile(r"[^\s,;]+")
FIRST_NUMBERS, LAST_NUMBERS = 16, 4
FIRST_WORDS = 8
CHARACTERS = 128
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Case:
    """A lesson, and what the specialist answers to its call."""

    lesson: Lesson
    text: str
    vector: Tensor

    @property
    def words(self) -> list[str]:
        return WORD.findall(self.text)


class Features:
    def __init__(self, training: Sequence[Case]) -> None:
        self.knots = _numbers(training).quantile(torch.tensor(KNOTS), dim=0)

    def __call__(self, cases: Sequence[Case], view: View) -> Tensor:
        parts = [torch.zeros(len(cases), 0)]
        if view in ("numbers", "text", "both"):
            numbers = _numbers(cases)
            # Bends, because a reader can compare a number with a threshold.
            parts += [numbers, *((numbers - knot).relu() for knot in self.knots)]
        if view in ("text", "both"):
            parts.append(torch.stack([_characters(case) for case in cases]))
        if view in ("vector", "both"):
            parts.append(torch.stack([case.vector for case in cases]))
        return torch.cat(parts, dim=1)


def _numbers(cases: Sequence[Case]) -> Tensor:
    """By their place from the start and from the end, since a list before them may vary."""
    rows = []
    for case in cases:
        found = [float(number) for number in NUMBER.findall(case.text)]
        gap = [0.0] * FIRST_NUMBERS
        rows.append([len(found), *(found + gap)[:FIRST_NUMBERS], *(gap + found)[-LAST_NUMBERS:]])
    return torch.tensor(rows)


def _characters(case: Case) -> Tensor:
    """How often each occurs in the prompt, in the text answer, and in each of its first words."""
    texts = [case.lesson.opening, case.text, *case.words[:FIRST_WORDS]]
    places = [n * CHARACTERS + ord(c) % CHARACTERS for n, text in enumerate(texts) for c in text]
    return torch.from_numpy(np.bincount(places, minlength=(2 + FIRST_WORDS) * CHARACTERS)).float()
