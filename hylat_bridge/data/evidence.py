"""A generated task with split evidence: three agents each know one fact, and need all three."""

from random import Random

from hylat_bridge.data.examples import Corpus, DebateQuestion, Dialogue, Move
from hylat_bridge.data.notes import HELD_OUT_NOTES, TOPICS, Facts, shuffled_facts

REPORT = "Report this."
QUESTION = "Give the component, cause and fix."
# All that a report says in text, so that the fact itself has to travel in the elaboration.
SUBJECTS = ("component", "cause", "fix")


def evidence_corpus(seed: int, count: int) -> Corpus:
    """It holds out the same combinations of facts as the notes do."""
    rng, corpus = Random(seed), Corpus()
    combinations = shuffled_facts(rng)
    for facts in combinations[:HELD_OUT_NOTES]:
        reports, (verdict, *_) = _dialogue(rng, facts)
        told = (reports[0].input, reports[1].input, reports[2].input)
        corpus.debate.append(
            DebateQuestion(question=QUESTION, answer=verdict.answer, source="split", evidence=told)
        )
    for facts in rng.choices(combinations[HELD_OUT_NOTES:], k=count):
        corpus.pairs.append(dialogue := _dialogue(rng, facts))
        corpus.solos.append([[rng.choice(dialogue[0])]])
    return corpus


def _dialogue(rng: Random, facts: Facts) -> Dialogue:
    findings = [rng.choice(t.statements).format(f) for t, f in zip(TOPICS, facts, strict=True)]
    reports = [Move(f"{f} {REPORT}", f, s) for f, s in zip(findings, SUBJECTS, strict=True)]
    rng.shuffle(reports)
    return [reports, [Move(QUESTION, " ".join(findings), ", ".join(facts))] * len(reports)]
