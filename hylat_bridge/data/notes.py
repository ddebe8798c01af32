"""Generated debugging notes, each stating three facts. They need no outside data."""

from dataclasses import dataclass
from itertools import product
from random import Random

from hylat_bridge.data.examples import Corpus, DebateQuestion, Move, Reading
from hylat_bridge.data.layouts import held_out, quiz


@dataclass(frozen=True)
class Topic:
    values: str
    statements: tuple[str, ...]
    questions: tuple[str, ...]


TOPICS = (
    Topic(
        "parser cache router logger database compiler queue server browser driver kernel network",
        ("The bug is in the {}.", "I traced it to the {}.", "The {} is what fails."),
        ("Which component fails?", "Where is the bug?"),
    ),
    Topic(
        "timeout leak race crash loop conflict collision mismatch spike delay lock gap",
        ("The cause is a {}.", "It comes from a {}.", "A {} sets it off."),
        ("What is the cause?", "What sets it off?"),
    ),
    Topic(
        "restart upgrade patch rewrite remove replace disable split reset rebuild wrap move",
        ("We should {} it.", "My plan is to {} it.", "The fix is to {} it."),
        ("What is the fix?", "What should we do?"),
    ),
)
ASIDES = (
    "Let me think.",
    "I read the logs.",
    "That took a while.",
    "Now it makes sense.",
    "I checked this twice.",
)
TASKS = ("Find the bug.", "Why does the build fail?", "Fix the failing test.", "Look into this.")
HELD_OUT_NOTES = 200

Facts = tuple[str, ...]


def notes_corpus(seed: int, count: int) -> Corpus:
    """No combination of facts that is held out occurs in training."""
    rng = Random(seed)
    combinations = shuffled_facts(rng)
    corpus = Corpus()
    for facts in combinations[:HELD_OUT_NOTES]:
        note, (question, answer) = _note(rng, facts), rng.choice(_questions(rng, facts))
        corpus.held_out.append(held_out(rng, rng.choice(TASKS), note, question, answer))
        corpus.debate.append(
            DebateQuestion(question=f"{note}\n{question}", answer=answer, source="notes")
        )
    for facts in rng.choices(combinations[HELD_OUT_NOTES:], k=count):
        corpus.readings.append(_reading(rng, facts))
        first, second = (_move(rng, facts, topic) for topic in rng.sample(range(len(TOPICS)), 2))
        corpus.solos.append([[first]])
        both = Move(
            "Give both findings.",
            f"{first.elaboration} {second.elaboration}",
            f"{first.answer}, {second.answer}",
        )
        corpus.pairs.append([[first, second], [both, both]])
    return corpus


def shuffled_facts(rng: Random) -> list[Facts]:
    combinations = list(product(*(topic.values.split() for topic in TOPICS)))
    rng.shuffle(combinations)
    return combinations


def _note(rng: Random, facts: Facts) -> str:
    sentences = [rng.choice(t.statements).format(v) for t, v in zip(TOPICS, facts, strict=True)]
    sentences += rng.sample(ASIDES, rng.randint(0, 1))
    rng.shuffle(sentences)
    return " ".join(sentences)


def _questions(rng: Random, facts: Facts) -> list[tuple[str, str]]:
    return [(rng.choice(t.questions), value) for t, value in zip(TOPICS, facts, strict=True)]


def _reading(rng: Random, facts: Facts) -> Reading:
    asked = rng.sample(_questions(rng, facts), len(TOPICS))
    aside = " ".join(rng.sample(ASIDES, 3))
    return quiz(rng, rng.choice(TASKS), _note(rng, facts), asked, aside)


def _move(rng: Random, facts: Facts, topic: int) -> Move:
    question, answer = _questions(rng, facts)[topic]
    elaboration = rng.choice(TOPICS[topic].statements).format(answer)
    return Move(f"{_note(rng, facts)}\n{question}", elaboration, answer)
