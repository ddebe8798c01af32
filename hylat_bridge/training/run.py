"""`hylat-bridge train`: from a recipe and data to an adapter folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from accelerate import Accelerator

from hylat_bridge.adapter import TEXT_ARM, adapter_id, new_adapter, open_adapter, save_adapter
from hylat_bridge.backbone import best_device, fastest_dtype
from hylat_bridge.data.examples import DEBATE, HELD_OUT, Corpus
from hylat_bridge.data.files import write_rows
from hylat_bridge.data.logs import logs_corpus
from hylat_bridge.data.notes import notes_corpus
from hylat_bridge.data.qa import qa_corpus
from hylat_bridge.errors import InputError
from hylat_bridge.manifest import MANIFEST, Sender
from hylat_bridge.model import LatentModel
from hylat_bridge.specialist.course import Course
from hylat_bridge.specialist.interface import load_specialist
from hylat_bridge.training import objectives
from hylat_bridge.training.checkpoint import Checkpoint
from hylat_bridge.training.keywords import Keywords
from hylat_bridge.training.loop import Task, Trainer
from hylat_bridge.training.recipe import Kind, Recipe


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int = 0
    backbone: str | None = None
    qa: Sequence[Path] = ()
    logs: Sequence[Path] = ()
    text_only: bool = False
    start: Path | None = None
    sender: Path | None = None
    specialist: str | None = None
    lessons: Sequence[Path] = ()


def train(run: Run, out: Path) -> None:
    if (out / MANIFEST).exists():
        raise InputError(f"{out} already holds a finished adapter: choose another --out")
    if run.sender and not run.start:
        raise InputError("--sender needs --from, the adapter that is to read its latents")
    data = _course(run) or _corpus(run)
    half = fastest_dtype(best_device()) == torch.bfloat16
    accelerator = Accelerator(mixed_precision="bf16" if half else "no")
    _train(run, data, out, accelerator)
    accelerator.end_training()


def _train(run: Run, data: Course | Corpus, out: Path, accelerator: Accelerator) -> None:
    torch.manual_seed(run.seed)  # equal on every process, so all start from the same weights
    model = _model(run, accelerator.device)
    tasks = data.tasks(model) if isinstance(data, Course) else _tasks(run, model, data)
    recipe = run.recipe.restricted_to({kind for kind, task in tasks.items() if task.pool})
    out.mkdir(parents=True, exist_ok=True)
    sources = [adapter_id(folder) for folder in (run.start, run.sender) if folder]
    summary = repr((recipe, run.seed, model.manifest, sources, data))
    checkpoint = Checkpoint(out, hashlib.sha256(summary.encode(errors="replace")).hexdigest())
    Trainer(model, tasks, recipe, run.seed, checkpoint, accelerator).run()
    needs_arm = isinstance(data, Course) and recipe.states.text_arm and not run.text_only
    if needs_arm and not (out / TEXT_ARM / MANIFEST).exists():
        _train(_text_arm(run), data, out / TEXT_ARM, accelerator)
    if accelerator.is_main_process:
        if isinstance(data, Course):
            data.save_held_out(out)
        else:
            write_rows(out / HELD_OUT, data.held_out)
            write_rows(out / DEBATE, data.debate)
        save_adapter(model, out)
        checkpoint.discard()
    accelerator.wait_for_everyone()


def _text_arm(run: Run) -> Run:
    """The same run without state tokens. It goes on from the earlier arm, if there is one."""
    earlier = run.start / TEXT_ARM if run.start else None
    return replace(
        run, text_only=True, start=earlier if earlier and earlier.is_dir() else run.start
    )


def _course(run: Run) -> Course | None:
    teaches_states = any("tune" in s.batch or "ground" in s.batch for s in run.recipe.stages)
    if not (run.specialist or run.lessons or teaches_states):
        return None
    if not (run.specialist and run.lessons):
        raise InputError("state tokens need both --specialist and --lessons")
    if run.qa or run.logs or run.sender:
        raise InputError("--qa, --logs and --sender do not apply to state tokens")
    return Course(load_specialist(run.specialist), run.lessons, run.recipe.states)


def _corpus(run: Run) -> Corpus:
    if not (run.recipe.notes or run.qa or run.logs):
        raise InputError("this recipe has no data of its own: give --qa or --logs")
    corpus = qa_corpus(run.qa, run.seed, run.recipe.qa_per_file)
    corpus.extend(logs_corpus(run.logs, run.seed))
    if run.recipe.notes:
        corpus.extend(notes_corpus(run.seed, run.recipe.notes))
    return corpus


def _model(run: Run, device: torch.device) -> LatentModel:
    recipe = run.recipe
    if run.start:
        model = open_adapter(run.start, run.backbone, device, trainable=True)
    elif backbone := run.backbone or recipe.backbone:
        model = new_adapter(backbone, device, recipe.k, recipe.lora_rank, recipe.lora_alpha)
    else:
        raise InputError("name a backbone in the recipe, or give --backbone")
    model.manifest.text_only = run.text_only
    return model


def _tasks(run: Run, model: LatentModel, corpus: Corpus) -> dict[Kind, Task]:
    if run.sender:
        sender, sender_id = open_adapter(run.sender, device=model.device), adapter_id(run.sender)
        name = sender.manifest.backbone.name
        model.add_translator(sender_id, Sender(backbone=name, k=sender.k, width=sender.width))
        losses = partial(objectives.translate_losses, model, sender, sender_id)
        translator = list(model.translators[sender_id].parameters())
        return {"translate": Task(corpus.readings, losses, translator)}
    tuned = [p for p in (*model.backbone.parameters(), *model.head.parameters()) if p.requires_grad]
    generate = partial(objectives.generate_losses, model)
    plain = partial(objectives.plain_losses, model)
    keywords = Keywords(model, objectives.spans(corpus.readings))
    encode = plain if run.text_only else partial(objectives.encode_losses, model, keywords)
    head_start = partial(objectives.keyword_losses, model, keywords)
    return {
        "keywords": Task([] if run.text_only else corpus.readings, head_start, tuned),
        "solo": Task(corpus.solos, generate, tuned),
        "pair": Task(corpus.pairs, generate, tuned),
        "encode": Task(corpus.readings, encode, tuned),
        "plain": Task(corpus.readings, plain, tuned),
    }
