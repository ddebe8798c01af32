"""Examples from question-answering files: a question, an elaboration and an answer per line."""

import re
from collections.abc import Sequence
from pathlib import Path
from random import Random

from pydantic import BaseModel, ConfigDict, Field

from hylat_bridge.data.examples import Corpus, DebateQuestion, Dialogue, Move
from hylat_bridge.data.files import expand, read_rows
from hylat_bridge.data.layouts import held_out, quiz
from hylat_bridge.protocol import RECONSIDER, REPEAT

HELD_OUT_PER_FILE = 300
FINAL_ANSWER = "What is the final answer?"
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Item(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)

    question: str = Field(min_length=1)
    choices: list[str] | None = None
    elaboration: str = Field(min_length=1)
    answer: str = Field(min_length=1)

    @property
    def posed(self) -> str:
        return self.question + (f"\nChoices: {'; '.join(self.choices)}" if self.choices else "")


def source_name(path: Path) -> str:
    return path.name.partition(".jsonl")[0]


def qa_corpus(paths: Sequence[Path], seed: int, per_file: int | None = None) -> Corpus:
    """Files named `…-test` are held out. If there is none, a tenth of every file is."""
    rng, corpus = Random(seed), Corpus()
    files = expand(paths, "*.jsonl", "*.jsonl.gz")
    names = list(map(source_name, files))
    has_tests = any(name.endswith("-test") for name in names)
    for path, name in zip(files, names, strict=True):
        items = read_rows(path, Item)
        if name.endswith("-test"):
            training, tests = [], items
        else:
            rng.shuffle(items)
            cut = 0 if has_tests else max(1, len(items) // 10)
            training, tests = items[cut:][:per_file], items[:cut]
        for item in training:
            _add_training(corpus, rng, item, rng.choice(training))
        for item in tests[:HELD_OUT_PER_FILE]:
            question, source = item.posed, name.removesuffix("-test")
            corpus.held_out.append(
                held_out(rng, question, item.elaboration, FINAL_ANSWER, item.answer)
            )
            corpus.debate.append(
                DebateQuestion(question=question, answer=item.answer, source=source)
            )
    return corpus


def _add_training(corpus: Corpus, rng: Random, item: Item, other: Item) -> None:
    asked = [(FINAL_ANSWER, item.answer), (REPEAT, item.elaboration)]
    corpus.readings.append(quiz(rng, item.posed, item.elaboration, asked))
    earlier = [[_solved(other, other.posed)]] if rng.random() < 0.1 else []
    corpus.solos.append([*earlier, [_solved(item, item.posed)]])
    steps = re.split(r"\n+|(?<=[.!?]) +", item.elaboration)
    decompose = len(steps) > 1 and rng.random() < 0.3
    corpus.pairs.append(_decomposition(item, steps) if decompose else _refinement(rng, item, other))


def _solved(item: Item, told: str) -> Move:
    return Move(told, item.elaboration, item.answer)


def _refinement(rng: Random, item: Item, other: Item) -> Dialogue:
    """Either agent may start out wrong, and both end right."""

    def attempt() -> Move:
        if rng.random() < 0.6:
            return _solved(item, item.posed)
        guess = rng.choice([c for c in item.choices or [] if c != item.answer] or [other.answer])
        flawed = re.sub(rf"\b{re.escape(item.answer)}\b", lambda _: guess, item.elaboration)
        return Move(item.posed, flawed, guess)

    return [[attempt(), attempt()], [_solved(item, RECONSIDER)] * 2]


def _decomposition(item: Item, steps: list[str]) -> Dialogue:
    """Each agent holds half of the evidence, and needs the other half to finish."""
    shares = [" ".join(half) for half in (steps[: len(steps) // 2], steps[len(steps) // 2 :])]
    opening = [
        Move(f"{item.posed}\nYour part: {share}", share, ["unsure", *NUMBER.findall(share)][-1])
        for share in shares
    ]
    return [opening, [_solved(item, RECONSIDER)] * 2]
