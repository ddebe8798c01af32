"""The held-out lessons with the specialist's answers, so that `eval` needs only the adapter."""

from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel
from safetensors.torch import load_file, save_file
from torch import Tensor

from hylat_bridge.data.files import read_rows, write_rows
from hylat_bridge.specialist.consultant import Consultant, activations
from hylat_bridge.specialist.features import View
from hylat_bridge.specialist.lessons import Lesson
from hylat_bridge.specialist.probe import Guess, Probe, guesses

LESSONS = "heldout-lessons.jsonl"
VECTORS = "heldout-states.safetensors"


class Answer(BaseModel):
    text: str
    row: int  # in VECTORS


class Item(BaseModel):
    lesson: Lesson
    answers: dict[str, Answer]  # by change: "" and the lesson's own
    guesses: dict[View, Guess] = {}  # by the probes that were fitted to the training lessons


def record(
    consultant: Consultant, lessons: list[Lesson], folder: Path, probes: dict[str, Probe]
) -> None:
    items = []
    vectors: list[torch.Tensor] = []
    known: dict[str, Answer] = {}
    for lesson in lessons:
        current, answers = consultant.current_state([lesson.situation]), {}
        for change in ("", lesson.consult or ""):
            if state := consultant.ask(current, change).state:
                if state not in known:
                    text, vector = activations(consultant.specialist, state)
                    known[state] = Answer(text=text, row=len(vectors))
                    vectors.append(vector)
                answers[change] = known[state]
        guessed = guesses(probes, consultant, lesson)
        items.append(Item(lesson=lesson, answers=answers, guesses=guessed))
    write_rows(folder / LESSONS, items)
    save_file({"vectors": torch.stack(vectors)}, folder / VECTORS)


def read_recording(folder: Path) -> tuple[list[Item], Tensor]:
    return read_rows(folder / LESSONS, Item), load_file(folder / VECTORS)["vectors"]


@dataclass(frozen=True)
class Playback:
    """The specialist of one item. With a `donor`, it gives that item's vector beside its text."""

    item: Item
    vectors: Tensor
    donor: Item | None = None

    def find_state(self, text: str) -> str:
        return "+"

    def imagine(self, state: str, change: str) -> str:
        if change not in self.item.answers:
            raise ValueError("that was not recorded")
        return state + change

    def consult(self, state: str) -> tuple[str, Tensor]:
        answer = self.item.answers[state[1:]]
        source = self.donor.answers[""] if self.donor else answer
        return answer.text, self.vectors[source.row]
