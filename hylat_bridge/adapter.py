"""Creates, saves and opens adapters. The folder's layout is a compatibility promise."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from hylat_bridge.backbone import best_device, fastest_dtype, load_backbone
from hylat_bridge.errors import InputError
from hylat_bridge.manifest import MANIFEST, Manifest, read_manifest
from hylat_bridge.model import LatentModel
from hylat_bridge.template import Template

LATENT_WEIGHTS = "latent.safetensors"
TEXT_ARM = "text-only"  # the baseline beside an adapter for state tokens
LORA = "lora"  # in PEFT's own layout, which vLLM loads
LORA_FILES = (f"{LORA}/adapter_model.safetensors", f"{LORA}/adapter_config.json")


def new_adapter(name: str, device: torch.device, k: int, rank: int, alpha: int) -> LatentModel:
    backbone, tokenizer, identity = load_backbone(name, device, fastest_dtype(device))
    projections = _attention_projections(backbone)
    lora = LoraConfig(
        r=rank,
        lora_alpha=alpha,
        target_modules=sorted(projections),
        fan_in_fan_out=any(isinstance(module, Conv1D) for module in projections.values()),
        task_type="CAUSAL_LM",
    )
    manifest = Manifest(backbone=identity, k=k)
    return LatentModel(get_peft_model(backbone, lora), Template(tokenizer), manifest)


def save_adapter(model: LatentModel, folder: Path) -> None:
    model.backbone.save_pretrained(folder / LORA, save_embedding_layers=False)
    (folder / LORA / "README.md").unlink(missing_ok=True)  # PEFT's blank model card
    stamp = f'{{"format_version": {model.manifest.format_version}, "backbone": '
    stamp += f"{model.manifest.backbone.model_dump_json()}}}"
    # One key, because safetensors writes several in a random order and the id would vary.
    save_file(_latent_weights(model), folder / LATENT_WEIGHTS, metadata={"hylat": stamp})
    # Written last: its presence says that the adapter is whole.
    draft = folder / f"{MANIFEST}.part"
    draft.write_text(model.manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")
    draft.replace(folder / MANIFEST)


def open_adapter(
    folder: Path,
    backbone_name: str | None = None,
    device: torch.device | None = None,
    trainable: bool = False,
    dtype: torch.dtype | None = None,
) -> LatentModel:
    """`backbone_name` says where the backbone is, if not where it was during training."""
    manifest = read_manifest(folder)
    for name in (LATENT_WEIGHTS, *LORA_FILES):
        if not (folder / name).is_file():
            raise InputError(f"the adapter {folder} lacks {name}")
    expected, device = manifest.backbone, device or best_device()
    backbone, tokenizer, found = load_backbone(
        backbone_name or expected.name,
        device,
        dtype or fastest_dtype(device),
        None if backbone_name else expected.revision,
    )
    if found.fingerprint != expected.fingerprint:
        raise InputError(
            f"{folder} was trained on {expected.name} (fingerprint {expected.fingerprint}), "
            f"but {found.name} has other weights ({found.fingerprint})"
        )
    try:
        tuned: Any = PeftModel.from_pretrained(backbone, folder / LORA, is_trainable=trainable)
        model = LatentModel(
            tuned if trainable else tuned.merge_and_unload(), Template(tokenizer), manifest
        )
        weights = load_file(folder / LATENT_WEIGHTS)
    except SafetensorError as error:
        raise InputError(f"the adapter {folder} is damaged: {error}") from error
    if _shapes(weights) != _shapes(_latent_weights(model)):
        raise InputError(f"{folder / LATENT_WEIGHTS} does not match {MANIFEST}")
    model.load_state_dict(weights, strict=False)
    return model.eval() if trainable else model.eval().requires_grad_(False)


def adapter_id(folder: Path) -> str:
    """A hash of the weights: equal ids mean that latents can be exchanged."""
    digest = hashlib.sha256()
    for name in (LATENT_WEIGHTS, LORA_FILES[0]):
        with (folder / name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _latent_weights(model: LatentModel) -> dict[str, Tensor]:
    return {name: t for name, t in model.state_dict().items() if not name.startswith("backbone.")}


def _shapes(weights: dict[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def _attention_projections(backbone: nn.Module) -> dict[str, nn.Module]:
    """Found by the class of their parent, since every family names them differently."""
    return {
        f"{parent_name.rpartition('.')[2]}.{name}": module
        for parent_name, parent in backbone.named_modules()
        if "Attention" in type(parent).__name__
        for name, module in parent.named_children()
        if isinstance(module, nn.Linear | Conv1D)
    }
