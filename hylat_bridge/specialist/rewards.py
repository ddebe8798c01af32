"""What a reply to a lesson is worth."""

import re

from hylat_bridge.evaluation.scoring import is_right
from hylat_bridge.specialist.lessons import Lesson
from hylat_bridge.specialist.markup import RECEIPT

RANKS = 3
NUMBER = re.compile(r"-?\d{1,9}(?:\.\d{1,9})?")


def answer_in(reply: str) -> str:
    """What the model wrote after its last consultation."""
    return RECEIPT.split(reply)[-1].strip()


def number_in(answer: str) -> float | None:
    found = NUMBER.search(answer)
    return float(found[0]) if found else None


def reward(lesson: Lesson, reply: str) -> float:
    """From 0 to 1. Only a right answer gets 1."""
    answer = answer_in(reply)
    if lesson.scoring == "ranked":
        target = lesson.answer.partition(",")[0]
        candidates = answer.split(",")[:RANKS]
        rank = next((n for n, each in enumerate(candidates) if is_right(each, target)), RANKS)
        return 1 - rank / RANKS
    if lesson.scoring == "scale":
        given, expected = number_in(answer), number_in(lesson.answer)
        return 0.0 if given is None or expected is None else 1 / (1 + abs(given - expected))
    return float(is_right(answer, lesson.answer))
