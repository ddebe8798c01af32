"""When an answer counts as right."""

import re


def normalise(answer: str) -> str:
    """Ignores case, spacing, a closing full stop, and thousands separators."""
    answer = re.sub(r"(?<=\d),(?=\d{3})", "", answer.casefold())
    return " ".join(answer.split()).rstrip(".")


def is_right(given: str | None, expected: str) -> bool:
    return given is not None and normalise(given) == normalise(expected)
