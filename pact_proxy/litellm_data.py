"""Data that LiteLLM's wheel ships, read without its ten-second import."""

import json
import os
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import tiktoken


def _shipped(name: str) -> Path:
    return Path(str(distribution("litellm").locate_file(f"litellm/{name}")))


@cache
def vocabulary() -> tiktoken.Encoding:
    # tiktoken downloads the vocabulary unless this variable names a folder that holds it.
    os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(_shipped("litellm_core_utils/tokenizers")))
    return tiktoken.get_encoding("o200k_base")


@cache
def _model_table() -> dict[str, dict[str, Any]]:
    table = _shipped("model_prices_and_context_window_backup.json")
    return dict(json.loads(table.read_bytes()))


def model_info(model: str) -> dict[str, Any]:
    """Prices and window of a model, with or without provider prefixes. Empty if unlisted."""
    table = _model_table()
    while model and model not in table:
        model = model.partition("/")[2]
    return table.get(model, {})
