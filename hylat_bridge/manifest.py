"""`adapter.json`: what an adapter is, and what it was trained on top of."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hylat_bridge.backbone import Identity
from hylat_bridge.errors import InputError, describe

FORMAT_VERSION = 2  # adds `pooling`; an adapter without it is still written as format 1
MANIFEST = "adapter.json"


class Sender(BaseModel):
    """An adapter of another model family, whose latents this one can translate."""

    backbone: str
    k: int
    width: int


class Bridge(BaseModel):
    """The shape of the projector from a specialist's activations to state tokens."""

    width: int = Field(ge=1)
    inner: int = Field(ge=1)
    k: int = Field(ge=1)


class Pooling(BaseModel):
    """A text takes a latent for every so many of its tokens, and at least `k`."""

    model_config = ConfigDict(extra="forbid")

    tokens_per_latent: float = Field(default=4, ge=1)
    max_latents: int = Field(default=96, ge=1)


class Versioned(BaseModel):
    format_version: int = 1


class Manifest(Versioned):
    backbone: Identity
    k: int = Field(ge=1)
    text_only: bool = False
    senders: dict[str, Sender] = {}
    specialist: Bridge | None = None
    pooling: Pooling | None = None


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a finished adapter: it has no {MANIFEST}")
    text = path.read_text(encoding="utf-8-sig")
    try:
        if (version := Versioned.model_validate_json(text).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format {version}, and this release reads up to {FORMAT_VERSION}: "
                "upgrade pact-proxy"
            )
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error.errors())}") from error
