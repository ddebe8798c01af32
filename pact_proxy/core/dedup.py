"""Replaces text that the request already shows with a pointer to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pact_proxy.core import pointers
from pact_proxy.core.lines import Line, is_error
from pact_proxy.core.pointers import Origin

RUN_LINES = 3
LONG_LINE = 120  # one such line counts as a run: JSON results hold a whole file in one
MIN_GAIN = 60  # characters that a pointer must save
MAX_PLACES = 4  # remembered for one key, so that a search takes constant time
MAX_PERIOD = 12  # lines of a passage that repeats itself

Key = int | str


@dataclass(eq=False, slots=True)
class Source:
    """Text that stands in the request word for word."""

    origin: Origin
    lines: list[Line | None]  # None where a pointer stands, so no pointer names another
    in_request: bool = True


class Repeat(NamedTuple):
    length: int = 0
    pointer: str = ""
    source: Source | None = None  # None for the lines just above


class Text(NamedTuple):
    """An output that is being deduplicated."""

    origin: Origin
    lines: list[Line]
    contents: list[str | None]  # None for a line that must stay in place
    needs_numbers: bool


class Index:
    def __init__(self) -> None:
        self._places: dict[Key, dict[Source, int]] = {}

    def add(self, source: Source) -> None:
        for at, key in _keys(_contents(source)):
            places = self._places.setdefault(key, {})
            places.setdefault(source, at)
            if len(places) > MAX_PLACES:
                del places[next(iter(places))]

    def remove(self, source: Source) -> None:
        for _, key in _keys(_contents(source)):
            places = self._places.get(key, {})
            if places.pop(source, None) is not None and not places:
                del self._places[key]
        source.in_request, source.lines = False, []

    def deduplicate(
        self, lines: list[Line], origin: Origin, kept: set[str], needs_numbers: bool
    ) -> tuple[str, list[Line | None], list[Source]]:
        """The new text, the lines that are still in it, and the sources that it points to."""
        contents = [
            None if line.shown in kept or is_error(line.shown) else line.content for line in lines
        ]
        text = Text(origin, lines, contents, needs_numbers)
        shown: list[str] = []
        standing: list[Line | None] = []
        sources: list[Source] = []
        last_seen: dict[Key, int] = {}
        done = 0
        for at, key in _keys(contents):
            if at < done:
                continue
            earlier, last_seen[key] = last_seen.get(key, -1), at
            repeats = [*self._repeats_of_sources(text, at, key)]
            if earlier >= done and at - earlier <= MAX_PERIOD:
                repeats.append(_repeat_of_lines_above(text, at, at - earlier))
            best = max(repeats, key=lambda repeat: repeat.length, default=Repeat())
            replaced = sum(len(line.shown) + 1 for line in lines[at : at + best.length])
            if replaced >= len(best.pointer) + MIN_GAIN:
                shown += [*(line.shown for line in lines[done:at]), best.pointer]
                standing += [*lines[done:at], None]
                sources += [best.source] if best.source else []
                done = at + best.length
        shown += [line.shown for line in lines[done:]]
        return "\n".join(shown), standing + lines[done:], sources

    def _repeats_of_sources(self, text: Text, at: int, key: Key) -> Iterator[Repeat]:
        for source, start in reversed(self._places.get(key, {}).items()):
            first = source.lines[start]
            length = _run_length(text, at, source, start) if source.origin < text.origin else 0
            if first and length:
                run = text.lines[at : at + length]
                pointer = pointers.to_source(run, text.origin, source.origin, first, start == 0)
                yield Repeat(length, pointer, source)


def _contents(source: Source) -> list[str | None]:
    return [line.content if line else None for line in source.lines]


def _keys(contents: list[str | None]) -> Iterator[tuple[int, Key]]:
    for at, content in enumerate(contents):
        if content and len(content) >= LONG_LINE:
            yield at, content
        elif content and not content.isspace():
            window = tuple(contents[at : at + RUN_LINES])
            if len(window) == RUN_LINES and None not in window:
                yield at, hash(window)


def _run_length(text: Text, at: int, source: Source, start: int) -> int:
    first = text.lines[at].number
    length = 0
    for step in range(min(len(text.lines) - at, len(source.lines) - start)):
        line, other = text.lines[at + step], source.lines[start + step]
        if not other or text.contents[at + step] != other.content:
            break
        if line.number != (None if first is None else first + step):
            break
        if text.needs_numbers and line.number is not None and other.number is None:
            break  # the agent may be reading it again just to learn the line numbers
        if line.content.strip():
            length = step + 1
    return length


def _repeat_of_lines_above(text: Text, at: int, period: int) -> Repeat:
    end = at
    while (
        end < len(text.lines)
        and text.contents[end] is not None
        and text.lines[end].shown == text.lines[end - period].shown
    ):
        end += 1
    times = (end - at) // period
    return Repeat(times * period, pointers.to_lines_above(period, times)) if times > 1 else Repeat()
