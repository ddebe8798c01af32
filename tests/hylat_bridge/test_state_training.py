import json
import shutil
from random import Random
from statistics import fmean

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

from hylat_bridge.adapter import LORA_FILES, new_adapter, open_adapter
from hylat_bridge.backbone import Backbone
from hylat_bridge.cli import main
from hylat_bridge.decoding.decoder import Decoder
from hylat_bridge.decoding.reply import Sampling
from hylat_bridge.errors import InputError
from hylat_bridge.prompt import LATENT
from hylat_bridge.specialist.consultant import Consultant
from hylat_bridge.specialist.course import Course
from hylat_bridge.specialist.dapo import attempt, replayed
from hylat_bridge.specialist.lessons import Lesson, read_lessons, reward
from hylat_bridge.specialist.teaching import Sitting, transcript
from hylat_bridge.training.recipe import StateSettings
from hylat_bridge.training.run import train
from tests.hylat_bridge import dials

CPU = torch.device("cpu")


def lesson(answer="H", **fields):
    return Lesson(task="t", situation="#301", question=dials.QUESTION, answer=answer, **fields)


def learned_text(model, prompt):
    ids = [token for token, learned in zip(prompt.ids, prompt.learned, strict=True) if learned]
    assert LATENT not in ids
    return model.template.tokenizer.decode(ids)


def test_eval_needs_only_the_folder_and_finds_the_answer_in_the_tokens(state_adapter, tmp_path):
    moved = shutil.copytree(state_adapter, tmp_path / "moved")

    figures = json.loads(CliRunner().invoke(main, ["eval", "--adapter", moved, "--json"]).stdout)

    assert (figures["task"], figures["items"]) == ("level", 40)
    assert figures["true"] >= 0.95
    assert figures["over_shuffled"][0] > 0.05
    assert figures["over_dropped"][0] > 0.05
    assert figures["dropped"] >= 0.3  # the text arm learned to answer, and can only guess
    assert figures["probe"]["vector"]["right"] == 1
    assert figures["over_text_probe"][0] > 0.05


def test_eval_reads_a_recording_from_before_the_probe(state_adapter, tmp_path):
    old = shutil.copytree(state_adapter, tmp_path / "old")
    path = old / "heldout-lessons.jsonl"
    rows = map(json.loads, path.read_text().splitlines())
    path.write_text("\n".join(json.dumps({k: r[k] for k in ("lesson", "answers")}) for r in rows))

    output = CliRunner().invoke(main, ["eval", "--adapter", old, "--limit", "2"]).stdout

    assert "over_dropped" in output
    assert "probe" not in output


def test_supervised_loss_covers_calls_and_answers_and_no_result(state_adapter):
    model = open_adapter(state_adapter, device=CPU)
    lessons = [lesson("H"), lesson("L"), lesson("H", consult="2")]

    prompt = transcript(model, Consultant(dials.Dials(), 8), Sitting(lessons, with_tokens=True))

    assert prompt.ids.count(LATENT) == 2 * (1 + 4)
    assert learned_text(model, prompt) == (
        "<consult></consult>H<|im_end|>L<|im_end|><consult>2</consult>H<|im_end|>"
    )


def test_dapo_masks_the_result_and_sends_the_specialist_no_gradient(state_adapter, tmp_path):
    model = open_adapter(state_adapter, device=CPU, trainable=True)
    specialist = dials.Dials()
    before = [parameter.clone() for parameter in specialist.network.parameters()]
    course = Course(specialist, [dials.write_lessons(tmp_path / "l")], StateSettings(group=16))
    task = course.tasks(model)["dapo"]

    rollouts = task.prepare(course.lessons[:4], Random(0))
    task.losses(rollouts)["dapo"].backward()

    consulted = [each.reply for each in rollouts if each.reply.session.consultations]
    assert consulted
    for reply in consulted:
        prompt = replayed(model, reply)
        assert learned_text(model, prompt) == model.template.tokenizer.decode(reply.ids)
        assert len(prompt) == len(reply.prompt) + len(reply.ids) + reply.result_tokens
    assert model.bridge.anchor.grad.abs().sum() > 0
    for old, parameter in zip(before, specialist.network.parameters(), strict=True):
        assert parameter.grad is None
        assert torch.equal(old, parameter)


def mean_reward(adapter, lessons):
    model = open_adapter(adapter, device=CPU, dtype=torch.float32)
    consultant = Consultant(dials.Dials(), 8)
    trials = list(enumerate(lessons * 5))
    replies = [attempt(model, consultant, each, Sampling(24, 1.0, seed=n)) for n, each in trials]
    Decoder(model).complete(replies, 64)
    return fmean(reward(each, replies[n].text) for n, each in trials)


def test_dapo_raises_the_reward(state_adapter, tmp_path):
    # The text arm has learned to guess. The reward now favours one answer, which it is never told.
    start = state_adapter / "text-only"
    run = dials.run_of(tmp_path, ("dapo", 8, 2e-3), start=start, text_only=True)
    for path in run.lessons[0].iterdir():
        path.write_text(path.read_text().replace('"answer": "L"', '"answer": "H"'))
    held_out = read_lessons(run.lessons)[1]

    train(run, tmp_path / "after")

    assert mean_reward(tmp_path / "after", held_out) > mean_reward(start, held_out) + 0.15


def test_stage_1_changes_only_the_projector(tmp_path):
    run = dials.run_of(tmp_path, ("ground", 2, 1e-2), states={"text_arm": False})
    torch.manual_seed(run.seed)
    fresh = new_adapter(Backbone(run.recipe.backbone), CPU, 6, 16, 32)
    Course(dials.Dials(), run.lessons, run.recipe.states).tasks(fresh)

    train(run, tmp_path / "out")

    lora = load_file(tmp_path / "out" / LORA_FILES[0])
    assert not any(weight.any() for name, weight in lora.items() if "lora_B" in name)
    assert not torch.equal(open_adapter(tmp_path / "out").bridge.anchor.cpu(), fresh.bridge.anchor)


@pytest.mark.parametrize(
    ("scoring", "answer", "reply", "expected"),
    [
        ("exact", "many", '<consult></consult><result state="1">many</result>\nfew', 0),
        ("exact", "many", '<consult></consult><result state="1">few</result>\nMany.', 1),
        ("ranked", "e4, d4, c4", "e4, a3, h3", 1),
        ("ranked", "e4, d4, c4", "d4, c4, e4", 1 / 3),
        ("ranked", "e4, d4, c4", "d4, c4, a3, e4", 0),
        ("scale", "3", "4", 1 / 2),
        ("scale", "3", "hard", 0),
    ],
)
def test_rewards(scoring, answer, reply, expected):
    assert reward(lesson(answer, scoring=scoring), reply) == pytest.approx(expected)


def test_a_held_out_situation_is_never_trained_on(tmp_path):
    folder = dials.write_lessons(tmp_path / "lessons")
    (folder / "more.jsonl").write_text(lesson().model_dump_json())

    training, held_out = read_lessons([folder])

    assert "#301" in {each.situation for each in held_out} - {each.situation for each in training}


@pytest.mark.parametrize(
    ("situation", "message"),
    [("#666", "the dial is stuck"), ("#667", r"differ in width: \[3, 8\]"), ("?", "no state")],
)
def test_a_faulty_specialist_stops_training_before_it_starts(tmp_path, situation, message):
    folder = dials.write_lessons(tmp_path / "lessons")
    faulty = lesson().model_copy(update={"situation": situation})
    (folder / "a.jsonl").write_text(faulty.model_dump_json())

    with pytest.raises(InputError, match=message):
        Course(dials.Dials(), [folder], StateSettings())
