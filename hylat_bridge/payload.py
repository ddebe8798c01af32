"""Latents on the wire, in the form of vLLM's `prompt_embeds` content parts."""

import base64
import io
import zipfile

import torch
from torch import Tensor

from hylat_bridge.errors import InputError


def pack(vectors: Tensor) -> str:
    buffer = io.BytesIO()
    # A view would be saved with its whole storage, which holds other requests' latents.
    torch.save(vectors.detach().cpu().clone(memory_format=torch.contiguous_format), buffer)
    return base64.b64encode(buffer.getvalue()).decode("ascii")


def unpack(data: str, width: int) -> Tensor:
    try:
        raw = base64.b64decode(data, validate=True)
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > len(raw):
                raise ValueError("compressed archives are not read")
        vectors = torch.load(io.BytesIO(raw), weights_only=True, map_location="cpu")
    except Exception as error:  # torch reports bad bytes under many exception types
        raise InputError("prompt_embeds data is not base64 of torch.save of a tensor") from error
    if not isinstance(vectors, Tensor) or vectors.layout != torch.strided or vectors.is_meta:
        raise InputError("prompt_embeds data must hold one dense tensor")
    if vectors.dim() == 3:
        vectors = vectors.squeeze(0)
    if vectors.dim() != 2 or vectors.shape[1] != width or len(vectors) == 0:
        raise InputError(f"prompt_embeds has shape {tuple(vectors.shape)}, not (tokens, {width})")
    # The size check stops a few stored numbers from posing as a huge broadcast tensor.
    if vectors.numel() > len(raw) or not vectors.is_floating_point():
        raise InputError("prompt_embeds must hold its floating-point numbers in full")
    if not vectors.float().isfinite().all():
        raise InputError("prompt_embeds must hold finite numbers")
    return vectors.detach()
