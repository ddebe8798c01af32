import re
from dataclasses import replace

import pytest
import torch
from scipy.stats import binomtest

from hylat_bridge.adapter import open_adapter
from hylat_bridge.data.evidence import QUESTION, evidence_corpus
from hylat_bridge.data.notes import TOPICS
from hylat_bridge.decoding.decoder import Decoder
from hylat_bridge.errors import InputError
from hylat_bridge.evaluation import debate
from hylat_bridge.evaluation.intervals import wilson
from hylat_bridge.evaluation.report import measure
from hylat_bridge.prompt import LATENT
from hylat_bridge.protocol import RECONSIDER
from hylat_bridge.template import Message
from hylat_bridge.training.run import Run, train
from hylat_bridge.training.warm_start import warm_start
from tests.hylat_bridge.test_formats import BACKBONE, RELEASED
from tests.hylat_bridge.tiny import tiny_recipe

CORPUS = evidence_corpus(0, 300)


@pytest.fixture
def decoded(monkeypatch):
    """The replies of each round, kept short."""
    rounds, complete = [], Decoder.complete

    def watched(self, replies, batch):
        complete(self, replies, batch)
        rounds.append(replies)

    monkeypatch.setattr(Decoder, "complete", watched)
    monkeypatch.setattr(debate, "SAMPLING", replace(debate.SAMPLING, max_tokens=3))
    return rounds


def text_of(model, reply):
    return model.template.tokenizer.decode([each for each in reply.prompt.ids if each != LATENT])


def facts_in(text):
    return [
        word for topic in TOPICS for word in topic.values.split() if word in re.split(r"\W", text)
    ]


def test_each_fact_is_with_one_agent_and_in_no_answer_of_the_first_round():
    trained = {verdicts[0].answer for _, verdicts in CORPUS.pairs}

    assert trained.isdisjoint(question.answer for question in CORPUS.debate)
    for question in CORPUS.debate:
        held = sorted(facts_in(told) for told in question.evidence)
        assert held == sorted([fact] for fact in question.answer.split(", "))
    assert not facts_in(" ".join(move.answer for first, _ in CORPUS.pairs for move in first))


def test_the_controls_take_away_the_elaborations_and_then_the_peers(model, monkeypatch):
    def perfect_readers(self, replies, batch):
        for reply in replies:
            text = text_of(model, reply)
            facts = ", ".join(facts_in(text))
            reply.text = f"Answer: {facts}" if QUESTION in text else f"{facts}\nAnswer: seen"
            prompts.append(text)

    prompts = []
    monkeypatch.setattr(Decoder, "complete", perfect_readers)

    figures = debate.run_debate(model, CORPUS.debate[:5], controls=True, batch=2)["split"]

    assert (figures["accuracy"], figures["answers_only"], figures["no_peers"]) == (1, 0, 0)
    assert figures["intervals"]["accuracy"][0] > figures["intervals"]["no_peers"][1]
    alone, answers_only = prompts[-4], prompts[-1]
    assert "Peer" not in alone
    assert f"Peer 1:\nAnswer: seen\nPeer 2:\nAnswer: seen\n{QUESTION}" in answers_only


def test_noise_reaches_the_peers_latents_and_the_controls_carry_none(model, decoded):
    plain = debate.run_debate(model, CORPUS.debate[:1])["all"]
    checked = debate.run_debate(model, CORPUS.debate[:1], controls=True)["all"]
    debate.run_debate(model, CORPUS.debate[:1], noise=0.5)

    first, second, _, _, alone, answers_only, _, noisy = decoded
    assert torch.equal(second[0].prompt.latents[2], first[2].latents)
    assert not torch.allclose(noisy[0].prompt.latents[2], first[2].latents)
    assert [len(each[0].prompt.latents) for each in (second, alone, answers_only)] == [3, 1, 1]
    assert checked["tokens"] == plain["tokens"]


def test_a_debate_goes_the_same_way_in_any_batch(model, decoded):
    debate.run_debate(model, CORPUS.debate[:2], noise=0.5)
    debate.run_debate(model, CORPUS.debate[:2], noise=0.5, batch=2)

    assert [r.ids for r in decoded[1] + decoded[3]] == [r.ids for r in decoded[5]]


def test_a_released_adapter_still_debates_on_a_shared_question(model, decoded):
    figures = measure(RELEASED / "adapter", BACKBONE, limit=1, debate=True)["all"]

    released = ["questions", "accuracy", "majority", "tokens", "seconds", "format_errors"]
    assert list(figures) == [*released, "intervals"]
    assert len({reply.prompt.ids for reply in decoded[0]}) == 1
    assert RECONSIDER in text_of(model, decoded[1][0])


@pytest.mark.parametrize("text_only", [False, True])
def test_both_arms_train_on_split_evidence_and_debate(adapter, tmp_path, decoded, text_only):
    settings = {"notes": 0, "split_evidence": 4, "warm_start": 2, "weights": {"gist": 1}}
    recipe = tiny_recipe(adapter.parent / "backbone", {"pair": 1, "solo": 2}, steps=1, **settings)
    train(Run(recipe, text_only=text_only), tmp_path)

    assert measure(tmp_path, limit=1, debate=True)["split"]["questions"] == 1
    assert len({reply.prompt.ids for reply in decoded[0]}) == 3
    assert len(decoded[1][0].prompt.latents) == (0 if text_only else 3)
    with pytest.raises(InputError, match="give --debate"):
        measure(tmp_path)


@pytest.mark.parametrize("right", [0, 7, 40])
def test_the_interval_is_wilsons(right):
    expected = binomtest(right, 40).proportion_ci(method="wilson")

    assert wilson(right / 40, 40) == pytest.approx(list(expected), abs=1e-4)


def test_a_warm_start_makes_the_latents_the_first_words(adapter):
    model = open_adapter(adapter, trainable=True, dtype=torch.float32)
    move = CORPUS.solos[0][0][0]
    words = model.lookup(model.template.text(move.elaboration).ids[: model.k])

    def likeness():
        prompt = model.template.render([Message("user", [move.input])])
        return torch.cosine_similarity(model.think(*model.begin([prompt]))[0, 1:-1], words)

    before = likeness()
    warm_start(model, [move])

    assert before.mean() < 0.5
    assert likeness().min() > 0.9
