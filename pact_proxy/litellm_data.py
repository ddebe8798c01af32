"""The table of models that LiteLLM's wheel ships, read without its ten-second import."""

import json
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any


@cache
def _model_table() -> dict[str, dict[str, Any]]:
    name = "litellm/model_prices_and_context_window_backup.json"
    return dict(json.loads(Path(str(distribution("litellm").locate_file(name))).read_bytes()))


def model_info(model: str) -> dict[str, Any]:
    """Prices and window of a model, with or without provider prefixes. Empty if unlisted."""
    table = _model_table()
    while model and model not in table:
        model = model.partition("/")[2]
    return table.get(model, {})
