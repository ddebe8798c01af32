"""Loads a Hugging Face causal model, and tells it from any other."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from hylat_bridge.errors import InputError


class Identity(BaseModel):
    name: str
    revision: str | None
    fingerprint: str


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported()
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def load_backbone(
    name: str, device: torch.device, dtype: torch.dtype, revision: str | None = None
) -> tuple[Any, Any, Identity]:
    """The model, its tokenizer and its identity, from a hub name or a folder."""
    try:
        model: Any = AutoModelForCausalLM.from_pretrained(name, revision=revision, dtype=dtype)
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the backbone {name}: {error}") from error
    layers = DynamicCache(config=model.config).layers
    if any(type(layer) not in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers):
        raise InputError(f"{name} has recurrent layers; the backbone must use attention only")
    if device.type == "cpu" and dtype == torch.bfloat16:
        model.set_attn_implementation("eager")  # the fused kernel's backward pass is slower here
    # cuDNN plans its attention anew for every sequence length, which costs more than a step.
    torch.backends.cuda.enable_cudnn_sdp(False)
    identity = Identity(
        name=str(Path(name).resolve()) if Path(name).is_dir() else name,
        revision=getattr(model.config, "_commit_hash", None),
        fingerprint=_fingerprint(model),
    )
    return model.to(device).eval().requires_grad_(False), tokenizer, identity


def _fingerprint(model: Any) -> str:
    """A hash of the embedding space that latents live in. It is the same in fp32 and bf16."""
    table = model.get_input_embeddings().weight.detach()
    sample = table[:: max(1, len(table) // 1024)].to(torch.bfloat16).contiguous()
    return hashlib.sha256(sample.view(torch.int16).numpy().tobytes()).hexdigest()[:16]
