"""A tiny random backbone, an adapter trained on it for a few steps, and a sidecar to serve it.

Nothing is downloaded. The model says nothing sensible: it is for testing the path.
"""

import json
from functools import cache
from pathlib import Path

import httpx
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from hylat_bridge.data import layouts, notes
from hylat_bridge.training.recipe import Recipe
from hylat_bridge.training.run import Run, train
from tests.hylat_bridge.children import Child
from tests.support.process import ServerProcess, free_port

TOKEN = "sidecar-test-token"
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
SHAPE = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "initializer_range": 0.2,  # large enough for the output to depend on the whole prompt
}


def spell(name, arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


@cache
def _vocabulary():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=640,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [layouts.INSTRUCTION, layouts.CHANNEL_INSTRUCTION, repr(notes.TOPICS)]
    tokenizer.train_from_iterator([*texts, "system\nuser\nassistant\n" * 9], trainer)
    return tokenizer.to_str()


def tiny_tokenizer(template=CHATML):
    tokenizer = Tokenizer.from_str(_vocabulary())
    if "<think>" in template:
        tokenizer.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=template
    )


def tiny_backbone(folder: Path, family="llama", template=CHATML, seed=0, **shape) -> Path:
    tokenizer = tiny_tokenizer(template)
    tokens = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    config = AutoConfig.for_model(family, **{"vocab_size": len(tokenizer)} | tokens | SHAPE | shape)
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def tiny_recipe(backbone: Path | None, *batches, steps=2, **settings) -> Recipe:
    batches = batches or ({"keywords": 4}, {"encode": 4, "plain": 2, "solo": 2}, {"pair": 2})
    stages = [
        {"name": f"stage {number}", "steps": steps, "learning_rate": 3e-3, "batch": batch}
        for number, batch in enumerate(batches, 1)
    ]
    base = {"backbone": backbone and str(backbone), "notes": 32, "lora_rank": 4, "lora_alpha": 8}
    return Recipe.model_validate(base | {"stages": stages} | settings)


def tiny_adapter(folder: Path, seed=0) -> Path:
    """Each seed gives another adapter id."""
    recipe = tiny_recipe(tiny_backbone(folder / "backbone"))
    train(Run(recipe, seed=seed), folder / "adapter")
    return folder / "adapter"


class Sidecar(ServerProcess):
    """`hylat-bridge serve` in a child process."""

    def __init__(self, adapter: Path, folder: Path, *options: str) -> None:
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        serve = ["serve", "--adapter", str(adapter), "--port", str(port), *options]
        super().__init__(serve, folder, {"HYLAT_TOKEN": TOKEN})

    def spawn(self, log):
        return Child(self.command, Path(log.name), **self.env)

    def answers(self) -> bool:
        try:
            return httpx.get(f"{self.url}/health", trust_env=False, verify=False).is_success
        except httpx.TransportError:
            return False

    def client(self) -> httpx.Client:
        headers = {"authorization": f"Bearer {TOKEN}"}
        return httpx.Client(
            base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False
        )
