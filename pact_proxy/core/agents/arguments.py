"""What a call's arguments hold, at any depth and under the names that tools usually give."""

import re
from collections.abc import Iterable, Iterator, Mapping

from pact_proxy.core.facts import File, Kind

Arguments = Mapping[str, object]

MAX_PATH = 500
_PATH_KEY = re.compile(r"(?:path|file|file_?name|uri|url)s?$", re.IGNORECASE)
_CHANGES = re.compile(
    r"content|text|body|data|patch|diff|new|replace|delete|remove|write|method|edit|fix|move",
    re.IGNORECASE,
)
_SEPARATORS = re.compile(r"[\\/]++")
_DIGITS = re.compile(r"(?<![\d-])\d{1,9}|(?<=\d-)\d{1,9}")
_KINDS: list[tuple[Kind, re.Pattern[str]]] = [
    ("image", re.compile(r"\.(?:png|jpe?g|gif|webp|bmp)$", re.IGNORECASE)),
    (
        "prose",
        re.compile(r"://|\.(?:mdx?|markdown|rst|txt|adoc|org|pdf|docx?)$|README$", re.IGNORECASE),
    ),
    (
        "json",
        re.compile(r"\.(?:jsonl?|ndjson|csv|tsv|lock)$|(?:^|/)(?:_build|dist)/", re.IGNORECASE),
    ),
    ("unknown", re.compile(r"\.(?:log|out|err|output)$", re.IGNORECASE)),
]


def scalars(value: object, key: str = "") -> Iterator[tuple[str, object, Arguments]]:
    """Every scalar of a JSON value in order, with its key and the object that holds it."""
    pending: list[tuple[str, object, Arguments]] = [(key, value, {})]
    while pending:
        key, item, holder = pending.pop()
        if isinstance(item, dict):
            pending += [(str(name), child, item) for name, child in reversed(item.items())]
        elif isinstance(item, list):
            pending += [(key, child, holder) for child in reversed(item)]
        else:
            yield key, item, holder


def text_in(value: object) -> str:
    return "\n".join(str(item) for _, item, _ in scalars(value))


def short_strings(arguments: Arguments) -> tuple[str, ...]:
    found = (item for _, item, _ in scalars(arguments) if isinstance(item, str))
    return tuple(normal(item) for item in found if len(item) <= MAX_PATH and "\n" not in item)


def files_in(arguments: Arguments, key: str = "") -> tuple[File, ...]:
    """`key` is the argument that a profile names. Without one, the usual names count."""
    return tuple(
        File(normal(item), *_range(holder))
        for name, item, holder in scalars(arguments)
        if isinstance(item, str) and 0 < len(item) <= MAX_PATH and "\n" not in item
        if name == key or _PATH_KEY.search(name)
    )


def kind_of(files: Iterable[File]) -> Kind:
    kinds: list[Kind] = [
        next((k for k, sign in _KINDS if sign.search(f.path)), "source") for f in files
    ]
    return "source" if "source" in kinds else next(iter(kinds), "unknown")


def may_change_things(arguments: Arguments) -> bool:
    return any(_CHANGES.match(key) for key, _, _ in scalars(arguments))


def normal(path: str) -> str:
    return path if "://" in path else _SEPARATORS.sub("/", path).removeprefix("./")


def _range(holder: Arguments) -> tuple[int, int | None]:
    def numbers(*keys: str) -> list[int]:
        found = " ".join(str(holder[key]) for key in keys if key in holder)
        return [int(digits) for digits in _DIGITS.findall(found)]

    pair = numbers("view_range", "line_range", "range")
    first = [*pair, *numbers("offset", "start_line", "startLine", "start"), 1][0] or 1
    counts = [first + count - 1 for count in numbers("limit", "count")]
    return first, [*pair[1:], *numbers("end_line", "endLine", "end"), *counts, None][0]
