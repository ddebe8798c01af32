"""What a model's name tells: its provider's rules, how it fills its window, and what it charges
for an image. docs/providers.md gives the sources.

Rules that cost nothing to keep hold for every model, and so have no row here: signed reasoning
is echoed, no text is left empty, calls stay with their results, and no message is added.
"""

import re
from collections.abc import Callable
from math import ceil
from typing import NamedTuple

CLAUDE_FROM_4_7 = r"fable|mythos|opus-4[-.][7-9](?!\d)|(?:opus|sonnet|haiku)-[5-9](?!\d)"

_VOCABULARIES = [(CLAUDE_FROM_4_7, 1.53), (r"claude", 1.18)]
_INPUT_ONLY = re.compile(r"gemini|gpt-[5-9](?!\d|.{0,100}-chat)")
# For some of those, LiteLLM's table gives input and output together.
_INPUT_OF_WHOLE = {400_000: 272_000, 1_050_000: 922_000}

Rate = Callable[[int, int], int]  # from width and height to tokens


class Rules(NamedTuple):
    needs_reasoning: bool = False  # earlier plain reasoning must be sent back
    binds_thinking: bool = False  # thinking is valid only after an unchanged prefix
    marker_cache: bool = False  # the cache is found only near a `cache_control` marker


_SEP = r"[-.]"
_LATER_MAJOR = r"(?:[6-9]|[1-9]\d)(?!\d)"
_TABLE = [
    (r"claude", Rules(marker_cache=True)),
    (rf"(?:fable|mythos)-(?:5{_SEP}[1-9](?!\d)|{_LATER_MAJOR})", Rules(binds_thinking=True)),
    (rf"(?:opus|sonnet|haiku)-(?:5{_SEP}[5-9](?!\d)|{_LATER_MAJOR})", Rules(binds_thinking=True)),
    (r"deepseek|kimi|moonshot", Rules(needs_reasoning=True)),
    (r"(?<![a-z])(?:mimo|glm)|minimax|gpt-oss", Rules(needs_reasoning=True)),
    (r"qwen-?(?:3\.[6-9]|[4-9](?![\db]))", Rules(needs_reasoning=True)),
]


def strictest_rules(rules: list[Rules]) -> Rules:
    return Rules(*map(any, zip(Rules(), *rules, strict=True)))


def rules_for(model: str) -> Rules:
    return strictest_rules([rules for name, rules in _TABLE if re.search(name, model.lower())])


def vocabulary_of(model: str) -> float:
    """The family's tokens for each of ours."""
    return next((rate for name, rate in _VOCABULARIES if re.search(name, model.lower())), 1.0)


def is_input_only(model: str) -> bool:
    """Whether the reply has a limit of its own, and takes nothing from the window."""
    return bool(_INPUT_ONLY.search(model.lower()))


def window_of(model: str, listed: int) -> int | None:
    return (_INPUT_OF_WHOLE.get(listed, listed) if is_input_only(model) else listed) or None


def _fitted(width: int, height: int, scale: float) -> tuple[float, float]:
    return width * min(1, scale), height * min(1, scale)


def _patches(width: int, height: int, longest: int, side: int) -> int:
    across, down = _fitted(width, height, longest / max(width, height))
    return ceil(across / side) * ceil(down / side)


def by_area(width: int, height: int) -> int:
    across, down = _fitted(width, height, 1568 / max(width, height))
    return min(ceil(across * down / 750), 1600)


def _by_small_patches(width: int, height: int) -> int:
    return min(_patches(width, height, 2576, 28), 4784)


def _by_large_patches(width: int, height: int) -> int:
    return ceil(1.2 * min(_patches(width, height, 2048, 32), 2500))


def _by_small_tiles(width: int, height: int) -> int:
    across, down = _fitted(width, height, min(2048 / max(width, height), 768 / min(width, height)))
    return 85 + 170 * ceil(across / 512) * ceil(down / 512)


def _by_large_tiles(width: int, height: int) -> int:
    return 258 * _patches(width, height, 3072, 768)


def _flat(width: int, height: int) -> int:
    return 1120


_RATES: list[tuple[str, Rate]] = [
    (CLAUDE_FROM_4_7, _by_small_patches),
    (r"gpt-(?:5\.[2-9]|[6-9](?!\d))", _by_large_patches),
    (r"gpt-|(?:^|/)o[134]\b", _by_small_tiles),
    (r"gemini-[3-9]", _flat),
    (r"gemini", _by_large_tiles),
]


def rate_for(model: str) -> Rate:
    """Earlier Claude models' rate also stands in for a family that is not listed."""
    return next((rate for name, rate in _RATES if re.search(name, model.lower())), by_area)
