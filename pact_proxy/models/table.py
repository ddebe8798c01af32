"""What is known of a model: what the user has stated, over the table that LiteLLM's wheel ships,
which is read without its ten-second import."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

from pact_proxy.models.profile import INPUT, SIBLING, ModelProfile, profile_of
from pact_proxy.models.stated import stated_prices

_MAX_NAME = 200
SELF_HOSTED = ("hosted_vllm/", "vllm/", "ollama", "lm_studio/", "llamafile/", "huggingface/")
_FAMILY = re.compile(r"(?:.*/)?(?:[a-z-]+\.)*[a-z]+")  # with its provider and region
_VERSION = re.compile(r"(?<!\d)(\d\d?)(?![\db])(?:[-.](\d\d?)(?![\db]))?")  # no date, no size
_NO_VARIANT = {"preview", "latest", "exp", "v", "default"}


class _Name(NamedTuple):
    family: str  # claude
    variant: frozenset[str]  # opus
    version: tuple[int, int]


@cache
def _model_table() -> dict[str, dict[str, Any]]:
    name = "litellm/model_prices_and_context_window_backup.json"
    table = json.loads(Path(str(distribution("litellm").locate_file(name))).read_bytes())
    return {model: _with_tiers(info) for model, info in table.items()}


@lru_cache(1024)
def profile_for(model: str) -> ModelProfile:
    return profile_of(model, model_info(model))


def deployed(
    model: str, params: Mapping[str, Any], info: Mapping[str, Any]
) -> tuple[ModelProfile, dict[str, Any]]:
    """An entry of a config's `model_list`, and the facts that its profile is made of."""
    written = {k: v for k, v in {**info, **params}.items() if v is not None}
    base = str(written.get("base_model") or model)  # what a cloud's own name stands for
    facts = _overlaid(_overlaid(model_info(base), _stated(model)), _with_tiers(written))
    return profile_of(f"{base} {model}", facts), facts


def model_info(model: str) -> dict[str, Any]:
    """Prices and window of a model, with or without provider prefixes. For a model that is newer
    than the table, only its sibling's under `SIBLING`. Empty if it has none."""
    table, info = _model_table(), {}
    if listed := next((name for name in _spellings(model) if name in table), None):
        info = table[listed]
        # The table has 0 where it knows no price, and a vendor's price is not a host's own.
        if not info.get(INPUT) or (listed != model and model.startswith(SELF_HOSTED)):
            info = {name: value for name, value in info.items() if "cost" not in name}
    elif sibling := sibling_of(model):
        info = {SIBLING: {**table[sibling], "name": sibling}}
        if _version(sibling) > _version(model):  # its window may have grown since
            del info[SIBLING]["max_input_tokens"]
    return _overlaid(info, _stated(model))


def _stated(model: str) -> dict[str, float]:
    """Logs name a model without its provider, and the user may have written it with one."""
    prices, names = stated_prices(), list(_spellings(model.lower()))
    longer = (name for name in prices if len(names) == 1 and name.endswith(f"/{names[0]}"))
    return next((prices[name] for name in (*names, *longer) if name in prices), {})


def _overlaid(info: dict[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    """Under another input price, the prices that are not written keep their ratios to it."""
    if info.get(INPUT) and INPUT in written:
        factor = float(written[INPUT]) / float(info[INPUT])
        per_token = (name for name in info if "cost" in name and "token" in name)
        info = info | {name: float(info[name]) * factor for name in per_token}
        info.pop("off_peak_pricing", None)
    return info | dict(written)


def _with_tiers(info: dict[str, Any]) -> dict[str, Any]:
    """Some providers' tiers are a list. The rest have a column for each."""
    for tier in info.get("tiered_pricing") or ():
        start = int(tier.get("range", [0])[0]) // 1000
        ending = f"_above_{start}k_tokens" if start else ""
        info = {name + ending: tier[name] for name in tier if "cost" in name} | info
    return info


def sibling_of(model: str) -> str | None:
    """The listed model of the same family that is most like this one, and no newer. For one that
    has been retired, the oldest of its variant."""
    if len(model) > _MAX_NAME or model.startswith(SELF_HOSTED):
        return None  # its host sets the window
    ranked, newer = [], []
    for name in filter(None, map(_parsed, _spellings(model))):
        for listed, other in _families().get(name.family, ()):
            likeness = other.variant == name.variant, len(other.variant & name.variant)
            if other.version <= name.version:
                ranked.append(((likeness, other.version, len(name.family), -len(listed)), listed))
            elif other.variant == name.variant:
                newer.append((other.version, len(listed), listed))
    if newer and not (ranked and max(ranked)[0][0][0]):
        return min(newer)[2]
    return max(ranked)[1] if ranked else None


def _spellings(model: str) -> Iterator[str]:
    model = model.partition("[")[0]  # Claude Code's `[1m]`
    while model:
        yield model
        model = model.partition("/")[2]


@cache
def _families() -> dict[str, list[tuple[str, _Name]]]:
    families = defaultdict(list)
    for listed, info in _model_table().items():
        is_usable = info.get("input_cost_per_token") and info.get("max_input_tokens")
        if is_usable and info.get("mode") in ("chat", "responses") and (name := _parsed(listed)):
            families[name.family].append((listed, name))
    return dict(families)


def _version(model: str) -> tuple[int, int]:
    return next((name.version for name in map(_parsed, _spellings(model)) if name), (0, 0))


def _parsed(model: str) -> _Name | None:
    model = model.lower()
    family = _FAMILY.match(model)
    rest = model[family.end() :] if family else ""
    if not family or not (version := _VERSION.search(rest)):
        return None
    variant = frozenset(re.findall(r"(?<!\d)\d++b|[a-z]+", rest)) - _NO_VARIANT
    return _Name(family[0], variant, (int(version[1]), int(version[2] or 0)))
